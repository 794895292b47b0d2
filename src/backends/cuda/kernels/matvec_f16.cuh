#pragma once

#include "half_input.cuh"

// The arithmetic of matvec_f16.cu.
namespace ridge::backends::cuda {

template <int kMostTokens>
struct HalfMethod : HalfInput<kMostTokens> {
  static constexpr bool kOrdered = false;
  Sums totals = {};

  template <Format kFormat>
  RIDGE_INLINE void add(const MatvecParams& p, const char* tile, int in_tile, int slice) {
    const int lane = lane_index();
    Fragment weights[kSliceSteps];
    unpack<kFormat>(tile, in_tile, weights);
    Sums even = {}, odd = {};  // two chains, since each product waits for the one before
#pragma unroll
    for (int i = 0; i < kSliceSteps / 2; ++i) {
      const uint4 x = this->halves(p, slice, i);
      mma(even, weights[2 * i], x.x, x.y);
      mma(odd, weights[2 * i + 1], x.z, x.w);
    }
    const float2 unscale = read<float2>(shared_memory, p.factors_offset + 4 * kMatvecMaxTokens * slice + lane % 4 * 8);
#pragma unroll
    for (int i = 0; i < 4; ++i) totals[i] = fmaf(even[i] + odd[i], i % 2 ? unscale.y : unscale.x, totals[i]);
  }

  template <Format kFormat>
  RIDGE_INLINE void flush(const MatvecParams& p, float2* partials) {
    this->store_sums(p, totals, partials);
    *this = {};
  }
};

}  // namespace ridge::backends::cuda
