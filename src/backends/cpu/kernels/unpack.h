#pragma once

#include <cstddef>

#include "backends/cpu/kernels/simd.h"
#include "quant/blocks.h"

// All that the kernels know of each block type. A lane is a matrix row, so each step reads as the scalar decoding of
// quant/blocks.h does, four values at a time. A type states its Traits, and:
//   codes(group, step)  the codes of the group's values from 4 * step on, one in each byte;
//   affine(group)       what turns the group's codes into its values.
namespace ridge::backends::cpu::RIDGE_ISA {

template <class BlockType, int kGroupValues, int kCodeBound, int kHalves = 1>
struct Traits {
  using Block = BlockType;
  static constexpr int kGroup = kGroupValues;  // how many values share a scale: 16 or 32
  // No unsigned code exceeds it. It is 2^n - 1, and at least 31 for groups of 16.
  static constexpr int kLargestCode = kCodeBound;
  // Whether constant shifts and offsets gain enough to pay for a copy of the code for each group.
  static constexpr bool kUnrolled = true;

  static constexpr NarrowFields narrow_fields() { return {offsetof(Block, d), kHalves, 2}; }
};

// One block of each of kLanes rows. Offsets are those of the file's block.
struct Fields {
  const std::byte* panel_block;
  int vector;
  Floats d;  // the first two narrow fields, where they are f16
  Floats min;

  RIDGE_INLINE const std::byte* at(size_t offset, size_t bytes) const {
    return panel_block + offset * kPanelRows + bytes * kLanes * vector;
  }
  RIDGE_INLINE Words word(size_t offset, int index = 0) const { return load<Words>(at(offset + size_t{4} * index, 4)); }
  // kBits bits from bit `first` of an array of words on. They lie within one word.
  template <int kBits>
  RIDGE_INLINE Words bits(size_t offset, int first) const {
    return word(offset, first >> 5) >> (first & 31) & ((1U << kBits) - 1);
  }
};

// value = scale * code + offset
struct Affine {
  Floats scale;
  Floats offset;
};

RIDGE_INLINE Affine centred(Floats scale, int centre) { return {scale, scale * static_cast<float>(-centre)}; }

inline constexpr uint32_t kEachByte = 0x01010101;

// kBits bits of each byte, from bit `first` on.
template <int kBits>
RIDGE_INLINE Words bits_of(Words bytes, int first) {
  return bytes >> first & ((1U << kBits) - 1) * kEachByte;
}

// The same, moved to start at bit `to`.
template <int kBits>
RIDGE_INLINE Words moved_bits(Words bytes, int first, int to) {
  return (first < to ? bytes << (to - first) : bytes >> (first - to)) & ((1U << kBits) - 1) * kEachByte << to;
}

// The four low bits of each word, as bit kBit of its four bytes.
template <int kBit>
RIDGE_INLINE Words spread_bits(Words bits) {
  return (bits & 15U) * opaque(Words{} + (0x00204081U << kBit)) & kEachByte << kBit;
}

// Four of 32 nibbles in the order of Q4_0, which start at word `first` of the array.
RIDGE_INLINE Words nibbles(Fields fields, size_t offset, int first, int step) {
  return bits_of<4>(fields.word(offset, first + step % 4), step / 4 * 4);
}

// Q4_0, Q4_1, Q5_0 and Q5_1.
template <class Block, int kBits, bool kHasMin>
struct UnpackNibbles : Traits<Block, 32, (1 << kBits) - 1, kHasMin ? 2 : 1> {
  RIDGE_INLINE static Words codes(Fields fields, int /*group*/, int step) {
    const Words low = nibbles(fields, offsetof(Block, low), 0, step);
    if constexpr (kBits == 5) return low | spread_bits<4>(fields.word(offsetof(Block, high)) >> 4 * step);
    return low;
  }

  RIDGE_INLINE static Affine affine(Fields fields, int /*group*/) {
    return kHasMin ? Affine{fields.d, fields.min} : centred(fields.d, 1 << (kBits - 1));
  }
};

struct UnpackQ8_0 : Traits<quant::BlockQ8_0, 32, 255> {
  RIDGE_INLINE static Words codes(Fields fields, int /*group*/, int step) {
    return fields.word(offsetof(Block, codes), step) ^ 128 * kEachByte;
  }

  RIDGE_INLINE static Affine affine(Fields fields, int /*group*/) { return centred(fields.d, 128); }
};

// Q4_K and Q5_K.
template <class Block, int kBits>
struct UnpackKNibbles : Traits<Block, 32, (1 << kBits) - 1, 2> {
  RIDGE_INLINE static Words codes(Fields fields, int group, int step) {
    const Words low = bits_of<4>(fields.word(offsetof(Block, low), (group >> 1) * 8 + step), (group & 1) * 4);
    if constexpr (kBits == 5) return low | moved_bits<1>(fields.word(offsetof(Block, high), step), group, 4);
    return low;
  }

  RIDGE_INLINE static Affine affine(Fields fields, int group) {
    return {fields.d * six_bits(fields, group, 0), -fields.min * six_bits(fields, group, 1)};
  }

  // The group's scale (0) or min (1).
  RIDGE_INLINE static Floats six_bits(Fields fields, int group, int which) {
    const Words first = fields.word(offsetof(Block, scales), which);
    const Words later = bits_of<4>(fields.word(offsetof(Block, scales), 2), 4 * which) | moved_bits<2>(first, 6, 4);
    return to_floats((group < 4 ? first : later) >> (group & 3) * 8 & 63U);
  }
};

struct UnpackQ6_K : Traits<quant::BlockQ6_K, 16, 63> {
  RIDGE_INLINE static Words codes(Fields fields, int group, int step) {
    const Words low = fields.word(offsetof(Block, low), (group >> 3) * 16 + (group & 3) * 4 + step);
    const Words high = fields.word(offsetof(Block, high), (group >> 3) * 8 + (group & 1) * 4 + step);
    return bits_of<4>(low, group & 4) | moved_bits<2>(high, group & 6, 4);
  }

  RIDGE_INLINE static Affine affine(Fields fields, int group) {
    const Words scales = fields.word(offsetof(Block, scales), group >> 2);
    const Floats scale = fields.d * to_floats(as<Ints>(scales << (24 - (group & 3) * 8)) >> 24);
    return centred(scale, 32);
  }
};

}  // namespace ridge::backends::cpu::RIDGE_ISA
