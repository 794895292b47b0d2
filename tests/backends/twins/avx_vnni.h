#pragma once

// Comes before the AVX-VNNI kernels, so that they run on AVX2, with SIMDe's version of their one further instruction.
#include <immintrin.h>
#include <simde/x86/avx512/dpbusd.h>

[[gnu::noinline]] static __m256i twin_of_dpbusd(__m256i sum, __m256i a, __m256i b) {
  return simde_mm256_dpbusd_epi32(sum, a, b);
}

#define _mm256_dpbusd_avx_epi32 twin_of_dpbusd
