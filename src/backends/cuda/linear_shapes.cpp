#include "backends/cuda/linear_shapes.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "backends/cuda/formats.h"
#include "backends/cuda/kernels/handoff_parameters.h"
#include "backends/cuda/shared_memory.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

std::span<Part> parts_of(Projections& projections) {
  return {projections.parts, static_cast<size_t>(projections.count)};
}

int64_t row_tile_bytes(const Part& part) { return int64_t{part.matrix.column_tiles} * part.matrix.tile_bytes; }

// Gives each part blocks of `tiles_for(part)` row tiles, and counts them.
template <class TilesFor>
int assign_blocks(Projections& projections, TilesFor tiles_for) {
  int blocks = 0;
  for (Part& part : parts_of(projections)) {
    part.first_block = blocks;
    part.blocks = ceil_div(part.matrix.row_tiles, tiles_for(part));
    blocks += part.blocks;
  }
  return blocks;
}

// The smallest slot that holds whole tiles of the widest part, and at least `least` bytes of them.
int slot_bytes_for(Projections& projections, int least) {
  int tile = 0;
  for (const Part& part : parts_of(projections)) tile = std::max(tile, part.matrix.tile_bytes);
  return round_up(least, tile);
}

// With no kernel to start behind, the input is loaded after the ring's first filling, and waits for it.
int ring_bytes_for(const CardLimits& card, const Tuning& tuning) {
  return (tuning.matvec_ring_kb << 10) / (card.target == 90 && tuning.dependent_launch ? 1 : 2);
}

// A tile may have two slices, so a split has an even number.
int split_slices(int slices, int splits) { return splits == 1 ? slices : round_up(ceil_div(slices, splits), 2); }

// Whole waves of blocks, with the most bytes that any block reads as small as can be.
int balance_matvec(Projections& projections, int sm_count) {
  constexpr int kMostTilesPerBlock = 64;  // bounds the shared memory for partial sums
  int64_t row_tiles = 0, too_few = 0, enough = 0;
  for (const Part& part : parts_of(projections)) {
    row_tiles += part.matrix.row_tiles;
    enough = std::max(enough, row_tile_bytes(part) * part.matrix.row_tiles);
  }
  const int64_t blocks = std::max<int64_t>(round_up(ceil_div(row_tiles, kMostTilesPerBlock), sm_count), kMaxParts);
  const auto assign = [&](int64_t bytes) {
    return assign_blocks(projections, [&](const Part& part) {
      return static_cast<int>(std::clamp<int64_t>(bytes / row_tile_bytes(part), 1, part.matrix.row_tiles));
    });
  };
  while (enough - too_few > 1) {
    const int64_t middle = (too_few + enough) / 2;
    (assign(middle) <= blocks ? enough : too_few) = middle;
  }
  // The blocks that are left over go to the first part, which is the largest.
  const auto spare = static_cast<int>(blocks - assign(enough));
  for (Part& part : parts_of(projections)) (part.first_block == 0 ? part.blocks : part.first_block) += spare;
  return static_cast<int>(blocks);
}

