#include "backends/cuda/expert_shapes.h"

#include <algorithm>
#include <bit>

#include "backends/cuda/expert_graph.h"
#include "backends/cuda/shared_memory.h"
#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

constexpr uint64_t kCountBytes = sizeof(uint32_t) * (kMaxExperts + 1) * kCountStride;

uint64_t staged_bytes(int places, int64_t columns) { return places * round_up(columns, kSliceColumns) * 2; }

// kUp's banks share the blocks in proportion to their bytes. Returns the most row tiles of a block.
int deal_blocks(ExpertMatvecParams& params, int blocks) {
  auto& [routed, shared] = params.banks;
  if (params.phase == ExpertPhase::kDown) {
    routed.blocks = blocks;
    return ceil_div(routed.row_tiles, blocks / params.tokens);
  }
  const int64_t fair = blocks * bytes_of_picks(shared) / (bytes_of_picks(routed) + bytes_of_picks(shared));
  shared.blocks = shared.picks *
                  std::clamp(ceil_div(static_cast<int>(fair), params.tokens), 1,
                             std::max(blocks / params.tokens - routed.picks, 1)) *
                  params.tokens;
  shared.first_block = routed.blocks = blocks - shared.blocks;
  const int of_routed = ceil_div(routed.row_tiles, routed.blocks / (params.tokens * routed.picks));
  return shared.picks == 0 ? of_routed : std::max(of_routed, ceil_div(shared.row_tiles, shared.blocks / params.tokens));
}

// Returns the warps of a block, or 0 if its picks need too many.
int deal_warps(ExpertMatvecParams& params, const Tuning& tuning) {
  auto& [routed, shared] = params.banks;
  if (params.phase != ExpertPhase::kDown) return routed.warps = shared.warps = tuning.expert_warps;
  routed.warps = (kExpertMatvecMaxWarps - shared.picks) / routed.picks;
  if (routed.warps == 0) return 0;
  const int spare = kExpertMatvecMaxWarps - routed.warps * routed.picks;
  const auto as_busy =
      static_cast<int>(ceil_div(bytes_of_picks(shared) * routed.warps * routed.picks, bytes_of_picks(routed)));
  shared.warps = std::max(std::min(as_busy, spare), 1);
  return routed.warps * routed.picks + shared.warps * shared.picks;
}

// Returns the bytes of shared memory, or nothing if the rings would be too shallow.
std::optional<int> fit_expert_matvec(const CardLimits& card, const Tuning& tuning, ExpertMatvecParams& params,
                                     int warps, int row_tiles, int budget) {
  const bool down = params.phase == ExpertPhase::kDown;
  MatvecParams& matvec = params.matvec;
  int teams = 0, tile_bytes = 0, slots = 0;
  matvec.slices = 0;
  for (const Bank& bank : params.banks) tile_bytes = std::max(tile_bytes, bank.stack.tile_bytes);
  const int slot_bytes = round_up(tuning.matvec_slot_bytes, tile_bytes);
  for (Bank& bank : params.banks) {
    bank.slices = ceil_div(bank.columns, kSliceColumns);
    bank.slices_per_warp = ceil_div(bank.slices, bank.warps);
    if (bank.picks == 0) continue;
    teams = down ? teams + bank.picks : 1;
    matvec.slices = down ? matvec.slices + bank.picks * bank.slices : bank.slices;
    const int share = ceil_div(row_tiles * bank.stack.column_tiles, bank.warps);
    slots = std::max(slots, ceil_div(share, slot_bytes / bank.stack.tile_bytes));
  }
  SharedMemory shared;
  shared.take(matvec_token_bytes(matvec.slices));
  matvec.factors_offset = shared.take(matvec.slices * 64);
  matvec.squares_offset = shared.take(kExpertMatvecMaxWarps * sizeof(float));
  matvec.partials_offset = shared.take((teams * row_tiles + warps) * kTileRows * static_cast<int>(sizeof(float)));
  matvec.book_offset = shared.take(matvec.book_bytes);
  const int most_slots = std::max((tuning.expert_ring_kb << 10) / (warps * slot_bytes), least_slots_for(card));
  matvec.stream = shared.take_rings(budget, warps, slot_bytes, std::min(slots, most_slots));
  if (matvec.stream.slots < std::min(slots, least_slots_for(card))) return std::nullopt;
  return shared.used();
}

