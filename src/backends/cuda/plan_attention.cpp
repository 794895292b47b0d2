#include <algorithm>
#include <limits>
#include <numbers>

#include "backends/cuda/linear_shapes.h"
#include "backends/cuda/planner.h"
#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

constexpr int kQueriesPerWarp = 16;
constexpr int kWarpgroup = 4;

int prefill_warps(const CardLimits& card, const Tuning& tuning, int head) {
  return std::min(tuning.prefill_warps / kWarpgroup * kWarpgroup, prefill_max_warps(head, card.target == 90));
}

}  // namespace

Tiling choose_tiling(const CardLimits& card, const Tuning& tuning, const graph::Graph& graph) {
  Tiling tiling{.tile_rows = std::numeric_limits<int>::max() / 2, .lone_rows = tuning.decode_attention};
  for (const graph::Node& node : graph.nodes) {
    if (const auto* embed = std::get_if<graph::EmbedPosition>(&node.operation)) tiling.segments |= embed->by_segment;
    if (std::holds_alternative<graph::DeltaNet>(node.operation)) {
      tiling.recurrent_rows = tuning.chunked_delta ? tuning.delta_recurrent_rows : std::numeric_limits<int>::max();
    }
    const auto* attention = std::get_if<graph::Attention>(&node.operation);
    if (attention == nullptr) continue;
    const graph::Cache& cache = graph.caches[attention->cache];
    const int head = padded_head(cache), group = attention->heads / cache.kv_heads;
    const int queries = prefill_warps(card, tuning, head) * kQueriesPerWarp;
    if (group > queries) {
      throw InputError("{} has {} query heads for each KV head, and the CUDA backend takes {}", node.name, group,
                       queries);
    }
    if (!(attention->scale > 0))
      throw InputError("{} has scale {}, which is not positive", node.name, attention->scale);
    if (kPageKeys * key_bytes(head) > card.shared_bytes_per_block) {
      throw DeviceError("a page of {} does not fit in {} bytes of shared memory", node.name,
                        card.shared_bytes_per_block);
    }
    tiling.tile_rows = std::min(tiling.tile_rows, queries / group);
    tiling.lone_rows &= group <= kDecodeMaxGroup;
  }
  return tiling;
}

void Planner::add(const graph::Attention& attention, const graph::Node& node) {
  const graph::Cache& cache = graph_.caches[attention.cache];
  const graph::Rope* rope = attention.rope.get();
  const graph::Norm query_norm = attention.query_norm.value_or(graph::Norm{});
  const graph::Norm key_norm = attention.key_norm.value_or(graph::Norm{});
  const AttentionParams params{
      .times = node_times(),
      .q = address_of(node.inputs[0]),
      .k = address_of(node.inputs[1]),
      .v = address_of(node.inputs[2]),
      .output = address_of(node.outputs[0]),
      .staged = stage_directly(node.outputs[0]),
      .q_gain = weights_.vector(query_norm.gain),
      .k_gain = weights_.vector(key_norm.gain),
      .frequencies = weights_.vector(rope),
      .pool = workspace_.pool(attention.cache, attention.slot),
      .rows = step_data(StepStructure::kRowsOffset),
      .page_tables = step_data(step_.tables_offset() + sizeof(int32_t) * attention.cache),
      .rotated_queries = workspace_.address(&WorkLayout::rotated_queries),
      .partials = workspace_.address(&WorkLayout::partials),
      .counters = workspace_.address(&WorkLayout::counters),
      .page_bytes = layer_page_bytes(cache),
      .q_stride = stride_of(graph_.values[node.inputs[0]]),
      .kv_stride = stride_of(graph_.values[node.inputs[1]]),
      .heads = attention.heads,
      .kv_heads = cache.kv_heads,
      .head_dim = cache.head_dim,
      .caches = static_cast<int>(graph_.caches.size()),
      .window = cache.window > 0 ? cache.window : std::numeric_limits<int32_t>::max(),
      .rope_pairs = rope != nullptr ? static_cast<int>(rope->frequencies.size()) : 0,
      .rope_adjacent = rope != nullptr && rope->pairs == graph::RopePairs::kAdjacent,
      .rope_magnitude = rope != nullptr ? rope->magnitude : 1,
      .q_epsilon = query_norm.epsilon,
      .k_epsilon = key_norm.epsilon,
      .scale_log2 = attention.scale * std::numbers::log2e_v<float>,
  };
  if (step_.lone_rows > 0) add_decode_attention(params, padded_head(cache));
  if (step_.query_tiles > 0) add_prefill_attention(params, padded_head(cache));
}

void Planner::add_decode_attention(AttentionParams params, int head) {
  const CardLimits& card = card_.limits();
  int warps = std::min(tuning_.decode_warps, decode_max_warps(head));
  while (decode_shared_bytes(head, warps) > card.shared_bytes_per_block) --warps;
  params.tiles = step_data(step_.lone_offset());
  params.chunks_per_split = tuning_.decode_chunks_per_split;
  const bool paced = paces(card, tuning_) && uses_matvec(step_.rows);
  // Split only while there are idle SMs, so the partial sums always fit.
  params.jobs = params.kv_heads * step_.lone_rows;
  // An ordered row is split as it would be alone, and the workspace has room for that.
  const int room = !tuning_.split_kv ? 1
                   : step_.ordered   ? std::min(card.sm_count / params.kv_heads, kOrderedSplitHeads / params.heads)
                                     : (paced ? 1 : tuning_.decode_blocks_per_sm) * card.sm_count / params.jobs;
  params.splits = std::max(std::min(room, ceil_div(step_.lone_chunks, params.chunks_per_split)), 1);
  int blocks = params.jobs * params.splits, shared_bytes = decode_shared_bytes(head, warps);
  if (paced && blocks <= card.sm_count) {
    blocks = card.sm_count;
    shared_bytes = std::max(shared_bytes, card.shared_bytes_for(2));
  }
  launch("attend_decode", fmt::format("attend_decode_{}", head), grid_of(blocks), warps * kWarpLanes, params,
         shared_bytes);
}

void Planner::add_prefill_attention(AttentionParams params, int head) {
  const CardLimits& card = card_.limits();
  const int store_warps = std::min(params.kv_heads, kRowThreads / kWarpLanes);
  launch("attend_prefill", fmt::format("rotate_store_{}", head),
         grid_of(step_.rows, ceil_div(params.kv_heads, store_warps)), store_warps * kWarpLanes, params);
  // Turing's stages need no control words, which is what lets its widest page fit.
  const int stage_bytes = kPageKeys * key_bytes(head) + (card.target == 75 ? 0 : kStageControlBytes);
  params.stages =
      std::clamp(card.shared_bytes_per_block / stage_bytes, 1, card.target == 75 ? 1 : tuning_.prefill_stages);
  params.tiles = step_data(step_.tiles_offset());
  launch("attend_prefill", fmt::format("attend_prefill_{}", head), grid_of(params.kv_heads, step_.query_tiles),
         prefill_warps(card, tuning_, head) * kWarpLanes, params, params.stages * stage_bytes);
}

}  // namespace ridge::backends::cuda
