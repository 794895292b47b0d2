#pragma once

#include "backends/cpu/kernels/unpack.h"

// A panel of a block type times int8 activations. Each group of weights adds
//   activation scale * (scale * (codes . activation codes) + offset * (sum of activation codes))
// to its row's sum, in column order. One token unpacks straight into registers and is bound by memory. Several unpack
// each chunk once into the first-level cache, and are bound by the integer multipliers. The arithmetic is the same, so
// a token's result does not depend on its batch.
namespace ridge::backends::cpu::RIDGE_ISA {

using PanelSums = Floats[kPanelVectors];

// A group where it lies in the panel.
template <class Type>
struct PackedGroup {
  const std::byte* panel_block;
  int group;

  RIDGE_INLINE Words codes(int vector, int step) const { return Type::codes({panel_block, vector}, group, step); }
  RIDGE_INLINE Affine affine(int vector) const { return Type::affine({panel_block, vector}, group); }
};

template <int kGroup>
struct UnpackedGroup {
  Words all_codes[kGroup / 4][kPanelVectors];
  Affine affines[kPanelVectors];

  RIDGE_INLINE Words codes(int vector, int step) const { return all_codes[step][vector]; }
  RIDGE_INLINE Affine affine(int vector) const { return affines[vector]; }
};

// `chunk` is the first token's, and `group` counts within it.
template <class Dot, int kGroup, int kTokens, class Weights>
RIDGE_INLINE void add_group(const Weights& weights, const Int8Group* chunk, int group, PanelSums* sums) {
  constexpr bool kHalved = kGroup < Int8Group::kValues;
  const Int8Group* x = chunk + (kHalved ? group >> 1 : group);
  const int half = kHalved ? group & 1 : 0;
  Dot dots[kTokens][kPanelVectors];
  RIDGE_UNROLL
  for (int step = 0; step < kGroup / 4; ++step) {
    const Words codes[] = {weights.codes(0, step), weights.codes(1, step)};
    RIDGE_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Words four = broadcast_word(x[token * kChunkGroups].codes + half * kGroup + step * 4);
      dots[token][0].add(step, codes[0], four);
      dots[token][1].add(step, codes[1], four);
    }
  }
  const Affine affines[] = {weights.affine(0), weights.affine(1)};
  RIDGE_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    const Int8Group& own = x[token * kChunkGroups];
    const Floats scale = splat(own.scale);
    const Floats sum = splat(kHalved ? own.half_sums[half] : own.sum);
    RIDGE_UNROLL
    for (int vector = 0; vector < kPanelVectors; ++vector) {
      const Affine& affine = affines[vector];
      const Floats dot = to_floats(dots[token][vector].total());
      // Only the types of eight-bit codes meet a Dot that centres them, and their offset is that centre.
      const Floats term = Dot::kCentre == 0 ? multiply_add(dot, affine.scale, affine.offset * sum) : dot * affine.scale;
      sums[token][vector] = multiply_add(term, scale, sums[token][vector]);
    }
  }
}

// Calls visit(packed group, its number) for the first `groups` groups of a chunk. Unrolling over a block's groups makes
// its shifts and offsets constants, which is worth the code only where each weight serves one token.
template <class Type, bool kUnrolled, class Visit>
RIDGE_INLINE void for_each_group(const std::byte* block, int groups, const Visit& visit) {
  constexpr int kBlockGroups = Type::Block::kValues / Type::kGroup;
  for (int first = 0; first < groups; first += kBlockGroups, block += sizeof(typename Type::Block) * kPanelRows) {
    if constexpr (kUnrolled) {
      RIDGE_UNROLL
      for (int group = 0; group < kBlockGroups; ++group) visit(PackedGroup<Type>{block, group}, first + group);
    } else {
      for (int group = 0; group < kBlockGroups; ++group) visit(PackedGroup<Type>{block, group}, first + group);
    }
  }
}

template <class Type>
inline constexpr int kGroupBytes = sizeof(typename Type::Block) * kPanelRows * Type::kGroup / Type::Block::kValues;

// Calls visit(the chunk's weights, its activations, its groups).
template <class Type, class Visit>
RIDGE_INLINE void for_each_chunk(const PanelProduct& product, const Visit& visit) {
  const std::byte* weights = product.panel;
  const std::byte* activations = product.activations;
  for (int64_t left = product.columns; left > 0; left -= kChunkColumns) {
    const auto groups = static_cast<int>(smaller<int64_t>(left, kChunkColumns) / Type::kGroup);
    visit(weights, reinterpret_cast<const Int8Group*>(activations), groups);
    weights += groups * kGroupBytes<Type>;
    activations += product.chunk_stride;
  }
}

template <class Type>
[[gnu::flatten]] void multiply_one_token(const PanelProduct& product) {
  PanelSums sums = {load<Floats>(product.sums), load<Floats>(product.sums + kLanes)};
  for_each_chunk<Type>(product, [&](const std::byte* weights, const Int8Group* x, int groups) {
    for_each_group<Type, (kLanes >= 8 && Type::kUnrolled)>(
        weights, groups, [&](const PackedGroup<Type>& packed, int group) {
          prefetch<kGroupBytes<Type>>(weights + group * kGroupBytes<Type> + kPrefetchBytes);
          add_group<DotFor<Type::kLargestCode>, Type::kGroup, 1>(packed, x, group, &sums);
          finish_here(sums[0], sums[1]);
        });
  });
  store(product.sums, sums[0]);
  store(product.sums + kLanes, sums[1]);
}

