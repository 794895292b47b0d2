#pragma once

#include "graph/graph.h"

namespace ridge::graph {

// Folds nodes into the Linear, Experts or RmsNorm beside them, which leaves five in a transformer layer: norm + q, k,
// v; attention; output + residual; norm + gate, up + activation; down + residual. A value that another node reads or
// that leaves the graph is kept, so the final norm stays a node while it is Graph::hidden. Nothing fuses across
// devices. A fused node takes the name of the last node in it, and side-by-side projections join theirs with '+'.
Graph fuse(const Graph& graph);

// Moves SelectRows up to the last node that writes a cache, so that all the rest runs on the output rows alone.
Graph select_rows_early(const Graph& graph);

}  // namespace ridge::graph
