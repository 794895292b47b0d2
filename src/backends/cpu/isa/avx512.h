#pragma once

#include <immintrin.h>

#include "backends/cpu/isa/vectors.h"

// AVX-512 F, BW, DQ and VL with VNNI. portable.h documents what an instruction set defines.
// The conversions are the masked forms, since the plain ones trip GCC 12's warning of uninitialised values.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr const char* kName = "AVX-512 VNNI";
inline constexpr int kInt8TileTokens = 8;
inline constexpr int kFloatTileTokens = 8;
inline constexpr bool kUnrollsGroups = true;
inline constexpr __mmask16 kAllLanes = 0xffff;

RIDGE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return _mm512_fmadd_ps(a, b, c); }
RIDGE_INLINE Words broadcast_word(const void* source) { return Words{} + load<uint32_t>(source); }
RIDGE_INLINE Floats load_f16(const void* source) { return _mm512_maskz_cvtph_ps(kAllLanes, load<__m256i>(source)); }

RIDGE_INLINE Words load_u16(const void* source) {
  return as<Words>(_mm512_maskz_cvtepu16_epi32(kAllLanes, load<__m256i>(source)));
}

RIDGE_INLINE Ints load_i8(const void* source) {
  return as<Ints>(_mm512_maskz_cvtepi8_epi32(kAllLanes, load<__m128i>(source)));
}

RIDGE_INLINE void store_f16(void* target, Floats x) {
  store(target, _mm512_maskz_cvtps_ph(kAllLanes, x, _MM_FROUND_TO_NEAREST_INT));
}

RIDGE_INLINE void store_i8(void* target, Ints x) {
  store(target, _mm512_maskz_cvtepi32_epi8(kAllLanes, as<__m512i>(x)));
}

RIDGE_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  const __m512i repeated = _mm512_maskz_broadcast_i32x4(kAllLanes, load<__m128i>(table));
  return as<Words>(_mm512_shuffle_epi8(repeated, as<__m512i>(indices)));
}

RIDGE_INLINE Words gather(const uint32_t* table, Words indices) {
  return as<Words>(_mm512_mask_i32gather_epi32(__m512i{}, kAllLanes, as<__m512i>(indices), table, 4));
}

class Dot {
 public:
  static constexpr int kCentre = 0;

  RIDGE_INLINE void add(int /*step*/, Words codes, Words activations) {
    sum_ = _mm512_dpbusd_epi32(sum_, as<__m512i>(codes), as<__m512i>(activations));
  }

  RIDGE_INLINE Ints total() const { return as<Ints>(sum_); }

 private:
  __m512i sum_{};
};

template <int kLargestCode>
using DotFor = Dot;

}  // namespace ridge::backends::cpu::RIDGE_ISA