template <class Dot, int kGroup, int kTokens>
[[gnu::noinline]] void multiply_tile(const UnpackedGroup<kGroup>* weights, int groups, const Int8Group* x,
                                     PanelSums* sums) {
  constexpr int kShare = kTokens * sizeof(Int8Group) * kGroup / Int8Group::kValues;
  const auto* later_tile = reinterpret_cast<const std::byte*>(x + 2 * kTokens * kChunkGroups);
  for (int group = 0; group < groups; ++group) {
    prefetch<kShare>(later_tile + group * kShare);
    add_group<Dot, kGroup, kTokens>(weights[group], x, group, sums);
    escape(sums);  // the registers are taken, and GCC would keep a second copy on the stack
  }
}

// Requests the `next_bytes` at `next` a few lines before each tile, so that they arrive during the arithmetic.
template <class Dot, int kGroup>
[[gnu::noinline]] void multiply_unpacked(const UnpackedGroup<kGroup>* weights, int groups, const Int8Group* x,
                                         const PanelProduct& product, const std::byte* next, int next_bytes) {
  const int share = next_bytes / ((product.tokens + kInt8TileTokens - 1) / kInt8TileTokens) + 1;
  int requested = 0;
  int due = 0;
  for_each_tile<kInt8TileTokens>(product.tokens, [&]<int kTokens>(int first) {
    for (due += share; requested < due; requested += kCacheLine) __builtin_prefetch(next + requested);
    multiply_tile<Dot, kGroup, kTokens>(weights, groups, x + first * kChunkGroups,
                                        reinterpret_cast<PanelSums*>(product.sums) + first);
  });
}

template <class Type>
[[gnu::flatten]] void multiply_many_tokens(const PanelProduct& product) {
  UnpackedGroup<Type::kGroup> unpacked[kChunkColumns / Type::kGroup];
  for_each_chunk<Type>(product, [&](const std::byte* weights, const Int8Group* x, int groups) {
    for_each_group<Type, false>(weights, groups, [&](const PackedGroup<Type>& packed, int group) {
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        // All the loads come before the stores, so that steps can share them.
        Words codes[Type::kGroup / 4];
        RIDGE_UNROLL
        for (int step = 0; step < Type::kGroup / 4; ++step) codes[step] = packed.codes(vector, step);
        unpacked[group].affines[vector] = packed.affine(vector);
        RIDGE_UNROLL
        for (int step = 0; step < Type::kGroup / 4; ++step) unpacked[group].all_codes[step][vector] = codes[step];
      }
    });
    const int bytes = groups * kGroupBytes<Type>;
    multiply_unpacked<DotFor<Type::kLargestCode>>(unpacked, groups, x, product, weights + 2 * bytes, bytes);
  });
}

template <class Type>
void multiply_blocks(const PanelProduct& product) {
  if (product.tokens == 1) return multiply_one_token<Type>(product);
  multiply_many_tokens<Type>(product);
}

RIDGE_INLINE void quantize_group(const float* x, Int8Group& group) {
  constexpr int kVectors = Int8Group::kValues / kLanes;
  // Magnitudes compare as integers, among which a NaN is the largest: it reaches the scale and so the result.
  Ints magnitudes{};
  RIDGE_UNROLL
  for (int i = 0; i < kVectors; ++i) magnitudes = larger(magnitudes, load<Ints>(x + i * kLanes) & INT32_MAX);
  const auto largest = as<float>(largest_lane(magnitudes));
  const float inverse = largest > 1e-35F ? 127 / largest : 0;
  Words sums[2] = {};
  RIDGE_UNROLL
  for (int i = 0; i < kVectors; ++i) {
    const Floats rounded = multiply_add(load<Floats>(x + i * kLanes), splat(inverse), splat(kRounder));
    const Words codes = as<Words>(rounded) - as<uint32_t>(kRounder);
    store_i8(group.codes + i * kLanes, as<Ints>(codes));
    sums[2 * i / kVectors] += codes;
  }
  const auto first = static_cast<float>(as<int32_t>(sum_of_lanes(sums[0])));
  const auto second = static_cast<float>(as<int32_t>(sum_of_lanes(sums[1])));
  group.scale = largest / 127;
  group.sum = first + second;
  group.half_sums[0] = first;
  group.half_sums[1] = second;
}

inline void quantize(const float* x, int64_t columns, std::byte* chunks, int64_t chunk_stride) {
  for (int64_t group = 0; group < columns / Int8Group::kValues; ++group) {
    auto* chunk = reinterpret_cast<Int8Group*>(chunks + group / kChunkGroups * chunk_stride);
    quantize_group(x + group * Int8Group::kValues, chunk[group % kChunkGroups]);
  }
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
