#pragma once

#include "backends/cpu/kernels/cache_strips.h"

// Flash attention, one page at a time: the scores, a running softmax, then the weighted values. Each strip of the
// page stays in the nearest cache while every query of the tile passes over it. A position that a query may not see
// gets a weight of exactly 0, so a query's result does not depend on the others in its tile.
namespace ridge::backends::cpu::RIDGE_ISA {

// Finite, so that a query that has seen nothing yet subtracts no infinity from another.
inline constexpr float kNoScore = -3e38F;

RIDGE_INLINE int padded(int value_dim) { return (value_dim + kPanelRows - 1) / kPanelRows * kPanelRows; }
inline int64_t softmax_bytes(int value_dim) { return sizeof(Softmax) + (padded(value_dim) + 15) / 16 * kCacheLine; }
RIDGE_INLINE float* weighted_values(Softmax& softmax) { return reinterpret_cast<float*>(&softmax + 1); }

RIDGE_INLINE Softmax& softmax_at(std::byte* softmaxes, int query, int value_dim) {
  return *reinterpret_cast<Softmax*>(softmaxes + query * softmax_bytes(value_dim));
}

// Makes `largest` the score that the sums are relative to, if it is the larger.
RIDGE_INLINE void raise_largest(Softmax& softmax, float largest, int value_dim) {
  if (!(largest > softmax.largest)) return;
  const Floats factor = exponential(splat(softmax.largest - largest));
  softmax.largest = largest;
  softmax.total *= factor[0];
  float* values = weighted_values(softmax);
  for (int at = 0; at < padded(value_dim); at += kLanes) store(values + at, load<Floats>(values + at) * factor);
}

// Turns a page's scores into weights. The query sees the slots from `first` to `last`; the others may hold NaN.
inline void weigh_scores(float* scores, int first, int last, Softmax& softmax, int value_dim) {
  if (first > 0 || last < kPageTokens - 1) {
    for (int at = 0; at < kPageTokens; at += kLanes) {
      const Ints slots = lane_numbers() + at;
      store(scores + at, ((slots >= first) & (slots <= last)) ? load<Floats>(scores + at) : splat(-__builtin_inff()));
    }
  }
  Floats largest = splat(kNoScore);
  for (int at = 0; at < kPageTokens; at += kLanes) largest = larger(largest, load<Floats>(scores + at));
  raise_largest(softmax, largest_lane(largest), value_dim);
  largest = splat(softmax.largest);
  Floats total{};
  for (int at = 0; at < kPageTokens; at += kLanes) {
    const Floats weights = exponential(load<Floats>(scores + at) - largest);
    store(scores + at, weights);
    total += weights;
  }
  softmax.total += sum_of_lanes(total);
}

// A tile's queries and one page.
struct PageWork {
  const AttentionTile& tile;
  int position;   // of the page's first slot
  float* scores;  // [query][kPageTokens]
  std::byte* softmaxes;

  RIDGE_INLINE int queries() const { return tile.rows * tile.heads; }
  RIDGE_INLINE int own_slot(int query) const { return tile.position + query / tile.heads - position; }
  // Later slots may hold NaN, which not even a weight of 0 would remove.
  RIDGE_INLINE int slots_seen(int query) const {
    return smaller(larger(own_slot(query), tile.horizon - position) + 1, kPageTokens);
  }
};

template <class Type>
void add_scores(const PageWork& work, Strip<Type> keys, int slot) {
  for_each_tile<kFloatTileTokens>(work.queries(), [&]<int kQueries>(int query) {
    if (slot >= work.slots_seen(query + kQueries - 1)) return;
    multiply_strip<kQueries, kMaxHeadDim>(keys, work.tile.queries + query * kMaxHeadDim,
                                          work.scores + query * kPageTokens + slot, kPageTokens);
    keys.ahead = keys.first;
  });
}

template <class Type>
void add_values(const PageWork& work, Strip<Type> values, int column) {
  const int dim = work.tile.layout->value_dim;
  for_each_tile<kFloatTileTokens>(work.queries(), [&]<int kQueries>(int query) {
    values.count = work.slots_seen(query + kQueries - 1);
    if (values.count <= 0) return;
    multiply_strip<kQueries, kPageTokens>(values, work.scores + query * kPageTokens,
                                          weighted_values(softmax_at(work.softmaxes, query, dim)) + column,
                                          softmax_bytes(dim) / sizeof(float));
    values.ahead = values.first;
  });
}

inline void attend_page(const PageWork& work, const PageOfHead& page) {
  const HeadLayout& layout = page.layout;
  alignas(kCacheLine) float widened[kMaxHeadDim * kPanelRows];
  __builtin_memset(work.scores, 0, work.queries() * sizeof(float) * kPageTokens);
  for (int slot = 0; slot < work.slots_seen(work.queries() - 1); slot += kPanelRows) {
    if (layout.int8) {
      add_scores(work, widen_keys(page, slot, widened), slot);
    } else if (work.queries() >= kWidenedTokens) {
      add_scores(work, widen(half_keys(page, slot), widened), slot);
    } else {
      add_scores(work, half_keys(page, slot), slot);
    }
  }
  for (int query = 0; query < work.queries(); ++query) {
    const int first = work.tile.window > 0 ? work.own_slot(query) - work.tile.window + 1 : 0;
    weigh_scores(work.scores + query * kPageTokens, first, work.slots_seen(query) - 1,
                 softmax_at(work.softmaxes, query, layout.value_dim), layout.value_dim);
  }
  for (int column = 0; column < layout.value_dim; column += kPanelRows) {
    if (layout.latent || layout.int8) {
      add_values(work, (layout.latent ? turn_keys : widen_values)(page, column, widened), column);
    } else if (work.queries() >= kWidenedTokens) {
      add_values(work, widen(half_values(page, column), widened), column);
    } else {
      add_values(work, half_values(page, column), column);
    }
  }
}

inline void attend(const AttentionTile& tile, int first, int end, std::byte* softmaxes) {
  const int queries = tile.rows * tile.heads;
  const int dim = tile.layout->value_dim;
  __builtin_memset(softmaxes, 0, queries * softmax_bytes(dim));
  for (int query = 0; query < queries; ++query) softmax_at(softmaxes, query, dim).largest = kNoScore;
  const int last_page = larger(tile.position + tile.rows - 1, tile.horizon) / kPageTokens;
  const auto head_in = [&](int index) { return tile.head + tile.pages[smaller(index, last_page)] * tile.page_bytes; };
  alignas(kCacheLine) float scores[kMaxTileQueries * kPageTokens];
  for (int index = first; index < end; ++index) {
    attend_page({tile, index * kPageTokens, scores, softmaxes}, {*tile.layout, head_in(index), head_in(index + 1)});
  }
}

inline void merge(const std::byte* parts, int queries, int value_dim, std::byte* totals) {
  for (int query = 0; query < queries; ++query) {
    const auto& part = *reinterpret_cast<const Softmax*>(parts + query * softmax_bytes(value_dim));
    Softmax& whole = softmax_at(totals, query, value_dim);
    raise_largest(whole, part.largest, value_dim);
    const Floats factor = exponential(splat(part.largest - whole.largest));
    whole.total += part.total * factor[0];
    const auto* added = reinterpret_cast<const float*>(&part + 1);
    float* values = weighted_values(whole);
    for (int at = 0; at < padded(value_dim); at += kLanes) {
      store(values + at, load<Floats>(values + at) + load<Floats>(added + at) * factor);
    }
  }
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
