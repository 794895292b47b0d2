// Two ways to the same bits, for generated tokens under --deterministic. A matrix's shape alone cuts its columns into
// segments. Each has one scale for a token and is summed in one chain of tensor-core steps, and the segments' sums are
// added in order.
// matvec_ordered_N: a warp takes whole segments. Memory bandwidth bounds it.
// stage_ordered: one block rounds one token as the matvec does, for a matmul_f16 whose splits are the segments.

#include "matvec_ordered.cuh"
#include "staging.cuh"

namespace ridge::backends::cuda {
namespace {

// A warp's next few slices of the block's token, times the norm's gain. Zeros past `end` and outside the input.
struct TokenSlices {
  static constexpr int kCount = 4;
  float4 x[kCount] = {};
  float squares[kCount] = {};  // before the gain

  RIDGE_INLINE TokenSlices(const Activations& input, int first, int end) {
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int column = (first + i) * kSliceColumns + 4 * lane_index();
      if (first + i >= end || column >= input.columns) continue;
      x[i] = __ldcg(reinterpret_cast<const float4*>(input.values + int64_t{blockIdx.x} * input.stride + column));
      squares[i] = squares_of(x[i]);
      if (input.gain != nullptr) x[i] = x[i] * __ldg(reinterpret_cast<const float4*>(input.gain + column));
    }
  }
};

}  // namespace

RIDGE_MATVEC(matvec_ordered_1, OrderedMethod<1>)
RIDGE_MATVEC(matvec_ordered_4, OrderedMethod<4>)
// Turing's copies pass through registers, which leaves too few for two of these blocks.
extern "C" __global__ void __launch_bounds__(kMatvecMaxWarps* kWarpLanes, RIDGE_AMPERE ? 2 : 1)
    matvec_ordered_8(const __grid_constant__ MatvecParams p) {
  matvec<OrderedMethod<kMatvecMaxTokens>>(p);
}

// With a norm it has as many warps as the matvec, so that the squares are summed in the same order.
extern "C" __global__ void __launch_bounds__(1024, 1) stage_ordered(const __grid_constant__ OrderedStageParams p) {
  __shared__ __align__(16) float warp_squares[kWarpLanes];
  __shared__ float unscales[kOrderedMaxSlices];
  start_next_kernel();
  const int token = blockIdx.x, warp = warp_index(), lane = lane_index();
  const int begin = warp * p.slices_per_warp, end = min(begin + p.slices_per_warp, p.staged.slices);
  wait_for_inputs();
  const TokenSlices kept(p.input, begin, end);
  const auto for_each_slice = [&](auto visit) {
#pragma unroll 1
    for (int first = begin; first < end; first += TokenSlices::kCount) {
      const TokenSlices slices = first == begin ? kept : TokenSlices(p.input, first, end);
#pragma unroll
      for (int i = 0; i < TokenSlices::kCount; ++i) {
        if (first + i < end) visit(first + i, slices.x[i], slices.squares[i]);
      }
    }
  };

  float squares = 0;
  for_each_slice([&](int slice, float4 x, float slice_squares) {
    const HalfRange range(warp_peak(peak_of(x)));
    if (lane == 0) unscales[slice] = range.unscale;
    squares += slice_squares;
  });
  squares = warp_sum(squares);
  if (lane == warp || (warp == 0 && lane >= warp_count())) warp_squares[lane] = lane == warp ? squares : 0.F;
  __syncthreads();

  int segment_end = 0;
  float unscale = 0;
  for_each_slice([&](int slice, float4 x, float) {
    if (slice >= segment_end) {
      const int segment = slice / p.segment_slices;
      segment_end = min((segment + 1) * p.segment_slices, p.staged.slices);
      unscale = 0;
      for (int i = segment * p.segment_slices + lane; i < segment_end; i += kWarpLanes) {
        unscale = fmaxf(unscale, unscales[i]);
      }
      unscale = warp_peak(unscale);
      if (p.segment_unscale != nullptr && lane == 0 && slice == segment * p.segment_slices) {
        p.segment_unscale[token * kMatmulMaxSplits + segment] = unscale;
      }
    }
    const HalfRange range(warp_peak(peak_of(x)));
    const half2 factor = slice_to_segment(range.unscale, unscale);
    x = x * range.scale;
    const int column = slice * kSliceColumns + 4 * lane;
    staged_pair(p.staged, token, column) = rescale(pack_halves(x.x, x.y), factor);
    staged_pair(p.staged, token, column + 2) = rescale(pack_halves(x.z, x.w), factor);
  });
  if (threadIdx.x != 0) return;
  const float norm = p.input.gain != nullptr ? norm_factor(warp_squares, p.inverse_columns, p.input.epsilon) : 1.F;
  p.staged.unscale[token] = p.segment_unscale != nullptr ? norm : norm * unscale;
}

}  // namespace ridge::backends::cuda