// Fills in `params` for blocks of `warps`, of which an SM holds `resident`. Nothing if they do not fit.
std::optional<LinearShape> fit_grouped(const CardLimits& card, const Tuning& tuning, int most_tiles, int warps,
                                       int resident, GroupedParams& params) {
  const int most_jobs = most_tiles * ceil_div(params.row_tiles, warps);
  const int blocks = std::min(resident * card.sm_count, most_jobs), least = least_slots_for(card);
  const int most_slots = card.target == 75 ? 1 : tuning.grouped_slots;
  for (params.stages = card.target == 75 ? 1 : tuning.grouped_stages; params.stages >= least; --params.stages) {
    params.jobs = ceil_div(most_jobs, blocks) + std::max(params.stages, most_slots);  // refills look past the last
    SharedMemory shared;
    shared.take(params.stages * params.tile_tokens * kHalfTokenBytes);
    params.control_offset = shared.take(params.stages * kStageControlBytes);
    params.jobs_offset = shared.take(params.jobs * static_cast<int>(sizeof(GroupedJob)));
    params.stream = shared.take_rings(card.shared_bytes_for(resident), warps, params.stack.tile_bytes, most_slots);
    if (params.stream.slots >= least) return LinearShape{grid_of(blocks), warps, shared.used()};
  }
  return std::nullopt;
}

}  // namespace

int64_t bytes_of_picks(const Bank& bank) {
  return int64_t{bank.picks} * bank.row_tiles * bank.stack.column_tiles * bank.stack.tile_bytes;
}

uint64_t ExpertScratch::take(uint64_t size) { return std::exchange(bytes, bytes + round_up(size, uint64_t{1024})); }

ExpertScratch::ExpertScratch(const graph::Experts& experts, int tokens) {
  const format::Tensor& down = *experts.down.matrix;
  const graph::Routing& routing = experts.routing;
  const auto count = static_cast<int>(down.shape[2]);
  if (count > kMaxExperts || routing.used > kWarpLanes || routing.groups > kWarpLanes) {
    throw InputError("{} picks {} of {} experts in {} groups, and the CUDA backend takes {} of {} in {}", down.name,
                     routing.used, count, routing.groups, kWarpLanes, kMaxExperts, kWarpLanes);
  }
  const int all_picks = tokens * routing.used;
  // A tile's copy may run into the places after the last.
  places = round_up(all_picks + std::min(count, all_picks) * (kPlaceAlignment - 1) + kTileTokenStep, kTileTokenStep);
  inner_stride = static_cast<int>(round_up(down.columns(), kTileRows));
  const uint64_t inner_bytes = sizeof(float) * places * inner_stride;
  counts = take(kCountBytes);
  first_places = take(sizeof(int32_t) * count);
  tile_count = take(sizeof(int32_t));
  tiles = take(sizeof(TokenTile) * (count + all_picks / kTileTokenStep));
  picks = take(sizeof(Pick) * all_picks);
  unscale = take(sizeof(float) * places);
  inner = take(inner_bytes);
  ups = take(has_one_gate_stack(experts) ? 0 : inner_bytes);
  staged_inner = take(staged_bytes(places, down.columns()));
  wide = take(std::max<uint64_t>(staged_bytes(places, down.shape[1]),
                                 sizeof(float) * places * round_up(down.shape[1], kTileRows)));
}

ExpertScratch::ExpertScratch(const graph::HeadLinear& heads, int tokens)
    : places(static_cast<int>(heads.matrices->shape[2]) * round_up(tokens, kTileTokenStep)) {
  counts = take(kCountBytes);
  unscale = take(sizeof(float) * places);
  wide = take(staged_bytes(places, heads.matrices->columns()));
}

