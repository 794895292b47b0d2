#pragma once

#include "backends/cpu/isa/avx2_rows.h"

// AVX2 with FMA and F16C. portable.h documents what an instruction set defines.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr const char* kName = "AVX2";
inline constexpr int kInt8TileTokens = 4;

// vpmaddubsw gives sums of two products in 16 bits. They are added there for as many steps as cannot overflow.
template <int kLargestCode>
class Dot {
 public:
  static constexpr int kCentre = 0;

  RIDGE_INLINE void add(int step, Words codes, Words activations) {
    const __m256i pairs = _mm256_maddubs_epi16(as<__m256i>(codes), as<__m256i>(activations));
    narrow_ = step % kRun == 0 ? pairs : _mm256_add_epi16(narrow_, pairs);
    asm("" : "+x"(narrow_));  // or GCC regroups the additions and spills every product
    if (step % kRun == kRun - 1) wide_ += as<Ints>(_mm256_madd_epi16(narrow_, _mm256_set1_epi16(1)));
  }

  RIDGE_INLINE Ints total() const { return wide_; }

 private:
  static constexpr int kRun = INT16_MAX / (2 * 127 * kLargestCode);
  static_assert(kRun == 1 || kRun == 2 || kRun == 4 || kRun == 8, "a group must be a whole number of runs");

  __m256i narrow_{};
  Ints wide_{};
};

// Eight-bit codes would saturate even one pair. Centred, their magnitudes cannot, and their signs move to the other
// side.
template <>
class Dot<255> {
 public:
  static constexpr int kCentre = 128;

  RIDGE_INLINE void add(int /*step*/, Words codes, Words activations) {
    const auto centred = as<__m256i>(codes);
    const __m256i pairs =
        _mm256_maddubs_epi16(_mm256_abs_epi8(centred), _mm256_sign_epi8(as<__m256i>(activations), centred));
    wide_ += as<Ints>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
    asm("" : "+x"(wide_));
  }

  RIDGE_INLINE Ints total() const { return wide_; }

 private:
  Ints wide_{};
};

// vpsignb takes a turn on the multipliers, and an exclusive or does not. It turns an activation a into -a - 1, so each
// negative code takes its magnitude off the sum, and the sum starts from the total of those.
template <int kGroup>
struct Tile<Dot<255>, kGroup> {
  RIDGE_INLINE void set(int vector, const Words (&codes)[kGroup / 4]) {
    __m256i lost{};
    RIDGE_UNROLL
    for (int step = 0; step < kGroup / 4; ++step) {
      const __m256i magnitude = _mm256_abs_epi8(as<__m256i>(codes[step]));
      const __m256i negative = _mm256_cmpgt_epi8(__m256i{}, as<__m256i>(codes[step]));
      magnitudes[step][vector] = magnitude;
      flips[step][vector] = negative;
      lost = _mm256_add_epi16(lost, _mm256_maddubs_epi16(magnitude, negative));
    }
    starts[vector] = as<Ints>(_mm256_madd_epi16(lost, _mm256_set1_epi16(-1)));
  }

  template <int kStride, int kTokens>
  RIDGE_INLINE void multiply(const int8_t* x, Ints (&dots)[kTokens][2]) const {
    RIDGE_UNROLL
    for (int step = 0; step < kGroup / 4; ++step) {
      RIDGE_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const auto four = as<__m256i>(broadcast_word(x + token * kStride + step * 4));
        RIDGE_UNROLL
        for (int vector = 0; vector < 2; ++vector) {
          const __m256i pairs = _mm256_maddubs_epi16(magnitudes[step][vector], four ^ flips[step][vector]);
          Ints sum = step == 0 ? starts[vector] : dots[token][vector];
          sum += as<Ints>(_mm256_madd_epi16(pairs, _mm256_set1_epi16(1)));
          asm("" : "+x"(sum));
          dots[token][vector] = sum;
        }
      }
    }
  }

  __m256i magnitudes[kGroup / 4][2];
  __m256i flips[kGroup / 4][2];
  Ints starts[2];
};

template <int kLargestCode>
using DotFor = Dot<kLargestCode>;

}  // namespace ridge::backends::cpu::RIDGE_ISA
