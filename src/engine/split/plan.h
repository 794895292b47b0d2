#pragma once

#include <span>
#include <vector>

#include "engine/placement.h"
#include "graph/split.h"

// How a model is shared among ranks. Nothing here opens a device or reads a matrix that it need not copy.
namespace ridge::engine {

inline constexpr backends::Lever kNccl{"nccl", "a split model's exchanges on the cards; without it, through the host"};

struct SplitPlan {
  Split kind = Split::kTensor;  // never kAuto
  int ranks = 1;
  std::vector<int> starts;  // of a pipeline: each rank's first node
};

// `kind` is not kAuto. Throws InputError if the model has too few layers for a pipeline.
SplitPlan plan_split(const models::Model& model, Split kind, std::span<const uint64_t> free_bytes);

// A rank's graph, ready to load.
graph::Share share_of(const models::Model& model, const LoadOptions& options, const SplitPlan& plan, int rank,
                      graph::ShareUse use = graph::ShareUse::kRun);

// As place(), for one context and one size of each pool that all ranks have room for. Rank r has shares[r] on
// backends[r], and is segment r of the result. Nothing moves to the host.
Placement place_shares(const models::Model& model, std::span<backends::Backend* const> backends,
                       std::span<const graph::Share> shares, const LoadOptions& options);

// The bytes of the weights of the layers alone, without the embedding and the head.
uint64_t layer_weight_bytes(const graph::Graph& graph);

}  // namespace ridge::engine
