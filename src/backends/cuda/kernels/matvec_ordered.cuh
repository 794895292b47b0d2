#pragma once

#include "half_input.cuh"

// The arithmetic of matvec_ordered.cu.
namespace ridge::backends::cuda {

// Halves are first rounded under their slice's scale, which needs nothing from other warps. This power of two then
// brings them under their segment's.
RIDGE_INLINE half2 slice_to_segment(float slice_unscale, float segment_unscale) {
  constexpr uint32_t kOne = 127 << 23;
  const auto exponents = static_cast<int32_t>(__float_as_uint(slice_unscale) - __float_as_uint(segment_unscale));
  return __float2half2_rn(__uint_as_float(kOne + max(exponents, -(64 << 23))));
}

RIDGE_INLINE uint32_t rescale(uint32_t halves, half2 factor) {
  const half2 product = __hmul2(*reinterpret_cast<const half2*>(&halves), factor);
  return *reinterpret_cast<const uint32_t*>(&product);
}

template <int kMostTokens>
struct OrderedMethod : HalfInput<kMostTokens> {
  static constexpr bool kOrdered = true;
  Sums sums = {};
  float unscale = 0;  // of the segment, for token lane / 4

  RIDGE_INLINE OrderedMethod(const MatvecParams& p, int first_slice, int end) {
    for (int slice = first_slice + lane_index() % 4; slice < end; slice += 4) {
      unscale = fmaxf(unscale, slice_unscale(p, slice));
    }
    unscale = warp_max<4>(unscale);
  }

  RIDGE_INLINE static float slice_unscale(const MatvecParams& p, int slice) {
    return read<float>(shared_memory, p.factors_offset + 4 * (slice * kMatvecMaxTokens + lane_index() / 4));
  }

  template <Format kFormat>
  RIDGE_INLINE void add(const MatvecParams& p, const char* tile, int in_tile, int slice) {
    const half2 factor = slice_to_segment(slice_unscale(p, slice), unscale);
    Fragment weights[kSliceSteps];
    unpack<kFormat>(tile, in_tile, weights);
#pragma unroll
    for (int i = 0; i < kSliceSteps / 2; ++i) {
      const uint4 x = this->halves(p, slice, i);
      mma(sums, weights[2 * i], rescale(x.x, factor), rescale(x.y, factor));
      mma(sums, weights[2 * i + 1], rescale(x.z, factor), rescale(x.w, factor));
    }
  }

  RIDGE_INLINE void flush(const MatvecParams& p, float2* partials) {
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float factor = __shfl_sync(kAllLanes, unscale, (lane_index() % 4 * 2 + i) * 4);
      sums[i] *= factor;
      sums[i + 2] *= factor;
    }
    this->store_sums(p, sums, partials);
  }
};

}  // namespace ridge::backends::cuda
