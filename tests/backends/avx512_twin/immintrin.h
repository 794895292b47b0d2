#pragma once

#include <cstdint>

#include "base/half.h"

// Stands in for the compiler's header, with the few AVX-512 intrinsics that backends/cpu/isa/avx512.h uses written as
// the loops that Intel's Intrinsics Guide gives. The AVX-512 kernels can then run on any processor.

using __m512 = float __attribute__((vector_size(64)));
using __m512i = int32_t __attribute__((vector_size(64)));
using __m256i = uint16_t __attribute__((vector_size(32)));
using __m128i = int8_t __attribute__((vector_size(16)));
using __mmask16 = uint16_t;

inline constexpr int _MM_FROUND_TO_NEAREST_INT = 0;

template <class Result, class Lane>
Result masked_lanes(__mmask16 mask, const Lane& lane_of) {
  Result result{};
  for (int lane = 0; lane < 16; ++lane) {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers
    if ((mask >> lane & 1) != 0) result[lane] = lane_of(lane);
  }
  return result;
}

// Unfused, which differs from the instruction by one rounding.
inline __m512 _mm512_fmadd_ps(__m512 a, __m512 b, __m512 c) { return a * b + c; }

[[gnu::noinline]] inline __m512 _mm512_maskz_cvtph_ps(__mmask16 mask, __m256i a) {
  return masked_lanes<__m512>(mask, [&](int lane) { return ridge::f16_to_f32(a[lane]); });
}

[[gnu::noinline]] inline __m256i _mm512_maskz_cvtps_ph(__mmask16 mask, __m512 a, int /*rounding*/) {
  return masked_lanes<__m256i>(mask, [&](int lane) { return ridge::f32_to_f16(a[lane]); });
}

[[gnu::noinline]] inline __m512i _mm512_maskz_cvtepu16_epi32(__mmask16 mask, __m256i a) {
  return masked_lanes<__m512i>(mask, [&](int lane) { return a[lane]; });
}

[[gnu::noinline]] inline __m512i _mm512_maskz_cvtepi8_epi32(__mmask16 mask, __m128i a) {
  return masked_lanes<__m512i>(mask, [&](int lane) { return a[lane]; });
}

[[gnu::noinline]] inline __m128i _mm512_maskz_cvtepi32_epi8(__mmask16 mask, __m512i a) {
  return masked_lanes<__m128i>(mask, [&](int lane) { return static_cast<int8_t>(a[lane]); });
}

[[gnu::noinline]] inline __m512i _mm512_maskz_broadcast_i32x4(__mmask16 mask, __m128i a) {
  using Four = int32_t __attribute__((vector_size(16)));
  return masked_lanes<__m512i>(mask, [&](int lane) { return __builtin_bit_cast(Four, a)[lane % 4]; });
}

[[gnu::noinline]] inline __m512i _mm512_shuffle_epi8(__m512i table, __m512i indices) {
  using Bytes = uint8_t __attribute__((vector_size(64)));
  const auto from = __builtin_bit_cast(Bytes, table);
  auto bytes = __builtin_bit_cast(Bytes, indices);
  for (int i = 0; i < 64; ++i) bytes[i] = bytes[i] >= 128 ? 0 : from[i / 16 * 16 + bytes[i] % 16];
  return __builtin_bit_cast(__m512i, bytes);
}

[[gnu::noinline]] inline __m512i _mm512_mask_i32gather_epi32(__m512i kept, __mmask16 mask, __m512i indices,
                                                             const void* base, int scale) {
  return masked_lanes<__m512i>(UINT16_MAX, [&](int lane) {
    int32_t value = kept[lane];
    if ((mask >> lane & 1) != 0) __builtin_memcpy(&value, static_cast<const char*>(base) + indices[lane] * scale, 4);
    return value;
  });
}

[[gnu::noinline]] inline __m512i _mm512_dpbusd_epi32(__m512i sum, __m512i unsigned_bytes, __m512i signed_bytes) {
  for (int lane = 0; lane < 16; ++lane) {
    const int32_t a = unsigned_bytes[lane];
    const int32_t b = signed_bytes[lane];
    const auto product = [&](int bit) { return static_cast<uint8_t>(a >> bit) * static_cast<int8_t>(b >> bit); };
    sum[lane] += product(0) + product(8) + product(16) + product(24);
  }
  return sum;
}
