#include <algorithm>
#include <limits>
#include <numbers>
#include <utility>

#include "backends/cuda/kernels/handoff_parameters.h"
#include "backends/cuda/linear_shapes.h"
#include "backends/cuda/planner.h"
#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

constexpr int kWarpgroup = 4;
constexpr int kAtomBytes = 1024;

int prefill_queries(const CardLimits& card, const Tuning& tuning, int head) {
  const int warps =
      std::min(tuning.prefill_warps / kWarpgroup * kWarpgroup, prefill_max_warps(head, card.target == 90));
  return (prefill_team_warps(head) == 1 ? warps : kWarpgroup) * kWarpQueries;
}

// Fills in params.prefill, and returns the block's shared bytes.
int lay_out_prefill(const CardLimits& card, const Tuning& tuning, int head, AttentionParams& params) {
  const int keys = prefill_stage_keys(head, card.target == 90), f16_bytes = keys * key_bytes(head);
  const int score_bytes = prefill_team_warps(head) == 1 ? 0 : 2 * kWarpgroup * kWarpQueries * keys * 4;
  PrefillMemory& memory = params.prefill;
  memory.stage_bytes = params.packed != 0 ? packed_bytes(f16_bytes) : f16_bytes;
  // Turing's copies are not asynchronous, so more stages would gain nothing.
  for (memory.stages = card.target == 75 ? 1 : tuning.prefill_stages * (keys < kPageKeys ? 2 : 1);; --memory.stages) {
    memory.unpacked = round_up(memory.stages * memory.stage_bytes, kAtomBytes);
    memory.scores = memory.unpacked + (params.packed != 0 ? f16_bytes : 0);
    memory.control = memory.scores + score_bytes;
    const int bytes = memory.control + memory.stages * kStageControlBytes;
    if (bytes <= card.shared_bytes_per_block || memory.stages == 1) return bytes;
  }
}

// The shape of a decode block. The step has no part in it, since the teams fix the order of sums.
struct DecodeShape {
  DecodeShape(const CardLimits& card, const Tuning& tuning, int padded, bool packed)
      : head(padded), teams(std::max(tuning.decode_warps / decode_team_warps(head), 1)) {
    for (;; teams > 1 ? --teams : most_queries /= 2) {
      memory.packed = teams * decode_slot_bytes(head);
      memory.totals = memory.packed + (packed ? teams * packed_bytes(kChunkKeys * key_bytes(head)) : 0);
      memory.barriers = memory.totals + teams * kWarpQueries * 8;
      memory.ending = round_up(memory.barriers + teams * kBarrierBytes, 16);
      memory.heads = memory.ending + kDecodeEndingBytes;
      if (bytes(most_queries + stored_heads(head)) <= card.shared_bytes_per_block || most_queries == 1) return;
    }
  }

  int bytes(int rotated_heads) const { return memory.heads + rotated_heads * decode_head_bytes(head); }

  int head, teams;
  int most_queries = kWarpQueries;
  DecodeMemory memory{};
};

