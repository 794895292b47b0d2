#pragma once

#include <array>
#include <vector>

#include "backends/common/backend.h"
#include "backends/cuda/kernels/attention_parameters.h"
#include "backends/cuda/kernels/parameters.h"
#include "backends/cuda/step_data.h"
#include "base/arithmetic.h"
#include "gpu/resources.h"

namespace ridge::backends::cuda {

inline int stride_of(const graph::Value& value) { return round_up(value.width, kTileRows); }

// Throws InputError for a head that the kernels cannot take.
int padded_head(const graph::Cache& cache);

// Of 8 keys of one KV head, with their values.
inline int key_group_bytes(const graph::Cache& cache) {
  const int f16_bytes = 8 * key_bytes(padded_head(cache));
  return cache.type == graph::CacheType::kQ8_0 ? packed_bytes(f16_bytes) : f16_bytes;
}

// Of one page of one layer, in a graph that has been lowered.
inline int64_t layer_page_bytes(const graph::Cache& cache) {
  if (cache.kind == graph::CacheKind::kRecurrent) return cache.state_values * int64_t{sizeof(float)};
  return int64_t{cache.kv_heads} * kPageKeys / 8 * key_group_bytes(cache);
}

// Of the logits that the graph samples; 0 if it samples nothing.
int vocabulary_of(const graph::Graph& graph);

// Where everything but weights and cache lies, in one allocation that is sized for the largest step.
struct WorkLayout {
  WorkLayout(const graph::Graph& graph, const ProgramOptions& options);

  std::vector<uint64_t> values;             // by ValueId, sharing memory by liveness
  std::vector<uint64_t> unselected_values;  // for steps that skip SelectRows, since all their rows are outputs
  uint64_t step, staged, staged_unscale, segment_unscale, rotated_queries, partials, counters;
  uint64_t experts;  // see ExpertScratch
  uint64_t steering, summaries, candidates, sampled;
  uint64_t delta_records;
  uint64_t bytes = 0;
};

// The memory that a program's steps work in.
class Workspace {
 public:
  static constexpr int kSlots = 2;  // steps in flight

  Workspace(gpu::Device& device, const graph::Graph& graph, const ProgramOptions& options);

  gpu::Address address(uint64_t WorkLayout::* part) const { return work_.get() + layout_.*part; }
  gpu::Address value(graph::ValueId id, const StepStructure& step) const {
    return work_.get() + (step.outputs_are_rows ? layout_.unselected_values : layout_.values)[id];
  }
  // The pool of one layer of a cache.
  gpu::Address pool(int cache, int layer) const { return pools_[cache].get() + layer * layer_bytes_[cache]; }

  // Pinned: the host writes the first and the card the second.
  std::byte* step_data(int slot) const { return step_data_[slot].get(); }
  std::byte* results(int slot) const { return results_[slot].get(); }

 private:
  WorkLayout layout_;
  gpu::Buffer work_;
  std::vector<gpu::Buffer> pools_;
  std::vector<uint64_t> layer_bytes_;
  std::array<gpu::PinnedBuffer, kSlots> step_data_;
  std::array<gpu::PinnedBuffer, kSlots> results_;
};

}  // namespace ridge::backends::cuda
