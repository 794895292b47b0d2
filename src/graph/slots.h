#pragma once

#include "graph/graph.h"

namespace ridge::graph {

// For a part of a graph: each cache counts only the layers that are left, which may be none. Throws InputError if a
// node borrows the keys of one that is gone.
void renumber_slots(Graph& graph);

}  // namespace ridge::graph