// Fills in how short tiles are spread over blocks. `card_blocks` is how many the card runs at once.
void spread_short_tiles(const CardLimits& card, const Tuning& tuning, const TileCounts& tiles, const DecodeShape& shape,
                        int card_blocks, bool ordered, AttentionParams& params) {
  params.tile_rows = tiles.short_tile_rows;
  const int narrow_chunks = ordered ? tuning.ordered_chunks_per_split : tuning.decode_chunks_per_split;
  params.chunks_per_split = ceil_div(narrow_chunks, decode_team_warps(shape.head));
  const int chunks = std::min(tiles.short_chunks, params.window / kChunkKeys + 3);
  // An ordered row is split as it would be alone, and the workspace has room for that.
  const int lone_jobs = params.kv_heads * ceil_div(params.group, shape.most_queries);
  const int lone_splits = std::min(card.sm_count / lone_jobs, kOrderedSplitHeads / params.heads);
  // Blending two splits takes longer than the second one would.
  const bool splits = tuning.split_kv && (ordered || chunks > 2 * params.chunks_per_split);
  const int wanted = splits ? ceil_div(chunks, params.chunks_per_split) : 1;

  const int queries = params.tile_rows * params.group;
  const auto jobs = [&](int blocks) { return tiles.short_tiles * blocks * params.kv_heads; };
  params.tile_blocks = ceil_div(queries, shape.most_queries);
  // While SMs would idle, more blocks with fewer queries each are done sooner.
  while (queries >= 2 * params.tile_blocks * tuning.decode_min_queries &&
         int64_t{jobs(2 * params.tile_blocks)} * wanted <= card.sm_count) {
    params.tile_blocks *= 2;
  }
  params.block_queries = ceil_div(queries, params.tile_blocks);
  params.jobs = jobs(params.tile_blocks);
  // Otherwise split only while there are idle SMs, so the partial sums always fit.
  params.splits = std::max(std::min(wanted, ordered ? lone_splits : card_blocks / params.jobs), 1);

  const int blended =
      ordered ? lone_splits * std::min(params.group, kWarpQueries) : params.splits * params.block_queries;
  params.blends_later = params.splits > 1 && blended * params.value_dim * 4 > tuning.decode_blend_kb << 10;
  params.shares_keys = params.tile_blocks > 1 || tiles.short_span_rows > params.tile_rows;
  const int64_t bytes =
      int64_t{tiles.short_tiles} * params.kv_heads * chunks * (kChunkKeys / 8) * params.key_group_bytes;
  params.early_rounds = bytes <= tuning.decode_early_kb << 10 ? 1 : 0;
}

// Gives the launch one block with half of each SM, if it has no more blocks than that. See paces().
void keep_pace(const CardLimits& card, KernelLaunch& launch) {
  if (std::cmp_greater(launch.grid.x, card.sm_count)) return;
  launch.grid.x = card.sm_count;
  launch.shared_bytes = std::max(launch.shared_bytes, card.shared_bytes_for(2));
}

}  // namespace

Tiling choose_tiling(const CardLimits& card, const Tuning& tuning, const graph::Graph& graph) {
  constexpr int kQueriesThatFillACard = 2048;
  Tiling tiling{.deep_rows = tuning.decode_attention ? tuning.decode_rows : 0};
  tiling.short_span_rows = std::min(tiling.deep_rows, kFusedSpanRows);
  for (const graph::Node& node : graph.nodes) {
    if (const auto* embed = std::get_if<graph::EmbedPosition>(&node.operation)) tiling.segments |= embed->by_segment;
    if (std::holds_alternative<graph::DeltaNet>(node.operation)) {
      tiling.recurrent_rows = tuning.chunked_delta ? tuning.delta_recurrent_rows : std::numeric_limits<int>::max();
    }
    const auto* attention = std::get_if<graph::Attention>(&node.operation);
    if (attention == nullptr) continue;
    const graph::Cache& cache = graph.caches[attention->cache];
    if (!(attention->scale > 0)) {
      throw InputError("{} has scale {}, which is not positive", node.name, attention->scale);
    }
    if (attention->rope && attention->rope->first_column % 2 != 0) {
      throw InputError("{} has a rope from column {}, and the CUDA backend needs an even one", node.name,
                       attention->rope->first_column);
    }
    if (!attention->causal && cache.window > 0) {
      throw InputError("{} has a window, which the CUDA backend takes only in causal attention", node.name);
    }
    const int group = attention->heads / cache.kv_heads;
    tiling.long_tile_rows = std::max(tiling.long_tile_rows, prefill_queries(card, tuning, padded_head(cache)) / group);
    tiling.short_tile_rows = std::max(tiling.short_tile_rows, kWarpQueries / group);
    tiling.deep_rows = std::min(tiling.deep_rows, kQueriesThatFillACard / attention->heads);
    if (!attention->causal) tiling.short_span_rows = tiling.deep_rows = 0;
    tiling.of_outputs |= graph.values[node.inputs[0]].rows == graph::Rows::kOutputs;
  }
  return tiling;
}