// Returns the bytes of shared memory, or nothing if each warp cannot have `least_slots` (or all that it needs).
std::optional<int> fit_matvec(MatvecParams& params, int warps, int slot_bytes, int least_slots, int ring_bytes,
                              int budget) {
  const int most_slots = std::max(ring_bytes / (warps * slot_bytes), least_slots);
  const int tokens = params.input.tokens;
  int row_tiles = 0, slots = 0;
  for (const Part& part : parts_of(params.projections)) {
    const int block_row_tiles = ceil_div(part.matrix.row_tiles, part.blocks);
    const int column_tiles = ceil_div(part.matrix.column_tiles, params.splits);
    const int share = params.segments == 0 ? ceil_div(block_row_tiles * column_tiles, warps)
                                           : ceil_div(block_row_tiles * params.segments, warps) *
                                                 ceil_div(column_tiles, params.segments);
    row_tiles = std::max(row_tiles, block_row_tiles);
    slots = std::max(slots, std::min(ceil_div(share, slot_bytes / part.matrix.tile_bytes), most_slots));
  }
  if (params.splits > 1 && row_tiles * (kTileRows / 2) > warps * kWarpLanes) return std::nullopt;
  params.slices_per_warp = ceil_div(params.slices, warps);
  SharedMemory shared;
  shared.take(tokens * matvec_token_bytes(params.slices));
  params.factors_offset = shared.take(params.slices * (tokens == 1 ? 64 : 32));
  params.squares_offset = shared.take(kMatvecMaxTokens * kMatvecMaxWarps * 4);
  const int partial_slots = params.segments == 0 ? row_tiles + warps : row_tiles * params.segments;
  params.partials_offset = shared.take(partial_slots * tokens * kTileRows * 4);
  params.book_offset = shared.take(params.book_bytes);
  params.stream = shared.take_rings(budget, warps, slot_bytes, slots);
  if (params.stream.slots < std::min(slots, least_slots)) return std::nullopt;
  return shared.used();
}

// Each part has slots of its own size. Returns the bytes of shared memory, or nothing if a ring is too short.
std::optional<int> fit_chained(ChainedParams& params, int ring_bytes, int budget) {
  constexpr int kLeastSlots = 2;
  params.partial_bytes = ceil_div(params.input.tokens, 2) * (kTileRows / 2) * 4 * 4;
  SharedMemory fixed;
  params.squares_offset = fixed.take(kMatvecMaxTokens * kMatvecMaxWarps * 4);
  params.partials_offset = fixed.take(params.pass_tiles * kMatvecMaxWarps * params.partial_bytes);
  int bytes = 0;
  for (int i = 0; i < params.projections.count; ++i) {
    const int slot_bytes = piece_bytes(params.projections.parts[i].matrix, params.spans);
    const int wanted = std::max(ring_bytes / (kMatvecMaxWarps * slot_bytes), kLeastSlots);
    SharedMemory shared = fixed;
    params.streams[i] = shared.take_rings(budget, kMatvecMaxWarps, slot_bytes, wanted);
    if (params.streams[i].slots < kLeastSlots) return std::nullopt;
    bytes = std::max(bytes, shared.used());
  }
  params.stream = params.streams[0];
  return bytes;
}

bool has_matmul(const Projections& projections, bool int8, int tokens) {
  if (all_common(projections)) return !int8 || tokens == 32 || tokens == 64;
  return tokens == 64 || (!int8 && (tokens == 32 || tokens == 128));
}

struct MatmulChoice {
  int token_bytes;  // of a staged slice
  int tokens, warps, splits;
  int resident;        // blocks on an SM
  int segment_slices;  // of an ordered sum, whose workspace is sized apart; else 0
};

// Fills in `params` for this choice. Nothing if it does not fit.
std::optional<LinearShape> fit_matmul(const CardLimits& card, const Tuning& tuning, const MatmulChoice& choice,
                                      MatmulParams& params) {
  const int slices = params.staged.slices;
  params.slices_per_split = choice.segment_slices != 0 ? choice.segment_slices : split_slices(slices, choice.splits);
  if (ceil_div(slices, params.slices_per_split) != choice.splits) return std::nullopt;
  const int row_blocks = assign_blocks(params.projections, [&](const Part&) { return choice.warps; });
  const int token_blocks = ceil_div(params.tokens, choice.tokens);
  if (choice.splits > 1 && choice.segment_slices == 0 &&
      int64_t{choice.splits} * params.tokens * row_blocks * choice.warps * kTileRows * 4 > kPartialBytes) {
    return std::nullopt;
  }

  // Where there is room to spare, some is left for the small kernels that follow to start early.
  const int spare = card.target == 90 && choice.tokens <= 64 ? 8192 / choice.resident : 0;
  const int budget = card.shared_bytes_for(choice.resident) - spare;
  const int slot_bytes = slot_bytes_for(params.projections, 1);
  const int least_slots = least_slots_for(card);
  const int most_stages = card.target == 75          ? 1
                          : tuning.matmul_stages > 0 ? tuning.matmul_stages
                          : choice.tokens <= 32      ? 4
                                                     : 3;
  for (params.stages = most_stages; params.stages >= least_slots; --params.stages) {
    SharedMemory shared;
    shared.take(params.stages * choice.tokens * choice.token_bytes);
    params.control_offset = shared.take(params.stages * kStageControlBytes);
    params.unscale_offset = shared.take(choice.tokens * sizeof(float));
    params.row_pairs_offset = shared.take(choice.warps * (kTileRows / 2) * sizeof(RowPair));
    const int wanted = card.target == 75 ? 1 : tuning.matmul_slots;
    params.stream = shared.take_rings(budget, choice.warps, slot_bytes, wanted);
    if (params.stream.slots < least_slots) continue;
    return LinearShape{grid_of(token_blocks, row_blocks, choice.splits), choice.warps, shared.used(), choice.tokens};
  }
  return std::nullopt;
}

