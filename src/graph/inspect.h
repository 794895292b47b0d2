#pragma once

#include <vector>

#include "graph/graph.h"

namespace ridge::graph {

// Every weight that the node reads.
std::vector<Weight> weights_of(const Node& node);

uint64_t weight_bytes(const Node& node);

// Every weight that the graph reads, once each, in order of first use.
std::vector<Weight> weights_of(const Graph& graph);

// For each value, the indices of the nodes that read it, in order and once for each use.
std::vector<std::vector<int>> readers_of(const Graph& graph);

// Whether the value leaves the graph as its hidden state, logits or carry.
bool is_result(const Graph& graph, ValueId value);

// Whether the node works on a step's output rows, and so does not run in a step that has none.
bool runs_on_outputs(const Graph& graph, const Node& node);

// Removes the values that no node writes, and renumbers the rest.
void drop_unwritten_values(Graph& graph);

}  // namespace ridge::graph