AttentionParams Planner::attention_params(const graph::Attention& attention, const graph::Node& node) {
  const graph::Cache& cache = graph_.caches[attention.cache];
  const graph::Rope* rope = attention.rope.get();
  const auto source = [&](size_t input, const std::optional<graph::Norm>& norm, int head_stride) {
    if (input >= node.inputs.size()) return HeadSource{};
    return HeadSource{.values = address_of(node.inputs[input]),
                      .gain = norm ? weights_.vector(norm->gain) : 0,
                      .row_stride = stride_of(graph_.values[node.inputs[input]]),
                      .head_stride = head_stride,
                      .norm_columns = norm ? static_cast<int>(norm->gain->columns()) : 0,
                      .epsilon = norm ? norm->epsilon : 0};
  };
  const int group = attention.heads / cache.kv_heads;
  return {
      .times = node_times(),
      .sources = {source(kQueryHead, attention.query_norm, cache.head_dim * (attention.gated ? 2 : 1)),
                  source(kKeyHead, attention.key_norm, cache.head_dim),
                  source(kValueHead, attention.value_norm, cache.head_dim)},
      .output = address_of(node.outputs[0]),
      .staged = cache.value_dim() == value_columns(padded_head(cache)) ? stage_directly(node.outputs[0]) : Staged{},
      .sinks = weights_.vector(attention.sinks),
      .frequencies = weights_.vector(rope),
      .pool = workspace_.pool(attention.cache, attention.slot),
      .rows = step_data(StepStructure::kRowsOffset),
      .page_tables = step_data(step_.tables_offset() + sizeof(int32_t) * attention.cache),
      .rotated_queries = workspace_.address(&WorkLayout::rotated_queries),
      .partials = workspace_.address(&WorkLayout::partials),
      .counters = workspace_.address(&WorkLayout::counters),
      .page_bytes = layer_page_bytes(cache),
      .key_group_bytes = key_group_bytes(cache),
      .packed = cache.type == graph::CacheType::kQ8_0,
      .row_count = rows_of(node.inputs[0]),
      .output_stride = stride_of(graph_.values[node.outputs[0]]),
      .heads = attention.heads,
      .kv_heads = cache.kv_heads,
      .head_dim = cache.head_dim,
      .value_dim = cache.value_dim(),
      .group = group,
      .group_inverse = (1U << 31) / group + 1,
      .caches = static_cast<int>(graph_.caches.size()),
      .window = cache.window > 0 ? cache.window : std::numeric_limits<int32_t>::max(),
      .causal = attention.causal,
      .gated = attention.gated,
      .borrows = attention.borrows,
      .rope_first = rope != nullptr ? rope->first_column : 0,
      .rope_pairs = rope != nullptr ? static_cast<int>(rope->frequencies.size()) : 0,
      .rope_adjacent = rope != nullptr && rope->pairs == graph::RopePairs::kAdjacent,
      .rope_magnitude = rope != nullptr ? rope->magnitude : 1,
      .growth = attention.growth,
      .growth_period = attention.growth_period,
      .scale_log2 = attention.scale * std::numbers::log2e_v<float>,
  };
}