// A model of the kernel's time in cycles, good enough to rank shapes. Its constants were fitted on an H100.
double estimate_cycles(const CardLimits& card, const MatmulChoice& choice, const LinearShape& shape,
                       MatmulParams& params) {
  const bool common = all_common(params.projections);
  const double unpack = common ? 50 : 90;      // an SM's cycles to unpack one warp's slice
  const double latency = common ? 750 : 1200;  // one warp's cycles on a slice, less the tensor cores'
  constexpr double kL2BytesPerCycle = 46;      // for one SM
  constexpr double kFreeBytesPerCycle = 100;
  constexpr double kStart = 5400, kStorePerTokenAndWarp = 9.7, kSum = 2200, kSumPerTokenAndSplit = 12;

  double weight_bytes = 0, row_tiles = 0;
  for (const Part& part : parts_of(params.projections)) {
    weight_bytes += static_cast<double>(row_tile_bytes(part) * part.matrix.row_tiles);
    row_tiles += part.matrix.row_tiles;
  }
  const double slice_bytes = weight_bytes / row_tiles / params.staged.slices;
  // Without wgmma, reading B from shared memory bounds f16, and scaling the sums bounds int8.
  const int rate = choice.token_bytes == kInt8TokenBytes
                       ? 2048
                       : std::min(card.tensor_flops_per_sm_cycle, card.target == 90 ? 4096 : 2048);
  const double tensor = 2.0 * kTileRows * kSliceColumns * choice.tokens / rate;
  const double ends = kStart + kStorePerTokenAndWarp * choice.tokens * choice.warps +
                      (choice.splits > 1 ? kSum + kSumPerTokenAndSplit * choice.tokens * choice.splits : 0);
  const auto wave = [&](int blocks) {
    const int warps = blocks * choice.warps;
    const double from_l2 = warps * slice_bytes + blocks * choice.tokens * choice.token_bytes;
    const double slice = std::max({warps * (tensor + unpack), latency + 2.5 * tensor, from_l2 / kL2BytesPerCycle});
    // Large steps run at the card's power limit, where every byte that moves costs clock speed.
    const double power = params.tokens > 256 ? from_l2 / kFreeBytesPerCycle : 0;
    return blocks == 0 ? 0 : (slice + power) * params.slices_per_split;
  };
  const int per_sm = ceil_div(static_cast<int>(shape.grid.x * shape.grid.y * shape.grid.z), card.sm_count);
  const double split_bytes =
      choice.splits > 1 && params.tokens > 256 ? 4.0 * choice.splits * params.tokens * row_tiles * kTileRows : 0;
  const int full_waves = per_sm / choice.resident;
  const double work = full_waves * wave(choice.resident) + wave(per_sm % choice.resident);
  return std::hypot(work, weight_bytes / card.memory_bytes_per_cycle) + ends * per_sm / choice.resident +
         split_bytes / card.memory_bytes_per_cycle;
}

}  // namespace

