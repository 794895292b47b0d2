#pragma once

#include "backends/cpu/kernels/simd.h"

// What the kernels share that multiply BF16 weights by BF16 activations. A field of their panels is a pair of columns.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr int kPairBytes = sizeof(Words) * kPanelVectors;  // of a panel
inline constexpr int kBf16TokenBytes = kChunkColumns * sizeof(uint16_t);

// To the nearest, and between two to the even. A NaN stays one.
inline void round_to_bf16(const float* x, int64_t count, uint16_t* out) {
  using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));
  for (int64_t at = 0; at < count; at += kLanes) {
    const auto bits = load<Words>(x + at);
    const Words rounded = (bits & INT32_MAX) > 0x7f800000U ? bits | 0x00400000U : bits + 0x7fffU + (bits >> 16 & 1U);
    store(out + at, __builtin_convertvector(rounded >> 16, Halves));
  }
}

// Calls visit(the chunk's weights, its pairs of columns, its activations, its panel's sums).
template <class Visit>
RIDGE_INLINE void for_each_bf16_chunk(const PanelProduct& product, const Visit& visit) {
  const std::byte* weights = product.panel;
  const std::byte* x = product.activations;
  for (int64_t left = product.columns; left > 0; left -= kChunkColumns, x += product.chunk_stride) {
    const auto pairs = static_cast<int>(smaller<int64_t>(left, kChunkColumns) / 2);
    for (int panel = 0; panel < product.panels; ++panel) {
      visit(weights + panel * product.panel_stride, pairs, x, product.sums + panel * product.tokens * kPanelRows);
    }
    weights += pairs * kPairBytes;
  }
}

// Requests a product's weights a chunk ahead of their use. That much of several panels is too much for the first-level
// cache, so it goes to the second.
class LaterPairs {
 public:
  RIDGE_INLINE explicit LaterPairs(const PanelProduct& product) : streams_(product, kChunkColumns / 2 * kPairBytes) {}

  RIDGE_INLINE void request_one() { streams_.request<kPairBytes, 2>(); }

 private:
  Streams streams_;
};

// As Kernels::spin_bf16.
template <void (*kMultiply)(const PanelProduct&)>
double spin_bf16() {
  constexpr int kRounds = 1 << 10;
  constexpr int kTokens = 16;
  alignas(kCacheLine) const std::byte weights[kChunkColumns / 2 * kPairBytes] = {};
  alignas(kCacheLine) const std::byte x[kTokens * kBf16TokenBytes] = {};
  alignas(kCacheLine) float sums[kTokens * kPanelRows] = {};
  for (int round = 0; round < kRounds; ++round) {
    escape(weights);
    escape(x);
    kMultiply(
        {.panel = weights, .panels = 1, .columns = kChunkColumns, .activations = x, .tokens = kTokens, .sums = sums});
    escape(sums);
  }
  return 2.0 * kRounds * kChunkColumns * kTokens * kPanelRows;
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
