#pragma once

#include <immintrin.h>

#include "backends/cpu/isa/vectors.h"

// AVX2 with FMA and F16C. portable.h documents what an instruction set defines.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr const char* kName = "AVX2";
inline constexpr int kInt8TileTokens = 4;
inline constexpr int kFloatTileTokens = 6;

RIDGE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm256_fmadd_ps(a, b, c); }
RIDGE_INLINE Floats load_f16(const void* source) { return _mm256_cvtph_ps(load<__m128i>(source)); }
RIDGE_INLINE Words load_u16(const void* source) { return as<Words>(_mm256_cvtepu16_epi32(load<__m128i>(source))); }
RIDGE_INLINE Ints load_i8(const void* source) { return as<Ints>(_mm256_cvtepi8_epi32(_mm_loadu_si64(source))); }
RIDGE_INLINE void store_f16(void* target, Floats x) { store(target, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)); }

// The float form needs only the load unit on Zen.
RIDGE_INLINE Words broadcast_word(const void* source) {
  return as<Words>(_mm256_broadcast_ss(static_cast<const float*>(source)));
}

RIDGE_INLINE void store_i8(void* target, Ints x) {
  const auto whole = as<__m256i>(x);
  const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(whole), _mm256_extracti128_si256(whole, 1));
  store(target, _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts)));
}

RIDGE_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  return as<Words>(_mm256_shuffle_epi8(_mm256_broadcastsi128_si256(load<__m128i>(table)), as<__m256i>(indices)));
}

RIDGE_INLINE Words gather(const uint32_t* table, Words indices) {
  return as<Words>(_mm256_i32gather_epi32(reinterpret_cast<const int*>(table), as<__m256i>(indices), 4));
}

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

template <int kLargestCode>
using DotFor = Dot<kLargestCode>;

}  // namespace ridge::backends::cpu::RIDGE_ISA