uint64_t expert_scratch_bytes(const graph::Graph& graph, const ProgramOptions& options) {
  uint64_t bytes = 0;
  for (const graph::Node& node : graph.nodes) {
    if (node.outputs.empty()) continue;
    const int rows =
        graph.values[node.outputs[0]].rows == graph::Rows::kTokens ? options.max_rows : options.max_outputs;
    if (const auto* experts = std::get_if<graph::Experts>(&node.operation)) {
      bytes = std::max(bytes, ExpertScratch(*experts, rows).bytes);
    } else if (const auto* heads = std::get_if<graph::HeadLinear>(&node.operation)) {
      bytes = std::max(bytes, ExpertScratch(*heads, rows).bytes);
    }
  }
  return bytes;
}

std::optional<LinearShape> shape_expert_matvec(const CardLimits& card, const Tuning& tuning,
                                               ExpertMatvecParams& params) {
  constexpr int kMostRowTiles = 96;  // of a block, which bounds the shared memory for its sums
  const int warps = deal_warps(params, tuning);
  // A block has one codebook. There is room for a few copies of a small one.
  constexpr int kLeastBookBytes = 8 << 10;
  const Format routed = params.banks[0].stack.format, shared = params.banks[1].stack.format;
  if (warps == 0 || (shared != routed && layout_of(shared).entries != 0)) return std::nullopt;
  if (const int bytes = layout_of(routed).book_bytes()) params.matvec.book_bytes = std::max(bytes, kLeastBookBytes);
  const int picks = params.phase == ExpertPhase::kDown ? 1 : params.banks[0].picks + params.banks[1].picks;
  const int per_block = params.phase == ExpertPhase::kDown ? params.banks[0].picks : 1;
  int blocks = round_up(params.tokens * picks, card.sm_count);
  while (deal_blocks(params, blocks) > std::max(kMostRowTiles / per_block, 1)) blocks += card.sm_count;
  const int row_tiles = deal_blocks(params, blocks);
  for (const int budget : {preferred_matvec_bytes(card, tuning), card.shared_bytes_per_block}) {
    if (const auto bytes = fit_expert_matvec(card, tuning, params, warps, row_tiles, budget)) {
      const bool starts_early = params.phase != ExpertPhase::kUp && card.target == 90 && tuning.dependent_launch;
      const int slots = params.matvec.stream.slots;
      params.early_slots = starts_early ? slots : std::min(slots, tuning.expert_early_slots);
      if (!starts_early) params.yield_cycles = 0;
      return LinearShape{grid_of(blocks), warps, paces(card, tuning) ? budget : *bytes};
    }
  }
  return std::nullopt;
}

// Real routing is uneven, so a tile has room for a few times an expert's mean.
int choose_tile_tokens(const CardLimits& card, const Tuning& tuning, int tokens, int used, int members) {
  constexpr int kHeadroom = 3, kLeast = 32;
  const int wanted = tuning.grouped_tokens != 0
                         ? tuning.grouped_tokens
                         : std::max<int>(std::bit_ceil<unsigned>(kHeadroom * tokens * used / members), kLeast);
  return round_up(std::min({wanted, tokens, most_tile_tokens(card.target)}), kTileTokenStep);
}

// Wide tiles need many warps to share their copies. Narrow ones are better as more and smaller jobs.
LinearShape shape_grouped_matmul(const CardLimits& card, const Tuning& tuning, int most_tiles, GroupedParams& params) {
  constexpr int kWarpgroup = 4, kTokensPerWarp = 8, kLeastWarps = 8;
  const int wanted = tuning.grouped_warps != 0
                         ? tuning.grouped_warps
                         : std::bit_ceil<unsigned>(std::max(params.tile_tokens / kTokensPerWarp, kLeastWarps));
  for (int warps = round_up(wanted, kWarpgroup); warps > 0; warps -= kWarpgroup) {
    for (int resident = kGroupedMaxWarps / warps; resident > 0; --resident) {
      if (const auto shape = fit_grouped(card, tuning, most_tiles, warps, resident, params)) return *shape;
    }
  }
  throw DeviceError("no grouped matmul fits in {} bytes of shared memory", card.shared_bytes_per_block);
}

}  // namespace ridge::backends::cuda
