#pragma once

#include "backends/cpu/kernels/float_matmul.h"

// A page's keys and values as strips for the float tile: the keys of kPanelRows slots, or kPanelRows columns of the
// values. F16 is read where it lies. The other forms are first widened into `out`, once for all of a tile's queries.
// Between them, a page's strips request all of the next page from memory.
namespace ridge::backends::cpu::RIDGE_ISA {

using graph::kPageTokens;

struct PageOfHead {
  const HeadLayout& layout;
  const std::byte* head;
  const std::byte* next;
};

RIDGE_INLINE const uint16_t* halves_at(const std::byte* bytes) { return reinterpret_cast<const uint16_t*>(bytes); }

RIDGE_INLINE int64_t scale_index(int column, int slot) { return column / Int8Group::kValues * kPageTokens + slot; }

RIDGE_INLINE Strip<F16> half_keys(const PageOfHead& page, int slot) {
  const int dim = page.layout.head_dim;
  return {halves_at(page.head) + slot, kPageTokens, dim, halves_at(page.next) + slot * dim};
}

RIDGE_INLINE Strip<F16> half_values(const PageOfHead& page, int column) {
  return {halves_at(page.head + page.layout.values) + column, page.layout.value_stride, kPageTokens,
          halves_at(page.next + page.layout.values) + column * kPageTokens};
}

inline Strip<F32> widen_keys(const PageOfHead& page, int slot, float* out) {
  const int dim = page.layout.head_dim;
  const std::byte* codes = page.head + slot;
  const std::byte* ahead = page.next + slot * dim;
  for (int first = 0; first < dim; first += Int8Group::kValues) {
    const uint16_t* halves = halves_at(page.head + page.layout.key_scales) + scale_index(first, slot);
    const Floats scales[] = {load_f16(halves), load_f16(halves + kLanes)};
    __builtin_prefetch(halves_at(page.next + page.layout.key_scales) + scale_index(first, slot));
    for (int column = first; column < smaller(dim, first + Int8Group::kValues); ++column) {
      __builtin_prefetch(ahead + column * kPanelRows);
      store(out + column * kPanelRows, to_floats(load_i8(codes + column * kPageTokens)) * scales[0]);
      store(out + column * kPanelRows + kLanes, to_floats(load_i8(codes + column * kPageTokens + kLanes)) * scales[1]);
    }
  }
  return {out, kPanelRows, dim, out};
}

inline Strip<F32> widen_values(const PageOfHead& page, int column, float* out) {
  const int64_t scales_at = page.layout.value_scales + scale_index(column, 0) * int64_t{sizeof(uint16_t)};
  prefetch<kPageTokens * sizeof(uint16_t)>(page.next + scales_at);
  float scales[kPageTokens];
  for (int at = 0; at < kPageTokens; at += kLanes) store(scales + at, load_f16(halves_at(page.head + scales_at) + at));
  const std::byte* codes = page.head + page.layout.values + column;
  const std::byte* ahead = page.next + page.layout.values + column * kPageTokens;
  for (int slot = 0, stride = page.layout.value_stride; slot < kPageTokens; ++slot, codes += stride) {
    __builtin_prefetch(ahead + slot * kPanelRows);
    store(out + slot * kPanelRows, to_floats(load_i8(codes)) * scales[slot]);
    store(out + slot * kPanelRows + kLanes, to_floats(load_i8(codes + kLanes)) * scales[slot]);
  }
  return {out, kPanelRows, kPageTokens, out};
}

// One column of the keys of kLanes slots.
RIDGE_INLINE Floats key_column(const PageOfHead& page, int column, int slot) {
  if (!page.layout.int8) return load_f16(halves_at(page.head) + column * kPageTokens + slot);
  return to_floats(load_i8(page.head + column * kPageTokens + slot)) *
         load_f16(halves_at(page.head + page.layout.key_scales) + scale_index(column, slot));
}

// The values of a latent cache. Columns past the keys' repeat the last.
inline Strip<F32> turn_keys(const PageOfHead& page, int column, float* out) {
  const int last = page.layout.head_dim - 1;
  for (int part = 0; part < kPanelRows; part += kLanes) {
    for (int slot = 0; slot < kPageTokens; slot += kLanes) {
      Floats square[kLanes];
      RIDGE_UNROLL
      for (int i = 0; i < kLanes; ++i) square[i] = key_column(page, smaller(column + part + i, last), slot);
      transpose(square);
      RIDGE_UNROLL
      for (int i = 0; i < kLanes; ++i) store(out + (slot + i) * kPanelRows + part, square[i]);
    }
  }
  return {out, kPanelRows, kPageTokens, out};
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
