// What comes before and after a grouped matmul. Integer atomics give the picks their places, in an order that differs
// from run to run. No result depends on it, since a token's sums do not depend on its neighbours in a tile.

#include "routing.cuh"
#include "staging.cuh"

namespace ridge::backends::cuda {
namespace {

constexpr int kTileSizes = most_tile_tokens(90) / kTileTokenStep;

// An expert's picks, cut into as few tiles as can be, of nearly equal sizes.
struct Cut {
  int picks = 0, tiles = 0, tokens = 0;
  int first_tile = 0;  // among those of its size
  int first_place = 0;
};

// One block does this, when all picks are counted.
RIDGE_INLINE void lay_out_tiles(const RouteParams& p) {
  __shared__ int tiles_of_size[kTileSizes + 1], places;
  if (threadIdx.x <= kTileSizes) tiles_of_size[threadIdx.x] = 0;
  if (threadIdx.x == 0) places = 0;
  __syncthreads();
  Cut cuts[kMaxExperts / kRouteThreads];
#pragma unroll
  for (int i = 0; i < kMaxExperts / kRouteThreads; ++i) {
    const int expert = i * kRouteThreads + threadIdx.x;
    Cut& cut = cuts[i];
    if (expert < p.routing.held) cut.picks = atomicExch(p.counts + expert * kCountStride, 0);
    if (cut.picks == 0) continue;
    cut.tiles = (cut.picks + p.tile_tokens - 1) / p.tile_tokens;
    cut.tokens = ((cut.picks - 1) / cut.tiles / kTileTokenStep + 1) * kTileTokenStep;
    cut.first_tile = atomicAdd(tiles_of_size + cut.tokens / kTileTokenStep, cut.tiles);
    cut.first_place = atomicAdd(&places, (cut.picks + kPlaceAlignment - 1) / kPlaceAlignment * kPlaceAlignment);
    p.first_places[expert] = cut.first_place;
  }
  __syncthreads();
  const auto longer_than = [&](int tokens) {
    int tiles = 0;
#pragma unroll
    for (int size = 1; size <= kTileSizes; ++size) tiles += size * kTileTokenStep > tokens ? tiles_of_size[size] : 0;
    return tiles;
  };
  if (threadIdx.x == 0) *p.tile_count = longer_than(0);
#pragma unroll
  for (int i = 0; i < kMaxExperts / kRouteThreads; ++i) {
    const Cut& cut = cuts[i];
    TokenTile* to = p.tiles + longer_than(cut.tokens) + cut.first_tile;
#pragma unroll 1
    for (int first = 0; first < cut.picks; first += cut.tokens) {
      *to++ = {static_cast<int>(i * kRouteThreads + threadIdx.x), cut.first_place + first,
               min(cut.tokens, cut.picks - first), 0};
    }
  }
}

// The eight columns of one 16-byte unit of a staged row: two from each quarter of a slice.
struct UnitColumns {
  float2 pairs[4] = {};
  float squares = 0;  // before the gain

  // `load` gives a column and the next.
  template <class Load>
  RIDGE_INLINE UnitColumns(const Activations& input, int unit, Load load) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int column = unit / 16 * kSliceColumns + 32 * i + unit % 16 * 2;
      if (column >= input.columns) continue;
      const float2 x = load(column);
      const float2 gain =
          input.gain != nullptr ? __ldg(reinterpret_cast<const float2*>(input.gain + column)) : float2{1, 1};
      squares = fmaf(x.x, x.x, fmaf(x.y, x.y, squares));
      pairs[i] = {x.x * gain.x, x.y * gain.y};
    }
  }

  RIDGE_INLINE float peak() const {
    return fmaxf(peak_of({pairs[0].x, pairs[0].y, pairs[1].x, pairs[1].y}),
                 peak_of({pairs[2].x, pairs[2].y, pairs[3].x, pairs[3].y}));
  }

  RIDGE_INLINE uint4 halves(float scale) const {
    const auto pack = [&](int i) { return pack_halves(pairs[i].x * scale, pairs[i].y * scale); };
    return {pack(0), pack(1), pack(2), pack(3)};
  }
};

// The block normalises and scales one row, and writes it to `copies` places: lane i of each warp has the i-th, or -1.
template <class Load>
RIDGE_INLINE void stage_row(const StageParams& p, int place, int copies, Load load) {
  const int units = p.staged.slices * 16;
  const UnitColumns kept(p.input, threadIdx.x, load);
  float2 both = {kept.peak(), kept.squares};
#pragma unroll 1
  for (int unit = threadIdx.x + blockDim.x; unit < units; unit += blockDim.x) {
    const UnitColumns columns(p.input, unit, load);
    both = {fmaxf(both.x, columns.peak()), both.y + columns.squares};
  }
  both = block_reduce(both, float2{}, [](float2 x) { return float2{warp_peak(x.x), warp_sum(x.y)}; });
  const HalfRange range(both.x);
#pragma unroll 1
  for (int first = 0; first < units; first += blockDim.x) {
    const int unit = first + threadIdx.x;
    const uint4 halves = (first == 0 ? kept : UnitColumns(p.input, unit, load)).halves(range.scale);
#pragma unroll 4
    for (int copy = 0; copy < copies; ++copy) {
      const int to = __shfl_sync(kAllLanes, place, copy);
      if (unit < units && to >= 0) at<uint4>(staged_unit(p.staged, to, unit), 0) = halves;
    }
  }
  const float norm = p.input.gain != nullptr ? rsqrtf(both.y / p.input.columns + p.input.epsilon) : 1.F;
  if (threadIdx.x < copies && place >= 0) p.staged.unscale[place] = range.unscale * norm;
}

