#pragma once

#include <vector>

#include "graph/graph.h"

namespace ridge::graph {

// A run of nodes on one device.
struct Segment {
  int device = 0;
  Graph graph;
};

// Cuts a graph wherever Node::device changes. The values that cross a cut are the carry of the segment before, and a
// Receive starts the segment after. It is an InputError if they are over output rows, or if borrowed keys cross.
// Every segment lists all the caches under their old indices, so that one page table serves them all. Each counts
// only the segment's own layers, which may be none.
std::vector<Segment> split_by_device(const Graph& graph);

}  // namespace ridge::graph
