#pragma once

#include "backends/cpu/isa/avx2_rows.h"

// AVX2 with AVX-VNNI. portable.h documents what an instruction set defines.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr const char* kName = "AVX-VNNI";
inline constexpr int kInt8TileTokens = 6;

class Dot {
 public:
  static constexpr int kCentre = 0;

  RIDGE_INLINE void add(int /*step*/, Words codes, Words activations) {
    sum_ = _mm256_dpbusd_avx_epi32(sum_, as<__m256i>(codes), as<__m256i>(activations));
  }

  RIDGE_INLINE Ints total() const { return as<Ints>(sum_); }

 private:
  __m256i sum_{};
};

template <int kLargestCode>
using DotFor = Dot;

}  // namespace ridge::backends::cpu::RIDGE_ISA