RIDGE_INLINE float2 load_pair(const float* from) { return __ldcg(reinterpret_cast<const float2*>(from)); }

// A grouped matmul reads the tiles before it waits, so it must not start until they are there.
RIDGE_INLINE void wait_then_start_next() {
  wait_for_inputs();
  start_next_kernel();
}

}  // namespace

// A warp takes one token.
extern "C" __global__ void __launch_bounds__(kRouteThreads) route(const __grid_constant__ RouteParams p) {
  start_next_kernel();
  wait_for_inputs();
  const int token = blockIdx.x * (kRouteThreads / kWarpLanes) + warp_index();
  if (token < p.tokens) {
    Router<kMaxExperts, kMaxExperts> router(p.routing, token);
    const int expert = router.pick(p.routing.used, true);
    const bool picked = lane_index() < p.routing.used;
    const int member = member_of(p.routing, expert);
    const int rank = picked && member >= 0 ? atomicAdd(p.counts + member * kCountStride, 1) : 0;
    const float score = router.final_score(expert);
    if (picked) p.picks[int64_t{token} * p.routing.used + lane_index()] = {member, rank, 0, score};
  }
  if (gridDim.x > 1) {
    __syncthreads();
    if (!__syncthreads_or(threadIdx.x == 0 && arrive_last(p.counts + kMaxExperts * kCountStride, gridDim.x))) return;
  }
  lay_out_tiles(p);
}

// A block takes one token.
extern "C" __global__ void __launch_bounds__(kStageThreads) stage_picks(const __grid_constant__ StagePicksParams p) {
  wait_then_start_next();
  Pick& pick = p.picks[int64_t{blockIdx.x} * p.used + min(lane_index(), p.used - 1)];
  const int member = __ldcg(&pick.expert), rank = __ldcg(&pick.rank);
  const int place = member < 0 ? -1 : __ldcg(p.first_places + member) + rank;
  const float* row = p.stage.input.values + int64_t{blockIdx.x} * p.stage.input.stride;
  stage_row(p.stage, place, p.used, [&](int column) { return load_pair(row + column); });
  if (threadIdx.x < p.used) pick.place = place;
}

// A block takes one pick.
extern "C" __global__ void __launch_bounds__(kStageThreads) stage_inner(const __grid_constant__ StageInnerParams p) {
  wait_then_start_next();
  const int place = __ldcg(&p.picks[blockIdx.x].place);
  if (place < 0) return;
  const int64_t first = int64_t{place} * p.stage.input.stride;
  const float* row = p.stage.input.values + first;
  if (p.ups == nullptr) return stage_row(p.stage, place, 1, [&](int column) { return load_pair(row + column); });
  stage_row(p.stage, place, 1, [&](int column) {
    const float2 gate = load_pair(row + column), up = load_pair(p.ups + first + column);
    return float2{any_gate_product(p.gate, gate.x, up.x), any_gate_product(p.gate, gate.y, up.y)};
  });
}

// The grid is [token][head]. It also writes the columns of the output that the matmul does not.
extern "C" __global__ void __launch_bounds__(kStageThreads) stage_heads(const __grid_constant__ StageHeadsParams p) {
  start_next_kernel();
  wait_for_inputs();
  const Activations& input = p.stage.input;
  const float* row = input.values + int64_t{blockIdx.x} * input.stride + blockIdx.y * (input.columns + p.passed);
  stage_row(p.stage, blockIdx.y * p.head_places + blockIdx.x, 1, [&](int column) {
    return float2{__ldcg(row + column), column + 1 < input.columns ? __ldcg(row + column + 1) : 0.F};
  });
  const int end = (blockIdx.y + 1) * (p.outputs + p.passed);
  float* to = p.output + int64_t{blockIdx.x} * p.output_stride + end - p.passed;
  for (int column = threadIdx.x; column < p.passed; column += blockDim.x)
    to[column] = __ldcg(row + input.columns + column);
  if (blockIdx.y == gridDim.y - 1 && threadIdx.x < (-end & 3)) to[p.passed + threadIdx.x] = 0;
}

// Adds up a token's picks, best first. The grid is [token][run of columns].
extern "C" __global__ void __launch_bounds__(kRowThreads) mix_picks(const __grid_constant__ MixParams p) {
  constexpr int kAtOnce = 8;
  start_next_kernel();
  wait_for_inputs();
  const int column = 4 * (blockIdx.y * kRowThreads + threadIdx.x);
  if (column >= p.width) return;
  const auto quad = [&](const float* rows, int row) {
    return __ldcg(reinterpret_cast<const float4*>(rows + int64_t{row} * p.stride + column));
  };
  const Pick* picks = p.picks + int64_t{blockIdx.x} * p.used;
  const float4 residual = p.residual != nullptr ? quad(p.residual, blockIdx.x) : float4{};
  float4 sum = {};
#pragma unroll 1
  for (int first = 0; first < p.used; first += kAtOnce) {
    float4 terms[kAtOnce] = {};
    float2 place_and_score[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i < p.used) place_and_score[i] = __ldcg(reinterpret_cast<const float2*>(&picks[first + i].place));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int place = __float_as_int(place_and_score[i].x);
      if (first + i < p.used && place >= 0) terms[i] = quad(p.terms, place);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) sum = sum + terms[i] * place_and_score[i].y;
  }
  *reinterpret_cast<float4*>(p.output + int64_t{blockIdx.x} * p.stride + column) = sum + residual;
}

}  // namespace ridge::backends::cuda
