#pragma once

#include "backends/cpu/kernels/int8_groups.h"

// A panel of a block type times int8 activations, a group at a time in column order. One token unpacks straight into
// registers and is bound by memory. Several unpack each chunk once into the first-level cache, and are bound by the
// integer multipliers. The arithmetic is the same, so a token's result does not depend on its batch.
namespace ridge::backends::cpu::RIDGE_ISA {

// A group where it lies in the panel.
template <class Type>
struct PackedGroup {
  Fields fields[kPanelVectors];
  int group;

  RIDGE_INLINE Words codes(int vector, int step) const {
    return Type::codes(fields[vector], group, step) ^ DotFor<Type::kLargestCode>::kCentre * kEachByte;
  }
  RIDGE_INLINE Affine affine(int vector) const { return Type::affine(fields[vector], group); }
};

template <class Type>
RIDGE_INLINE void add_packed(const PackedGroup<Type>& packed, GroupInput<Type::kGroup> x, PanelSums& sums) {
  using Dot = DotFor<Type::kLargestCode>;
  PanelDots dots[1];
  dot_by_steps<Dot, Type::kGroup, kTokenBytes>(
      [&](int vector, int step) RIDGE_INLINE_LAMBDA { return packed.codes(vector, step); }, x.codes(), dots);
  x.template add<Dot::kCentre>(dots, {packed.affine(0), packed.affine(1)}, &sums);
}

template <class Type>
RIDGE_INLINE Fields fields_of(const std::byte* block, int vector) {
  constexpr NarrowFields kNarrow = Type::narrow_fields();
  Fields fields{block, vector};
  if constexpr (kNarrow.count * kNarrow.bytes >= 2) fields.d = load_f16(fields.at(kNarrow.offset, 2));
  if constexpr (kNarrow.count * kNarrow.bytes >= 4) fields.min = load_f16(fields.at(kNarrow.offset + 2, 2));
  return fields;
}

// Calls visit(packed group, its number) for the first `groups` groups of a chunk.
template <class Type, class Visit>
RIDGE_INLINE void for_each_group(const std::byte* block, int groups, const Visit& visit) {
  constexpr int kBlockGroups = Type::Block::kValues / Type::kGroup;
  for (int first = 0; first < groups; first += kBlockGroups, block += sizeof(typename Type::Block) * kPanelRows) {
    PackedGroup<Type> packed{{fields_of<Type>(block, 0), fields_of<Type>(block, 1)}};
    if constexpr (kUnrollsGroups && Type::kUnrolled) {
      RIDGE_UNROLL
      for (int group = 0; group < kBlockGroups; ++group) {
        // Groups share words. GCC would spill them for the later group, which costs more than loading them again.
        asm volatile("" : "+r"(block));
        packed.fields[0].panel_block = packed.fields[1].panel_block = block;
        packed.group = group;
        visit(packed, first + group);
      }
    } else {
      for (; packed.group < kBlockGroups; ++packed.group) visit(packed, first + packed.group);
    }
  }
}

template <class Type>
inline constexpr int kGroupBytes = sizeof(typename Type::Block) * kPanelRows * Type::kGroup / Type::Block::kValues;

template <class Type>
inline constexpr int kChunkBytes = kChunkColumns / Type::kGroup * kGroupBytes<Type>;

// Several streams run fastest with a short lead, which only a block that is read in order allows.
template <class Type>
RIDGE_INLINE int lead_of_one_token(int panels) {
  constexpr bool kInOrder = Type::kUnrolled && Type::narrow_fields().offset == 0;
  return panels == 1 ? kPrefetchBytes : (kInOrder ? kStreamLeadBytes : kChunkBytes<Type>);
}

// Calls visit(the chunk's weights, its activations, its groups, its panel's sums).
template <class Type, class Visit>
RIDGE_INLINE void for_each_chunk(const PanelProduct& product, const Visit& visit) {
  const std::byte* weights = product.panel;
  const std::byte* activations = product.activations;
  for (int64_t left = product.columns; left > 0; left -= kChunkColumns) {
    const auto groups = static_cast<int>(smaller<int64_t>(left, kChunkColumns) / Type::kGroup);
    for (int panel = 0; panel < product.panels; ++panel) {
      visit(weights + panel * product.panel_stride, reinterpret_cast<const Int8Group*>(activations), groups,
            reinterpret_cast<PanelSums*>(product.sums) + panel * product.tokens);
    }
    weights += groups * kGroupBytes<Type>;
    activations += product.chunk_stride;
  }
}

template <class Type>
void multiply_one_token(const PanelProduct& product) {
  Streams streams(product, lead_of_one_token<Type>(product.panels));
  for_each_chunk<Type>(
      product, [&](const std::byte* weights, const Int8Group* x, int groups, PanelSums* totals) RIDGE_INLINE_LAMBDA {
        PanelSums sums = {(*totals)[0], (*totals)[1]};
        for_each_group<Type>(weights, groups, [&](const PackedGroup<Type>& packed, int group) RIDGE_INLINE_LAMBDA {
          streams.request<kGroupBytes<Type>>();
          add_packed(packed, {x, group}, sums);
          finish_here(sums[0], sums[1]);
        });
        (*totals)[0] = sums[0];
        (*totals)[1] = sums[1];
      });
}

// Spreads the requests for one chunk's weights over the groups of its passes, so that they arrive during the
// arithmetic.
struct Paced {
  RIDGE_INLINE void request() {
    for (const int end = larger(lines - each, 0); lines > end; --lines) streams.request<kCacheLine>();
  }

