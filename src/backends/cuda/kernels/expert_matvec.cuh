#pragma once

#include "expert_formats.cuh"
#include "matvec_integer.cuh"
#include "routing.cuh"
#include "share_ring.cuh"

// Multiplies a few tokens by the experts that they pick, with the dense matvecs' arithmetic. Every warp that needs to
// know the picks works them out from the router's logits, which is quicker than one more kernel.
//
// The kUp phase cannot fetch a weight before the router has ended. It lets the next kernel start only then, so the
// kDown phase may read the logits, and fill its shared memory with weights, before it waits for its own input.
namespace ridge::backends::cuda {

// The row tiles of one block. A bank's blocks are dealt evenly to its tokens, or to their picks.
struct BlockRows {
  int bank, token, pick;
  int first_row_tile, row_tiles;
  bool leads;  // whether it is the first block of its pick

  RIDGE_INLINE explicit BlockRows(const ExpertMatvecParams& p) : bank(blockIdx.x >= p.banks[0].blocks) {
    const Bank& own = p.banks[bank];
    const uint32_t picks = p.phase == ExpertPhase::kDown ? 1 : own.picks, jobs = p.tokens * picks;
    const uint32_t block = blockIdx.x - own.first_block, job = ((block + 1) * jobs - 1) / own.blocks;
    const uint32_t first = job * own.blocks / jobs, blocks = (job + 1) * own.blocks / jobs - first;
    token = job / picks;
    pick = job % picks;
    first_row_tile = (block - first) * own.row_tiles / blocks;
    row_tiles = (block - first + 1) * own.row_tiles / blocks - first_row_tile;
    leads = block == first;
  }
};

// The warps of a block that work on one pick, and divide its tiles evenly. Only kDown has several, and a shared
// expert's comes last.
struct Team {
  const Bank& bank;
  bool routed;
  int pick;  // within the bank
  int first_warp, first_slice;
  int share;      // of a warp, in tiles
  int first_sum;  // in shared memory, sums lie as [team][row tile + warp][pair of rows]

  RIDGE_INLINE Team(const ExpertMatvecParams& p, const BlockRows& rows, int index)
      : bank(p.banks[rows.bank + (index >= p.banks[0].picks)]),
        routed(rows.bank == 0 && index < p.banks[0].picks),
        pick(routed ? rows.pick + index : 0),
        first_warp(index * p.banks[0].warps),
        first_slice(index * p.banks[0].slices),
        share(static_cast<uint32_t>(rows.row_tiles * bank.stack.column_tiles + bank.warps - 1) / bank.warps),
        first_sum(index * rows.row_tiles + first_warp) {}

  RIDGE_INLINE float2* sums(const MatvecParams& p, int row_tile, int warp) const {
    return partials_of(p, 1, first_sum + row_tile, warp);
  }
};

// A warp's share of its team's input.
struct InputShare {
  const float* values;
  int columns, first_slice, begin, end;

  RIDGE_INLINE InputShare(const Activations& input, int token, const Team& team, int warp)
      : values(input.values + token * input.stride + team.bank.input_offset + team.pick * team.bank.input_step),
        columns(team.bank.columns),
        first_slice(team.first_slice),
        begin(warp * team.bank.slices_per_warp),
        end(min(begin + team.bank.slices_per_warp, team.bank.slices)) {}
};

// kSlices slices on their way from L2. Those past the end repeat the last, which stores the same bytes again.
template <class Method, int kSlices, bool kMayNorm>
struct InputSlices {
  float4 x[kSlices] = {};
  float4 gain[kSlices] = {};

  RIDGE_INLINE void load(const MatvecParams& p, const InputShare& share, int first) {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      const int column = min(first + s, share.end - 1) * kSliceColumns + 4 * lane_index();
      const bool inside = column < share.columns && first < share.end;
      x[s] = inside ? __ldcg(reinterpret_cast<const float4*>(share.values + column)) : float4{};
      gain[s] = kMayNorm && inside && p.input.gain != nullptr
                    ? __ldg(reinterpret_cast<const float4*>(p.input.gain + column))
                    : float4{1, 1, 1, 1};
    }
  }

