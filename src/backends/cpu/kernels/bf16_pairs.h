#pragma once

#include "backends/cpu/kernels/simd.h"

// What the kernels share that multiply BF16 weights by BF16 activations. A field of their panels is a pair of columns.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr int kPairBytes = sizeof(Words) * kPanelVectors;  // of a panel
inline constexpr int kGroupPairs = Int8Group::kValues / 2;
inline constexpr int kPartBytes =
    kGroupPairs * sizeof(uint32_t);  // of a group's rounded activations, or its remainders
inline constexpr int kBf16TokenBytes = kChunkGroups * 2 * kPartBytes;

// To the nearest, and between two to the even. A NaN stays one. Gives what was stored.
RIDGE_INLINE Floats store_bf16(uint16_t* out, Floats x) {
  using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));
  const auto bits = as<Words>(x);
  const Words rounded = (bits & INT32_MAX) > 0x7f800000U ? bits | 0x00400000U : bits + 0x7fffU + (bits >> 16 & 1U);
  store(out, __builtin_convertvector(rounded >> 16, Halves));
  return as<Floats>(rounded & 0xffff0000U);
}

inline void round_to_bf16(const float* x, int64_t count, uint16_t* out) {
  for (int64_t at = 0; at < count; at += kLanes) {
    uint16_t* own = out + 2 * at - at % Int8Group::kValues;
    const auto values = load<Floats>(x + at);
    store_bf16(own + Int8Group::kValues, values - store_bf16(own, values));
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