  Streams streams;
  int each = 0;
  int lines = 0;  // that are left
};

template <class Dot, int kGroup, int kTokens>
[[gnu::noinline]] void multiply_tile(const UnpackedGroup<Dot, kGroup>* weights, int groups, const Int8Group* x,
                                     PanelSums* sums, Paced& next_weights) {
  constexpr int kShare = kTokens * sizeof(Int8Group) * kGroup / Int8Group::kValues;
  const auto* later_tile = reinterpret_cast<const std::byte*>(x + 2 * kTokens * kChunkGroups);
  for (int group = 0; group < groups; ++group) {
    next_weights.request();
    prefetch<kShare>(later_tile + group * kShare);
    const GroupInput<kGroup> input(x, group);
    PanelDots dots[kTokens];
    weights[group].tile.template multiply<kTokenBytes>(input.codes(), dots);
    input.template add<Dot::kCentre>(dots, weights[group].affines, sums);
    escape(sums);  // the registers are taken, and GCC would keep a second copy on the stack
  }
}

template <class Dot, int kGroup>
[[gnu::noinline]] void multiply_unpacked(const UnpackedGroup<Dot, kGroup>* weights, int groups, const Int8Group* x,
                                         int tokens, PanelSums* sums, Paced& next_weights) {
  for_each_tile<kInt8TileTokens>(tokens, [&]<int kTokens>(int first) {
    multiply_tile<Dot, kGroup, kTokens>(weights, groups, x + first * kChunkGroups, sums + first, next_weights);
  });
}

template <class Type>
using UnpackedOf = UnpackedGroup<DotFor<Type::kLargestCode>, Type::kGroup>;

template <class Type>
RIDGE_INLINE void unpack_group(const PackedGroup<Type>& packed, UnpackedOf<Type>& unpacked) {
  RIDGE_UNROLL
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    // All the loads come before the stores, so that steps can share them.
    Words codes[Type::kGroup / 4];
    RIDGE_UNROLL
    for (int step = 0; step < Type::kGroup / 4; ++step) codes[step] = packed.codes(vector, step);
    unpacked.affines[vector] = packed.affine(vector);
    unpacked.tile.set(vector, codes);
  }
}

template <class Type>
void multiply_many_tokens(const PanelProduct& product) {
  UnpackedOf<Type> unpacked[kChunkColumns / Type::kGroup];
  // Groups of 16 have twice the scales, and the matrix unit loses to the vectors on them.
  const bool suits_unit = Type::kGroup == Int8Group::kValues && product.matrix_unit != nullptr;
  const int tiled = suits_unit ? product.tokens / kMatrixUnitTokens * kMatrixUnitTokens : 0;
  const int others = product.tokens - tiled;
  const int passes = 1 + (others + kInt8TileTokens - 1) / kInt8TileTokens;
  Paced next_weights{Streams(product, kChunkBytes<Type> + kStreamLeadBytes),
                     kGroupBytes<Type> / kCacheLine / passes + 1};
  for_each_chunk<Type>(
      product, [&](const std::byte* weights, const Int8Group* x, int groups, PanelSums* sums) RIDGE_INLINE_LAMBDA {
        next_weights.lines = (groups * kGroupBytes<Type> + kCacheLine - 1) / kCacheLine;
        for_each_group<Type>(weights, groups, [&](const PackedGroup<Type>& packed, int group) RIDGE_INLINE_LAMBDA {
          next_weights.request();
          unpack_group(packed, unpacked[group]);
        });
        if (tiled > 0) product.matrix_unit({unpacked, groups, x, tiled, reinterpret_cast<float*>(sums)});
        multiply_unpacked(unpacked, groups, x + tiled * kChunkGroups, others, sums + tiled, next_weights);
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
