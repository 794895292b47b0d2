// Small kernels over rows, for what fusion leaves. The time to launch bounds them all but read_memory.

#include "projection.cuh"
#include "row_parameters.h"
#include "staging.cuh"

namespace ridge::backends::cuda {

// One block brings a step's data from pinned memory, which is quicker than a copy queued between two replays.
extern "C" __global__ void __launch_bounds__(kRowThreads) fetch_step(const __grid_constant__ FetchStepParams p) {
  const auto* from = reinterpret_cast<const uint4*>(p.from);
  auto* to = reinterpret_cast<uint4*>(p.to);
  // The first units are read without waiting for the count, and are all that a short decode step has.
  __shared__ int units;
  if (threadIdx.x < kEagerStepUnits) {
    const uint4 unit = __ldcv(from + threadIdx.x);
    to[threadIdx.x] = unit;
    if (threadIdx.x == 0) units = unit.x;
  }
  __syncthreads();
#pragma unroll 4
  for (int unit = threadIdx.x + kEagerStepUnits; unit < units; unit += kRowThreads) to[unit] = __ldcv(from + unit);
}

namespace {

constexpr int kNormBlocks = RIDGE_HOPPER ? 2 : 1;  // a paced block has half of the registers

// Static shared memory would change the size of a paced block, so this takes the dynamic kind.
RIDGE_INLINE float sum_over_block(float value) {
  auto* partial = reinterpret_cast<float*>(shared_memory);
  value = warp_sum(value);
  if (lane_index() == 0) partial[threadIdx.x / kWarpLanes] = value;
  __syncthreads();
  value = warp_sum(lane_index() < warp_count() ? partial[lane_index()] : 0.F);
  __syncthreads();
  return value;
}

// A thread keeps kNormKept columns in registers, so that most rows cost one trip to L2.
template <bool kCentred>
RIDGE_INLINE void normalise_group(const NormParams& p, int row, int first_column) {
  const int threads = blockDim.x, rest = threadIdx.x + kNormKept * threads;
  const int own = threadIdx.x / kWarpLanes * kWarpLanes * kNormKept + lane_index();
  const int64_t first = int64_t{row} * p.input.stride + first_column;
  const float* x = p.input.values + first;
  const float* addends = kCentred ? p.bias : p.residual == nullptr ? nullptr : p.residual + first;
  float gain[kNormKept] = {}, kept[kNormKept] = {}, addend[kNormKept] = {};
  const auto for_kept = [&](auto use) {
#pragma unroll
    for (int i = 0; i < kNormKept; ++i) {
      if (const int column = own + i * kWarpLanes; column < p.group) use(i, column);
    }
  };
  const auto sum = [&](auto term) {
    float total = 0;
    for_kept([&](int i, int /*column*/) { total += term(kept[i]); });
#pragma unroll 1
    for (int column = rest; column < p.group; column += threads) total += term(__ldcg(x + column));
    return sum_over_block(total);
  };
  for_kept([&](int i, int column) { gain[i] = __ldg(p.input.gain + column); });
  wait_for_inputs();
  for_kept([&](int i, int column) { kept[i] = __ldcg(x + column); });
  if (addends != nullptr) for_kept([&](int i, int column) { addend[i] = __ldcg(addends + column); });

  const float mean = kCentred ? sum([](float value) { return value; }) / p.group : 0.F;
  const float factor =
      rsqrtf(sum([&](float value) { return (value - mean) * (value - mean); }) / p.group + p.input.epsilon);
  const auto store = [&](int column, float value, float own_gain, float own_addend) {
    p.output[first + column] = fmaf((value - mean) * factor, own_gain, own_addend) * p.scale;
  };
  for_kept([&](int i, int column) { store(column, kept[i], gain[i], addend[i]); });
#pragma unroll 1
  for (int column = rest; column < p.group; column += threads) {
    store(column, __ldcg(x + column), __ldg(p.input.gain + column),
          addends != nullptr ? __ldcg(addends + column) : 0.F);
  }
  const int padding = p.input.columns + threadIdx.x;
  if (first_column == 0 && padding < (p.input.columns + 3) / 4 * 4) p.output[first + padding] = 0;
}

template <bool kCentred>
RIDGE_INLINE void normalise(const NormParams& p) {
  start_next_kernel();
  const int groups = p.input.columns / p.group;
#pragma unroll 1
  for (int job = blockIdx.x; job < p.input.tokens * groups; job += gridDim.x) {
    normalise_group<kCentred>(p, job / groups, job % groups * p.group);
  }
  wait_for_inputs();  // a block with no job holds its SM's place in the chain
}

RIDGE_INLINE float2 load_operands(const CombineParams& p, int64_t row, int column) {
  const float *a = p.a + row * p.a_stride, *b = p.b + row * p.b_stride;
  if (p.combination == Combination::kJoin) {
    return {__ldcg(column < p.a_columns ? a + column : b + (column - p.a_columns)), 0.F};
  }
  return {__ldcg(a + (p.combination == Combination::kGateByOne ? 0 : column)),
          p.b != nullptr ? __ldcg(b + column) : 1.F};
}

RIDGE_INLINE float combined(const CombineParams& p, float a, float b) {
  if (p.gate != GateKind::kNone) return any_gate_product(p.gate, a, b);
  if (p.combination == Combination::kAdd) return a + b;
  if (p.combination == Combination::kJoin) return a;
  return p.cap == 0 ? a * p.factor : p.cap * tanhf(a * p.factor / p.cap);
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kNormMaxThreads, kNormBlocks)
    rms_norm(const __grid_constant__ NormParams p) {
  normalise<false>(p);
}

extern "C" __global__ void __launch_bounds__(kNormMaxThreads, kNormBlocks)
    layer_norm(const __grid_constant__ NormParams p) {
  normalise<true>(p);
}

extern "C" __global__ void __launch_bounds__(kRowThreads) combine(const __grid_constant__ CombineParams p) {
  constexpr int kAtOnce = kCombineColumns / kRowThreads;
  start_next_kernel();
  const int runs = (p.width + kCombineColumns - 1) / kCombineColumns;
  wait_for_inputs();
#pragma unroll 1
  for (int job = blockIdx.x; job < p.rows * runs; job += gridDim.x) {
    const int row = job / runs, first = job % runs * kCombineColumns + threadIdx.x;
    float2 operands[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (const int column = first + i * kRowThreads; column < p.width) operands[i] = load_operands(p, row, column);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int column = first + i * kRowThreads;
      if (column >= (p.width + 3) / 4 * 4) break;
      p.output[int64_t{row} * p.stride + column] = column < p.width ? combined(p, operands[i].x, operands[i].y) : 0.F;
    }
  }
}

// The grid is [output][run of columns].
extern "C" __global__ void __launch_bounds__(kRowThreads) select_rows(const __grid_constant__ SelectParams p) {
  start_next_kernel();
  wait_for_inputs();
  const int column = blockIdx.y * kRowThreads + threadIdx.x;
  if (column >= p.width) return;
  p.output[int64_t{blockIdx.x} * p.stride + column] =
      __ldcg(p.input + int64_t{p.outputs[blockIdx.x].row} * p.stride + column);
}

// Adds a split matmul's sums in order, and finishes them. The grid is [run of pairs][token].
extern "C" __global__ void __launch_bounds__(kRowThreads) sum_splits(const __grid_constant__ SumSplitsParams p) {
  start_next_kernel();
  const Projections& projections = p.matmul.projections;
  const int index = blockIdx.x * kRowThreads + threadIdx.x, token = blockIdx.y, pairs = p.row_blocks * p.block_pairs;
  const Part& part = part_of_block(projections, index / p.block_pairs);
  const int pair = index - part.first_block * p.block_pairs;
  if (pair >= part.matrix.row_tiles * (kTileRows / 2)) return;
  const RowPair row_pair = load_row_pair(part, pair);
  wait_for_inputs();
  const float2* from = reinterpret_cast<const float2*>(p.matmul.split_sums) + int64_t{token} * pairs + index;
  float2 terms[kMatmulMaxSplits] = {};
#pragma unroll
  for (int split = 0; split < kMatmulMaxSplits; ++split) {
    if (split < p.splits) terms[split] = __ldcg(from + int64_t{split} * p.matmul.tokens * pairs);
  }
  float split_unscale[kMatmulMaxSplits];
#pragma unroll
  for (int split = 0; split < kMatmulMaxSplits; ++split) {
    const bool scaled = p.split_unscale != nullptr && split < p.splits;
    split_unscale[split] = scaled ? __ldcg(p.split_unscale + token * kMatmulMaxSplits + split) : 1.F;
  }
  const float2 residual = load_residual(projections, part, token, pair);
  const float unscale = load_unscale(p.matmul.staged, token);
  float2 sums = {};
#pragma unroll
  for (int split = 0; split < kMatmulMaxSplits; ++split) {
    sums = {fmaf(terms[split].x, split_unscale[split], sums.x), fmaf(terms[split].y, split_unscale[split], sums.y)};
  }
  store_outputs(projections, output_row(part, token), pair, {sums.x * unscale, sums.y * unscale}, row_pair, residual);
}

// Each thread reads 64 bytes of zeros, to measure the card's bandwidth.
extern "C" __global__ void __launch_bounds__(kRowThreads) read_memory(const __grid_constant__ ReadParams p) {
  const uint4* from = reinterpret_cast<const uint4*>(p.data) + int64_t{blockIdx.x} * 4 * kRowThreads + threadIdx.x;
  uint32_t seen = 0;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const uint4 unit = __ldcs(from + i * kRowThreads);
    seen |= unit.x | unit.y | unit.z | unit.w;
  }
  if (seen != 0) *p.sink = seen;
}

}  // namespace ridge::backends::cuda