  // Returns the lane's sum of squares.
  RIDGE_INLINE float stage(const MatvecParams& p, const InputShare& share, int first) const {
    float squares = 0;
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      Method::stage(p, share.first_slice + min(first + s, share.end - 1), 0, kMayNorm ? x[s] * gain[s] : x[s]);
      if (kMayNorm && first + s < share.end) squares += squares_of(x[s]);
    }
    return squares;
  }
};

template <class Method, int kSlices>
RIDGE_INLINE void stage_share(const MatvecParams& p, const InputShare& share) {
#pragma unroll 1
  for (int first = share.begin; first < share.end; first += kSlices) {
    InputSlices<Method, kSlices, false> slices;
    slices.load(p, share, first);
    slices.stage(p, share, first);
  }
}

// The first slices are already loaded. Each warp leaves its sum of squares.
template <class Slices>
RIDGE_INLINE void stage_normed(const MatvecParams& p, const InputShare& share, Slices& slices, int warp) {
  constexpr int kSlices = sizeof slices.x / sizeof(float4);
  float squares = 0;
#pragma unroll 1
  for (int first = share.begin; first < share.end; first += kSlices) {
    if (first != share.begin) slices.load(p, share, first);
    squares += slices.stage(p, share, first);
  }
  squares = warp_sum(squares);
  if (lane_index() == 0) squares_of_token(p, 0)[warp] = squares;
}

// A lane's pick: its member of the stack, or -1 for one that adds nothing, and its score.
struct LanePick {
  int member;
  float score;
};

// One team's term of one pair of outputs. In kDown, kExpertMatvecLanes consecutive threads have the terms of a pair.
class Term {
 public:
  // Whole warps call this.
  RIDGE_INLINE Term(const ExpertMatvecParams& p, const BlockRows& rows, const LanePick& own, int index) {
    const bool down = p.phase == ExpertPhase::kDown;
    const int team_index = down ? index % kExpertMatvecLanes : 0, in_block = down ? index / kExpertMatvecLanes : index;
    const Team team(p, rows, team_index);
    const int member = __shfl_sync(kAllLanes, own.member, team_index), row_tile = in_block / 8;
    score_ = __shfl_sync(kAllLanes, own.score, team_index);
    const int pair = rows.first_row_tile * 8 + in_block;
    const bool inside = row_tile < rows.row_tiles && pair < team.bank.output_pairs;
    pair_ = inside && team_index == 0 ? pair : -1;
    if (!inside || member < 0 || team_index >= p.banks[0].picks + p.banks[1].picks) return;
    const uint32_t tiles = team.bank.stack.column_tiles, first_warp = row_tile * tiles / team.share;
    warps_ = ((row_tile + 1) * tiles - 1) / team.share + 1 - first_warp;
    sums_ = team.sums(p.matvec, row_tile, first_warp) + in_block % 8;
    row_pair_ =
        __ldg(reinterpret_cast<const float4*>(team.bank.stack.row_pairs) + member * team.bank.row_tiles * 8 + pair);
  }

  RIDGE_INLINE float2 residual(const ExpertMatvecParams& p, int token) const {
    if (pair_ < 0 || pair_ >= p.residual_pairs) return {};
    return __ldcg(reinterpret_cast<const float2*>(p.residual + token * p.output_stride) + pair_);
  }

  RIDGE_INLINE void finish(const ExpertMatvecParams& p, const BlockRows& rows, float norm, float2 residual) const {
    float2 sum = {};
#pragma unroll 2
    for (int warp = 0; warp < warps_; ++warp) sum = {sum.x + sums_[8 * warp].x, sum.y + sums_[8 * warp].y};
    sum = {fmaf(sum.x * norm, row_pair_.x, row_pair_.z), fmaf(sum.y * norm, row_pair_.y, row_pair_.w)};
    if (p.phase == ExpertPhase::kDown) {
      sum = {warp_sum<kExpertMatvecLanes>(sum.x * score_), warp_sum<kExpertMatvecLanes>(sum.y * score_)};
    }
    if (pair_ < 0) return;
    const Bank& bank = p.banks[rows.bank];
    float* row = p.output + rows.token * p.output_stride + bank.output_offset + rows.pick * bank.output_step;
    if (bank.gate != GateKind::kNone) {
      __stcg(row + pair_, gate_product(bank.gate, sum.x, sum.y));
    } else {
      __stcg(reinterpret_cast<float2*>(row) + pair_, float2{sum.x + residual.x, sum.y + residual.y});
    }
  }

