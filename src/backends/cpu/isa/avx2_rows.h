#pragma once

#include <immintrin.h>

#include "backends/cpu/isa/vectors.h"

// What AVX2 and AVX-VNNI share: all but the integer products. It needs FMA and F16C too.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr bool kUnrollsGroups = true;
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

}  // namespace ridge::backends::cpu::RIDGE_ISA
