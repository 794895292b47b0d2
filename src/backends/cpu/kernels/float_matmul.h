#pragma once

#include "backends/cpu/kernels/simd.h"

// Float weights times float activations, summed in column order in f32. Attention uses the same tile.
namespace ridge::backends::cpu::RIDGE_ISA {

struct F32 {
  using Element = float;
  RIDGE_INLINE static Floats read(const Element* source) { return load<Floats>(source); }
};

struct F16 {
  using Element = uint16_t;
  RIDGE_INLINE static Floats read(const Element* source) { return load_f16(source); }
};

struct BF16 {
  using Element = uint16_t;
  RIDGE_INLINE static Floats read(const Element* source) { return as<Floats>(load_u16(source) << 16); }
};

// `count` columns of kPanelRows values each.
template <class Type>
struct Strip {
  const typename Type::Element* first;
  int64_t stride;
  int count;
  const typename Type::Element* ahead;  // as many values as are read here are requested from there on
};

// sums[token][row] += x[token] . strip[row], where tokens lie kStride apart in x and `sums_stride` apart in sums.
template <int kTokens, int kStride, class Type>
[[gnu::noinline]] void multiply_strip(const Strip<Type>& strip, const float* x, float* sums, int64_t sums_stride) {
  Floats tile[kTokens][kPanelVectors];
  RIDGE_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    tile[token][0] = load<Floats>(sums + token * sums_stride);
    tile[token][1] = load<Floats>(sums + token * sums_stride + kLanes);
  }
  const auto* weights = strip.first;
  const auto* ahead = strip.ahead;
  for (const float* end = x + strip.count; x != end; ++x, weights += strip.stride, ahead += kPanelRows) {
    prefetch<kPanelRows * sizeof(*ahead)>(ahead);
    const Floats low = Type::read(weights);
    const Floats high = Type::read(weights + kLanes);
    RIDGE_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Floats factor = splat(x[token * kStride]);
      tile[token][0] = multiply_add(low, factor, tile[token][0]);
      tile[token][1] = multiply_add(high, factor, tile[token][1]);
    }
  }
  RIDGE_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    store(sums + token * sums_stride, tile[token][0]);
    store(sums + token * sums_stride + kLanes, tile[token][1]);
  }
}

// From this many tokens on, widening a strip once costs less than widening it in every tile.
inline constexpr int kWidenedTokens = 4 * kFloatTileTokens;

template <class Type>
Strip<F32> widen(const Strip<Type>& strip, float* out) {
  const auto* weights = strip.first;
  for (int column = 0, count = strip.count; column < count; ++column, weights += strip.stride) {
    store(out + column * kPanelRows, Type::read(weights));
    store(out + column * kPanelRows + kLanes, Type::read(weights + kLanes));
  }
  return {out, kPanelRows, strip.count, reinterpret_cast<const float*>(strip.ahead)};
}

template <class Type, int kPanels>
void multiply_floats_once(const PanelProduct& product) {
  using Element = typename Type::Element;
  constexpr int kLead = (kPanels == 1 ? kPrefetchBytes : kStreamLeadBytes) / sizeof(Element);
  const auto* weights = reinterpret_cast<const Element*>(product.panel);
  const int64_t stride = product.panel_stride / int64_t{sizeof(Element)};
  Floats sums[kPanels * kPanelVectors];
  RIDGE_UNROLL
  for (int i = 0; i < kPanels * kPanelVectors; ++i) sums[i] = load<Floats>(product.sums + i * kLanes);
  const std::byte* chunk = product.activations;
  for (int64_t left = product.columns; left > 0; left -= kChunkColumns, chunk += product.chunk_stride) {
    const auto* x = reinterpret_cast<const float*>(chunk);
    for (const float* end = x + smaller<int64_t>(left, kChunkColumns); x != end; ++x, weights += kPanelRows) {
      RIDGE_UNROLL
      for (int i = 0; i < kPanels * kPanelVectors; ++i) {
        const Element* own = weights + i / kPanelVectors * stride + i % kPanelVectors * kLanes;
        if (i % kPanelVectors == 0) prefetch<kPanelRows * sizeof(Element), kWeightLocality>(own + kLead);
        sums[i] = multiply_add(Type::read(own), splat(*x), sums[i]);
      }
    }
  }
  RIDGE_UNROLL
  for (int i = 0; i < kPanels * kPanelVectors; ++i) store(product.sums + i * kLanes, sums[i]);
}

// Only the first tile requests what is ahead.
template <class Type>
void multiply_chunk(Strip<Type> strip, const float* x, int tokens, float* sums) {
  for_each_tile<kFloatTileTokens>(tokens, [&]<int kTokens>(int first) {
    multiply_strip<kTokens, kChunkColumns>(strip, x + first * kChunkColumns, sums + first * kPanelRows, kPanelRows);
    strip.ahead = strip.first;
  });
}

template <class Type>
void multiply_float_panel(const PanelProduct& product, int panel) {
  using Element = typename Type::Element;
  alignas(kCacheLine) float widened[kChunkColumns * kPanelRows];
  const auto* weights = reinterpret_cast<const Element*>(product.panel + panel * product.panel_stride);
  float* sums = product.sums + panel * product.tokens * kPanelRows;
  const std::byte* chunk = product.activations;
  for (int64_t left = product.columns; left > 0; left -= kChunkColumns, chunk += product.chunk_stride) {
    const auto count = static_cast<int>(smaller<int64_t>(left, kChunkColumns));
    const Strip<Type> strip{weights, kPanelRows, count, weights + kChunkColumns * kPanelRows};
    const auto* x = reinterpret_cast<const float*>(chunk);
    if (product.tokens >= kWidenedTokens) {
      multiply_chunk(widen(strip, widened), x, product.tokens, sums);
    } else {
      multiply_chunk(strip, x, product.tokens, sums);
    }
    weights += count * kPanelRows;
  }
}

template <class Type>
void multiply_floats(const PanelProduct& product) {
  if (product.tokens == 1) {
    return for_each_tile<kMaxStreams>(
        product.panels, [&]<int kPanels>(int /*first*/) { multiply_floats_once<Type, kPanels>(product); });
  }
  for (int panel = 0; panel < product.panels; ++panel) multiply_float_panel<Type>(product, panel);
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
