#include "engine/split/plan.h"

#include <algorithm>
#include <cmath>

#include "graph/fusion.h"
#include "graph/inspect.h"

namespace ridge::engine {

SplitPlan plan_split(const models::Model& model, Split kind, std::span<const uint64_t> free_bytes) {
  SplitPlan plan{kind, static_cast<int>(free_bytes.size())};
  if (kind != Split::kPipeline) return plan;
  // Coarse, so that the same devices give the same cut each time, which a cache on disk depends on.
  constexpr double kSteps = 16;
  const double most = std::max<double>(static_cast<double>(std::ranges::max(free_bytes)), 1);
  std::vector<double> capacities;
  for (const uint64_t bytes : free_bytes) {
    capacities.push_back(std::max(std::round(kSteps * static_cast<double>(bytes) / most), 1 / kSteps));
  }
  plan.starts = graph::pipeline_starts(model.graph, model.layer_starts, capacities);
  return plan;
}

graph::Share share_of(const models::Model& model, const LoadOptions& options, const SplitPlan& plan, int rank,
                      graph::ShareUse use) {
  graph::Graph whole = model.graph;
  if (!options.hidden_states) whole.hidden.reset();
  graph::Share share = plan.kind == Split::kPipeline ? graph::split_layers(whole, plan.starts, rank)
                                                     : graph::split_tensors(whole, rank, plan.ranks, use);
  if (options.enabled(kEarlySelect)) share.graph = graph::select_rows_early(share.graph);
  if (rank != 0) share.graph.carry.reset();  // only now, since a carry keeps the rows from being selected early
  if (options.enabled(kFusion)) share.graph = graph::fuse(share.graph);
  return share;
}

uint64_t layer_weight_bytes(const graph::Graph& graph) {
  uint64_t bytes = 0;
  for (const graph::Weight weight : graph::weights_of(graph)) {
    if (weight->name.starts_with("blk.")) bytes += weight->bytes();
  }
  return bytes;
}

}  // namespace ridge::engine