SumOrder choose_order(const CardLimits& card, const Tuning& tuning, const Projections& projections, Activations input) {
  constexpr int kMostBlockTiles = 16;  // to which a matmul pads each part
  int row_tiles = 0;
  for (int i = 0; i < projections.count; ++i) row_tiles += projections.parts[i].matrix.row_tiles;
  const auto allowed = [&](int segments) {
    return segments == 1 || (tuning.split_k && segments <= kMatmulMaxSplits &&
                             segments * (row_tiles + kMaxParts * kMostBlockTiles) * kTileRows <= kOrderedSplitRows);
  };
  const int slices = ceil_div(input.columns, kSliceColumns);
  const auto order_of = [&](int segments, int warps) {
    return SumOrder{std::min(split_slices(slices, segments), slices), warps};
  };
  int fewest = 1;
  while (allowed(2 * fewest) && row_tiles * fewest < tuning.ordered_warps_per_sm * card.sm_count) fewest *= 2;
  // A kernel that takes a whole SM breaks the pace, so other segments are better if the largest matvec then fits.
  input.tokens = kMatvecMaxTokens;
  for (const int segments : {fewest, 2 * fewest, 4 * fewest, std::max(fewest / 2, 1)}) {
    if (!allowed(segments)) continue;
    for (int warps = kMatvecMaxWarps; warps >= (input.gain != 0 ? tuning.matvec_min_warps : kMatvecMaxWarps); --warps) {
      MatvecParams params{.projections = projections, .input = input};
      const auto shape = shape_matvec(card, tuning, params, order_of(segments, warps));
      if (shape && shape->shared_bytes <= preferred_matvec_bytes(card, tuning)) return order_of(segments, warps);
    }
  }
  return order_of(fewest, kMatvecMaxWarps);
}

std::optional<LinearShape> shape_matvec(const CardLimits& card, const Tuning& tuning, MatvecParams& params,
                                        SumOrder order) {
  const int preferred = preferred_matvec_bytes(card, tuning);
  const int ring_bytes = ring_bytes_for(card, tuning);
  const int slices = ceil_div(params.input.columns, kSliceColumns);
  const bool may_split =
      tuning.split_k && params.input.tokens > 1 && params.input.gain == 0 && params.projections.count == 1;
  const auto fit = [&](int budget, int warps) -> std::optional<LinearShape> {
    const int groups = balance_matvec(params.projections, std::max(card.sm_count / params.splits, 1));
    // A warp that skips columns copies one tile at a time.
    for (const int least : {params.splits > 1 ? 1 : tuning.matvec_slot_bytes, 1}) {
      const auto bytes = fit_matvec(params, warps, slot_bytes_for(params.projections, least), least_slots_for(card),
                                    ring_bytes, budget);
      if (bytes)
        return LinearShape{grid_of(round_up(groups * params.splits, card.sm_count)), warps,
                           paces(card, tuning) ? budget : *bytes};
    }
    return std::nullopt;
  };
  if (order.segment_slices != 0) {
    // Columns can be split only at every segment.
    const int segments = ceil_div(slices, order.segment_slices);
    params.segment_slices = order.segment_slices;
    const int first_splits = tuning.matvec_splits > 1 ? segments : 1;
    for (const auto& [budget, splits] : {std::pair{preferred, first_splits},
                                         {preferred, segments},
                                         {card.shared_bytes_per_block, first_splits},
                                         {card.shared_bytes_per_block, segments}}) {
      params.splits = may_split ? splits : 1;
      params.slices = params.splits == 1 ? slices : order.segment_slices;
      params.segments = segments / params.splits;
      if (const auto shape = fit(budget, order.norm_warps)) return shape;
    }
    return std::nullopt;
  }
  constexpr int kLastResortWarps = 3;
  for (const auto& [budget, fewest_warps] :
       {std::pair{preferred, tuning.matvec_min_warps}, {card.shared_bytes_per_block, kLastResortWarps}}) {
    for (int warps = tuning.matvec_warps; warps >= std::min(fewest_warps, tuning.matvec_warps); --warps) {
      for (params.splits = may_split ? tuning.matvec_splits : 1; params.splits <= (may_split ? kMatvecMaxSplits : 1);
           ++params.splits) {
        params.slices = split_slices(slices, params.splits);
        const int64_t split_bytes =
            int64_t{params.splits} * params.input.tokens * params.projections.parts[0].matrix.row_tiles * kTileRows * 4;
        if (params.splits > 1 && (ceil_div(slices, params.slices) != params.splits || split_bytes > kPartialBytes))
          continue;
        if (const auto shape = fit(budget, warps)) return shape;
      }
    }
  }
  return std::nullopt;
}

