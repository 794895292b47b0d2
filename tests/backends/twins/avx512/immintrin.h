#pragma once

// Stands in for the compiler's header, so that the AVX-512 kernels and their extensions run on any processor. The
// intrinsics are SIMDe's. Those that it has only for 256 bits are applied to each half.
#define SIMDE_NO_NATIVE
#include <simde/x86/avx2.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/cvt.h>
#include <simde/x86/avx512/dpbf16.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/shuffle.h>
#include <simde/x86/f16c.h>

#include "backends/twins/tiles.h"

using __m512 = float __attribute__((vector_size(64)));
using __m512bh = simde__m512bh;
using __m512i = simde__m512i;
using __m256i = simde__m256i;
using __m128i = simde__m128i;
using __mmask16 = simde__mmask16;

inline constexpr int _MM_FROUND_TO_NEAREST_INT = SIMDE_MM_FROUND_TO_NEAREST_INT;

// Out of line, or each use would cost seconds to compile.
#define RIDGE_TWIN [[gnu::noinline, maybe_unused]] static

// `half` takes a Part of the input. The kernels pass no mask but the full one.
template <class Result, class Part, class Whole, class Half>
Result by_halves(__mmask16 mask, Whole whole, const Half& half) {
  if (mask != UINT16_MAX) __builtin_trap();
  struct {
    decltype(half(Part{})) of[2];
  } results;
  for (size_t i = 0; i < 2; ++i) {
    Part part{};
    __builtin_memcpy(&part, reinterpret_cast<const char*>(&whole) + i * sizeof whole / 2, sizeof whole / 2);
    results.of[i] = half(part);
  }
  return __builtin_bit_cast(Result, results);
}

// Unfused, as SIMDe's is, which differs from the instruction by one rounding.
inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) { return a * b + c; }

RIDGE_TWIN __m512 _mm512_maskz_cvtph_ps(__mmask16 mask, __m256i a) {
  return by_halves<__m512, __m128i>(mask, a, [](__m128i half) { return simde_mm256_cvtph_ps(half); });
}

RIDGE_TWIN __m256i _mm512_maskz_cvtps_ph(__mmask16 mask, __m512 a, int rounding) {
  return by_halves<__m256i, simde__m256>(mask, a,
                                         [=](simde__m256 half) { return simde_mm256_cvtps_ph(half, rounding); });
}

RIDGE_TWIN __m512i _mm512_maskz_cvtepu16_epi32(__mmask16 mask, __m256i a) {
  return by_halves<__m512i, __m128i>(mask, a, [](__m128i half) { return simde_mm256_cvtepu16_epi32(half); });
}

RIDGE_TWIN __m512i _mm512_maskz_cvtepi8_epi32(__mmask16 mask, __m128i a) {
  return by_halves<__m512i, __m128i>(mask, a, [](__m128i half) { return simde_mm256_cvtepi8_epi32(half); });
}

// SIMDe has only the forms that saturate.
RIDGE_TWIN __m128i _mm512_maskz_cvtepi32_epi8(__mmask16 mask, __m512i a) {
  using Words = int32_t __attribute__((vector_size(32)));
  using Bytes = int8_t __attribute__((vector_size(8)));
  return by_halves<__m128i, Words>(mask, a, [](Words half) { return __builtin_convertvector(half, Bytes); });
}

RIDGE_TWIN __m512i _mm512_mask_i32gather_epi32(__m512i /*kept*/, __mmask16 mask, __m512i indices, const void* base,
                                               int scale) {
  if (scale != 4) __builtin_trap();
  return by_halves<__m512i, __m256i>(mask, indices, [=](__m256i half) {
    return simde_mm256_i32gather_epi32(static_cast<const int32_t*>(base), half, 4);
  });
}

RIDGE_TWIN __m512i _mm512_maskz_broadcast_i32x4(__mmask16 mask, __m128i a) {
  return simde_mm512_maskz_broadcast_i32x4(mask, a);
}

RIDGE_TWIN __m512i _mm512_shuffle_epi8(__m512i table, __m512i indices) {
  return simde_mm512_shuffle_epi8(table, indices);
}
RIDGE_TWIN __m512i _mm512_dpbusd_epi32(__m512i sum, __m512i a, __m512i b) {
  return simde_mm512_dpbusd_epi32(sum, a, b);
}

RIDGE_TWIN __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a, __m512bh b) {
  return __builtin_bit_cast(__m512, simde_mm512_dpbf16_ps(__builtin_bit_cast(simde__m512, sum), a, b));
}