void Planner::add(const graph::Attention& attention, const graph::Node& node) {
  const CardLimits& card = card_.limits();
  const int head = padded_head(graph_.caches[attention.cache]);
  AttentionParams params = attention_params(attention, node);
  const bool selected = graph_.values[node.inputs[0]].rows == graph::Rows::kOutputs && !step_.outputs_are_rows;
  const TileCounts& tiles = selected ? step_.output_tiles : step_.tiles;
  params.tiles = step_data(selected ? step_.output_tiles_offset() : step_.tiles_offset());
  if (selected) params.selection = step_data(step_.outputs_offset());
  if (const gpu::Address handoff = tiles.long_tiles == 0 ? hand_on(node).records : 0) {
    params.staged.data = handoff;
    params.hands_on = 1;
  }
  const bool paced = is_paced(node);

  const DecodeShape shape(card, tuning_, head, params.packed != 0);
  const int fresh_heads = tiles.short_span_rows * stored_heads(head);
  if (tiles.short_tiles > 0) {
    const int card_blocks = (paced ? 1 : tuning_.decode_blocks_per_sm) * card.sm_count;
    spread_short_tiles(card, tuning_, tiles, shape, card_blocks, step_.ordered, params);
    params.decode = shape.memory;
    params.fused = !attention.borrows && params.packed == 0 && tiles.short_span_rows <= kFusedSpanRows &&
                   shape.bytes(params.block_queries + fresh_heads) <= card.shared_bytes_per_block;
  }
  if (tiles.long_tiles > 0 || (!attention.borrows && params.fused == 0)) {
    add_rotate_store(params, head, tiles.long_tiles > 0);
    if (paced && tiles.long_tiles == 0) keep_pace(card, launches_.back());
  }
  if (tiles.short_tiles > 0) {
    launch("attend_decode", fmt::format("attend_decode_{}", head), grid_of(params.jobs * params.splits),
           shape.teams * decode_team_warps(head) * kWarpLanes, params,
           shape.bytes(params.block_queries + (params.fused != 0 ? fresh_heads : 0)));
    if (paced) keep_pace(card, launches_.back());
    if (params.blends_later != 0) add_blend(params, head, tiles, paced);
  }
  if (tiles.long_tiles > 0) add_prefill_attention(params, head, tiles);
}

void Planner::add_rotate_store(AttentionParams params, int head, bool with_queries) {
  constexpr int kWarps = kRowThreads / kWarpLanes;
  const int rows = params.row_count;
  const int heads =
      (with_queries ? params.heads : 0) + (params.borrows != 0 ? 0 : stored_heads(head) * params.kv_heads);
  params.store_run = std::clamp(rows * heads / (card_.limits().sm_count * 2 * kWarps), 1, tuning_.store_run);
  params.store_warps = ceil_div(heads, params.store_run);
  launch("attend_store", fmt::format("rotate_store_{}", head), grid_of(ceil_div(rows * params.store_warps, kWarps)),
         kRowThreads, params, kWarps * 2 * head);
}

void Planner::add_blend(const AttentionParams& attention, int head, const TileCounts& tiles, bool paced) {
  const uint32_t head_items = ceil_div(attention.value_dim, kBlendColumns);
  const BlendParams params{attention, tiles.short_tiles * attention.tile_rows * attention.heads * head_items,
                           head_items, decode_partial_floats(head)};
  const int blocks = std::min<int>(params.items, (paced ? 1 : 2) * card_.limits().sm_count);
  launch("attend_decode", "blend_splits", grid_of(blocks), kDecodeWarps * kWarpLanes, params, kBlendSharedBytes);
  if (paced) keep_pace(card_.limits(), launches_.back());
}

void Planner::add_prefill_attention(AttentionParams params, int head, const TileCounts& tiles) {
  const CardLimits& card = card_.limits();
  const int queries = tiles.long_tile_rows * params.group;
  params.tiles += sizeof(AttentionTile) * tiles.short_tiles;
  params.block_queries = std::min(prefill_queries(card, tuning_, head), round_up(queries, kWarpgroup * kWarpQueries));
  params.tile_blocks = ceil_div(queries, params.block_queries);
  const int shared_bytes = lay_out_prefill(card, tuning_, head, params);
  launch("attend_prefill", fmt::format("attend_prefill_{}", head),
         grid_of(params.kv_heads, params.tile_blocks, tiles.long_tiles),
         params.block_queries / kWarpQueries * prefill_team_warps(head) * kWarpLanes, params, shared_bytes);
}

}  // namespace ridge::backends::cuda