std::optional<LinearShape> shape_chained(const CardLimits& card, const Tuning& tuning, ChainedParams& params) {
  const int columns = params.input.columns;
  if (card.target < 80 || columns % kSpanColumns != 0 || !all_common(params.projections) ||
      !all_quantized(params.projections)) {
    return std::nullopt;
  }
  params.spans = columns / kSpanColumns;
  params.slices = columns / kSliceColumns;
  params.splits = 1;
  const int blocks = balance_matvec(params.projections, card.sm_count);
  int row_tiles = 0;
  for (const Part& part : parts_of(params.projections)) {
    row_tiles = std::max(row_tiles, ceil_div(part.matrix.row_tiles, part.blocks));
  }
  params.pass_tiles = ceil_div(row_tiles, ceil_div(row_tiles, tuning.chained_pass_tiles));
  const int budget = preferred_matvec_bytes(card, tuning);
  const auto bytes = fit_chained(params, ring_bytes_for(card, tuning), budget);
  if (!bytes) return std::nullopt;
  return LinearShape{grid_of(round_up(blocks, card.sm_count)), kMatvecMaxWarps, paces(card, tuning) ? budget : *bytes};
}

LinearShape shape_matmul(const CardLimits& card, const Tuning& tuning, bool int8, MatmulParams& params,
                         SumOrder order) {
  const auto allowed = [](int forced, int value) { return forced == 0 || forced == value; };
  const int token_bytes = int8 ? kInt8TokenBytes : kHalfTokenBytes;
  const int segment_slices = order.segment_slices;
  const int forced_splits = segment_slices != 0 ? ceil_div(params.staged.slices, segment_slices)
                            : tuning.split_k    ? tuning.matmul_splits
                                                : 1;
  std::optional<MatmulChoice> best;
  double best_cycles = std::numeric_limits<double>::infinity();
  for (const int tokens : {16, 32, 48, 64, 80, 96, 128, 144, 160, 192}) {
    for (const int warps : {4, 8, 12, 16}) {
      for (const int splits : {1, 2, 3, 4, 5, 6, 7, 8}) {
        if (splits == 7 && forced_splits != splits) continue;
        if (!has_matmul(params.projections, int8, tokens)) continue;
        // The widest blocks have few warps, and pay only where one of them takes the whole batch.
        if (tokens > 128 && tokens < params.tokens && tuning.matmul_tokens != tokens) continue;
        if (!allowed(tuning.matmul_tokens, tokens) || !allowed(tuning.matmul_warps, warps) ||
            !allowed(forced_splits, splits)) {
          continue;
        }
        const int most_warps = matmul_max_warps(token_bytes, tokens, card.target, all_common(params.projections));
        for (MatmulChoice choice{token_bytes, tokens, warps, splits, most_warps / warps, segment_slices};
             choice.resident > 0; --choice.resident) {
          const auto shape = fit_matmul(card, tuning, choice, params);
          if (!shape) continue;
          const double cycles = estimate_cycles(card, choice, *shape, params);
          if (cycles < best_cycles) best = choice, best_cycles = cycles;
          break;
        }
      }
    }
  }
  if (best) return *fit_matmul(card, tuning, *best, params);
  // Settings that force a shape which does not fit give way.
  Tuning free = tuning;
  free.matmul_tokens = free.matmul_warps = free.matmul_splits = free.matmul_stages = 0;
  if (free == tuning) throw DeviceError("no matmul fits in {} bytes of shared memory", card.shared_bytes_per_block);
  return shape_matmul(card, free, int8, params, order);
}

}  // namespace ridge::backends::cuda
