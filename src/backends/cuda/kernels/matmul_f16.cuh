#pragma once

#include "matmul.cuh"

// The arithmetic of matmul_f16.cu.
namespace ridge::backends::cuda {

struct HalfProduct {
  static constexpr int kTokenBytes = kHalfTokenBytes;
  static constexpr bool kLoopPerFormat = RIDGE_HOPPER;  // where the products are a few instructions
  Fragment weights[kSliceSteps];

  template <Format kFormat>
  RIDGE_INLINE void load(const char* tile, int in_tile) {
    unpack<kFormat>(tile, in_tile, weights);
  }

  template <int kGroups>
  RIDGE_INLINE void multiply(Sums (&sums)[kGroups], const char* staged) {
    warpgroup_multiply<RowsAre::kColumns, 8 * kTokenBytes>(sums, weights, staged);
  }
};

}  // namespace ridge::backends::cuda