 private:
  const float2* sums_ = nullptr;
  int warps_ = 0;
  int pair_;  // -1 for a thread that stores nothing
  float score_;
  float4 row_pair_ = {};
};

template <class Method, Format kFormat>
RIDGE_INLINE void multiply_share(const MatvecParams& p, ShareRing& ring, float2* sums, int first_slice, int end_slice,
                                 int slice, int tiles) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  // Two slices at a time hide each other's latency.
  constexpr bool kPairsTiles = kLayout.slices == 1 && kLayout.bits == 4 && is_frequent(kFormat);
  Method method;
#pragma unroll 1
  while (tiles > 0) {
    const char* tile = ring.acquire();
    const int later = max(tiles - ring.slot_tiles(), 0);
#pragma unroll 1
    while (tiles > later) {
      int taken = 1;
      if (kPairsTiles && tiles - later > 1 && slice + 1 < end_slice) {
        method.template add<kFormat>(p, tile, 0, slice);
        method.template add<kFormat>(p, tile + kLayout.tile_bytes(), 0, slice + 1);
        taken = 2;
      } else {
#pragma unroll is_frequent(kFormat) ? 2 : 1
        for (int i = 0; i < kLayout.slices; ++i) method.template add<kFormat>(p, tile, i, slice + i);
      }
      tile += taken * kLayout.tile_bytes();
      slice += taken * kLayout.slices;
      tiles -= taken;
      if (slice < end_slice && tiles > 0) continue;
      method.template flush<kFormat>(p, sums);
      sums += kTileRows / 2;
      slice = first_slice;
    }
    ring.release(kLayout.tile_bytes());
  }
}

RIDGE_INLINE void sleep_until(uint32_t start, uint32_t cycles) {
  constexpr int kNapNanoseconds = 100;
  while (static_cast<uint32_t>(clock()) - start < cycles) __nanosleep(kNapNanoseconds);
}

RIDGE_INLINE float shared_score(const ExpertMatvecParams& p, int token) {
  return p.shared_logits != nullptr ? times_sigmoid(1.F, __ldcg(p.shared_logits + token * p.shared_logits_stride))
                                    : 1.F;
}

RIDGE_INLINE float norm_of_block(const MatvecParams& p) {
  if (p.input.gain == nullptr) return 1.F;
  const float squares = lane_index() % 16 < warp_count() ? squares_of_token(p, 0)[lane_index() % 16] : 0.F;
  return rsqrtf(fmaf(warp_sum<16>(squares), p.inverse_columns, p.input.epsilon));
}

RIDGE_INLINE void pass_columns(const ExpertMatvecParams& p, const BlockRows& rows) {
  const Bank& bank = p.banks[0];
  const float* from = p.matvec.input.values + rows.token * p.matvec.input.stride + (rows.pick + 1) * bank.input_step;
  float* to = p.output + rows.token * p.output_stride + (rows.pick + 1) * bank.output_step;
  for (int back = threadIdx.x + 1; back <= p.passed; back += blockDim.x) to[-back] = __ldcg(from - back);
}

