#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "graph/graph.h"

// Both passes take a graph as a model builds it. select_rows_early() and fuse() come afterwards, on every rank alike.
// Rank 0 alone samples, and has Graph::logits and Graph::hidden.
namespace ridge::graph {

inline constexpr int kMaxRanks = 64;

// One rank's part of a model. Every rank lists all the caches under their old indices, so one page table serves all.
struct Share {
  Graph graph;
  std::shared_ptr<const void> views;  // owns the graph's views of the model's weights
  // The owner of the bytes of each that had to be gathered from several places.
  std::map<Weight, std::shared_ptr<const void>> copies;
};

// Whether a share is to be run, or only measured. An outline copies nothing, so some of its weights have no data.
enum class ShareUse { kRun, kOutline };

// Tensor parallel: each rank holds some of every layer's heads, feed-forward columns and experts, and some rows of the
// output matrix. What cannot be cut stays whole on every rank, as do the embedding, the norms and the routers.
Share split_tensors(const Graph& graph, int rank, int ranks, ShareUse use = ShareUse::kRun);

// Pipeline parallel: the node at which each rank starts, so that the bytes of the ranks' layers are about in
// proportion to `capacities`. `layer_starts` is each layer's first node. Throws InputError if there are too few layers.
std::vector<int> pipeline_starts(const Graph& graph, std::span<const int> layer_starts,
                                 std::span<const double> capacities);

// The nodes from starts[rank] to the next rank's. The output rows come back to rank 0, which also has the head.
Share split_layers(const Graph& graph, std::span<const int> starts, int rank);

// How many experts an Experts node picks from. Its stacks may hold only some of them.
inline int routed_experts(const Graph& graph, const Node& node) {
  const std::optional<Projection>& router = std::get<Experts>(node.operation).router;
  return router ? static_cast<int>(router->matrix->rows()) : graph.values[node.inputs[1]].width;
}

// The value that an Exchange node sums, sends or receives.
inline const Value& exchanged_value(const Graph& graph, const Node& node) {
  return graph.values[node.inputs.empty() ? node.outputs.front() : node.inputs.front()];
}

}  // namespace ridge::graph
