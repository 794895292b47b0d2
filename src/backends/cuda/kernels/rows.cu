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

// The grid is [row][group of columns].
extern "C" __global__ void __launch_bounds__(1024) rms_norm(const __grid_constant__ NormParams p) {
  start_next_kernel();
  wait_for_inputs();
  const int64_t first = int64_t{blockIdx.x} * p.input.stride + blockIdx.y * p.group;
  const float* x = p.input.values + first;
  float squares = 0;
#pragma unroll 4
  for (int i = threadIdx.x; i < p.group; i += blockDim.x) squares += x[i] * x[i];
  const float factor = rsqrtf(block_sum(squares) / p.group + p.input.epsilon);
#pragma unroll 4
  for (int i = threadIdx.x; i < p.group; i += blockDim.x) p.output[first + i] = x[i] * factor * __ldg(p.input.gain + i);
  const int padding = p.input.columns + threadIdx.x;
  if (blockIdx.y == 0 && padding < (p.input.columns + 3) / 4 * 4) p.output[first + padding] = 0;
}

// The grid is [row][run of columns].
extern "C" __global__ void __launch_bounds__(kRowThreads) combine(const __grid_constant__ CombineParams p) {
  start_next_kernel();
  wait_for_inputs();
  const int column = blockIdx.y * kRowThreads + threadIdx.x;
  if (column >= p.width) return;
  const int64_t index = int64_t{blockIdx.x} * p.stride + column;
  const float a = __ldcg(p.a + index), b = __ldcg(p.b + index);
  p.output[index] = p.gate == GateKind::kNone ? a + b : any_gate_product(p.gate, a, b);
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