template <class Method, class Formats>
RIDGE_INLINE void expert_matvec(const ExpertMatvecParams& p) {
  const MatvecParams& dense = p.matvec;
  const bool up = p.phase == ExpertPhase::kUp, down = p.phase == ExpertPhase::kDown;
  if (!up) start_next_kernel();
  const auto started = static_cast<uint32_t>(clock());
  mark(dense.times, Moment::kStarted);
  const BlockRows rows(p);
  if (rows.row_tiles == 0 && !rows.leads) return wait_for_inputs();  // it only holds this SM's place in the chain

  const int warp = warp_index(), team_index = down ? min(warp / p.banks[0].warps, p.banks[0].picks) : 0;
  const Team team(p, rows, team_index);
  const MatrixView& stack = team.bank.stack;
  const int in_team = warp - team.first_warp, first = settled(in_team * team.share);
  int tiles = settled(max(min(team.share, rows.row_tiles * stack.column_tiles - first), 0));
  const InputShare input(dense.input, rows.token, team, in_team);

  ShareRing ring(dense.stream, warp, stack.tile_bytes, p.tokens == 1 ? Reuse::kOnce : Reuse::kShared);
  if constexpr (requires { Method::prepare(dense, stack.format); })
    Method::prepare(dense, p.banks[rows.bank].stack.format);

  // A load that follows the weights' copies would also arrive behind them.
  InputSlices<Method, 2, true> early;
  if (up) {
    if (dense.input.gain != nullptr && warp == 0 && blockIdx.x == 0) {
      prefetch_to_l2(reinterpret_cast<const char*>(dense.input.gain), dense.input.columns / 4 * 16);
    }
    wait_for_inputs();
    start_next_kernel();
    mark(dense.times, Moment::kInputReady);
    early.load(dense, input, input.begin);
  }
  Router<kMatvecMaxExperts, kMatvecMaxRankedExperts> router(p.routing, rows.token);
  LanePick own = {rows.pick, 1.F};
  if (down || (up && team.routed)) own.member = router.pick(down ? p.routing.used : rows.pick + 1, down);
  if (up) own.member = __shfl_sync(kAllLanes, own.member, rows.pick);
  if (down) {
    own.score = router.final_score(own.member);
    if (lane_index() == p.routing.used) own.score = shared_score(p, rows.token);
  }
  if (down ? lane_index() < p.routing.used : up && team.routed) own.member = member_of(p.routing, own.member);
  const int member = __shfl_sync(kAllLanes, own.member, team_index);
  if (member < 0) tiles = 0;
  const int64_t tile = int64_t{member * team.bank.row_tiles + rows.first_row_tile} * stack.column_tiles + first;
  ring.aim(stack.tiles + tile * stack.tile_bytes, tiles);
  if (p.yield_cycles != 0) sleep_until(started, p.yield_cycles);
  ring.fill(0, p.early_slots, stack.tile_bytes);
  const Term term(p, rows, own, threadIdx.x);

  const int row_tile = settled(first / stack.column_tiles);
  const int slice = settled((first - row_tile * stack.column_tiles) << (stack.column_tiles < team.bank.slices));
  float2 residual = {};
  if (up) {
    stage_normed(dense, input, early, warp);
  } else {
    wait_for_inputs();
    mark(dense.times, Moment::kInputReady);
    residual = term.residual(p, rows.token);
    team.bank.slices_per_warp % 6 == 0 || team.bank.slices_per_warp < 4 ? stage_share<Method, 6>(dense, input)
                                                                        : stage_share<Method, 4>(dense, input);
  }
  __syncthreads();
  mark(dense.times, Moment::kInputStaged);
  ring.fill(p.early_slots, dense.stream.slots, stack.tile_bytes);
  with_format<Formats>(stack.format, [&](auto tag) {
    multiply_share<Method, tag.kFormat>(dense, ring, team.sums(dense, row_tile, in_team), team.first_slice,
                                        team.first_slice + team.bank.slices, team.first_slice + slice, tiles);
  });
  const float norm = norm_of_block(dense);
  __syncthreads();
  mark(dense.times, Moment::kSummed);

  term.finish(p, rows, norm, residual);
  const int terms = rows.row_tiles * 8 * (down ? kExpertMatvecLanes : 1);
#pragma unroll 1
  for (int index = warp * kWarpLanes + blockDim.x; index < terms; index += blockDim.x) {
    const Term later(p, rows, own, index + lane_index());
    later.finish(p, rows, norm, later.residual(p, rows.token));
  }
  if (p.passed != 0 && rows.leads) pass_columns(p, rows);
  mark(dense.times, Moment::kEnded);
}

#if RIDGE_AMPERE
using ExpertDots = TensorCoreDots;
#else
using ExpertDots = Dp4aDots;
#endif

#define RIDGE_EXPERT_MATVEC(name, ...)                                               \
  extern "C" __global__ void __launch_bounds__(kExpertMatvecMaxWarps* kWarpLanes, 2) \
      name(const __grid_constant__ ExpertMatvecParams p) {                           \
    expert_matvec<__VA_ARGS__>(p);                                                   \
  }

}  // namespace ridge::backends::cuda
