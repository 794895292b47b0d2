#pragma once

#include "backends/cpu/kernels/unpack_low_bits.h"

// The unpack step of the IQ1, IQ2 and IQ3 types. A gather gives the numbers of an entry's levels, each value's sign
// joins its number as bit 3, and a table turns the two into a code. Each type says, in the terms of quant::Octet:
//   entry(n, half)  the entry of octet n, or of its first or second half;
//   signs(n, half)  that half's signs, as bit 3 of each byte;
//   scale(group).
namespace ridge::backends::cpu::RIDGE_ISA {

// Byte i of an entry holds the number of value i's level in its low nibble, and that of value i + 4 in its high one.
template <const quant::Codebook& kBook>
struct Entries {
  constexpr Entries() {
    for (int entry = 0; entry < kBook.entries; ++entry) {
      for (int i = 0; i < kBook.width; ++i) words[entry] |= kBook.level(entry, i) << (i % 4 * 8 + i / 4 * 4);
    }
  }

  uint32_t words[kBook.entries] = {};
};

template <const quant::Codebook& kBook>
inline constexpr Entries<kBook> kEntries;

// kDivisor divides every level, and kCentre is the largest magnitude that is left.
template <class BlockType, const quant::Codebook& kCodebook, int kCodeCentre, int kDivisor = 1>
    struct Octets : Traits < BlockType,
    BlockType::kGroupValues, kCodeCentre<16 ? 31 : (kCodeCentre < 32 ? 63 : 127)> {
  static constexpr const quant::Codebook& kBook = kCodebook;
  static constexpr int kCentre = kCodeCentre;
  static constexpr float kUnit = BlockType::kUnit * kDivisor;
  static constexpr bool kUnrolled = false;  // the gathers bound it

  static constexpr CodeTable table() {
    int8_t values[16] = {};
    for (int i = 0; i < kBook.level_count; ++i) {
      const int level = kBook.levels[i] / kDivisor;
      const bool shifted = kBook.levels[0] < 0;  // IQ1
      values[i] = static_cast<int8_t>(shifted ? 8 * level + 1 : level);
      values[i + 8] = static_cast<int8_t>(shifted ? 8 * level - 1 : -level);
    }
    return codes_of(values, kCentre);
  }

  RIDGE_INLINE static Floats factor(Fields fields) { return fields.d; }
};

template <class Type>
struct UnpackOctets : Type {
  static constexpr CodeTable kTable = Type::table();

  RIDGE_INLINE static Words codes(Fields fields, int group, int step) {
    constexpr bool kWhole = Type::kBook.width == 8;
    const int n = group * (Type::kGroup / 8) + step / 2;
    const Words levels = gather(kEntries<Type::kBook>.words, Type::entry(fields, n, step % 2));
    return look_up(kTable.codes,
                   (kWhole ? bits_of<4>(levels, step % 2 * 4) : levels) | Type::signs(fields, n, step % 2));
  }

  RIDGE_INLINE static Affine affine(Fields fields, int group) {
    return centred(Type::factor(fields) * Type::kUnit * to_floats(Type::scale(fields, group) * 2U + 1U), Type::kCentre);
  }
};

// Seven stored signs imply the eighth. The multiplication sums four bytes into the highest.
RIDGE_INLINE Words even_signs(Words seven, int half) {
  const Words first = spread_bits<3>(seven);
  if (half == 0) return first;
  const Words second = spread_bits<3>(seven >> 4);
  return second | ((first ^ second) * opaque(Words{} + kEachByte) & 8U << 24);
}

RIDGE_INLINE Words one_sign(Words bit) { return (0U - bit) & 8 * kEachByte; }

struct OctetsIQ1_S : Octets<quant::BlockIQ1_S, quant::kIQ1Book, 9> {
  RIDGE_INLINE static Words entry(Fields fields, int n, int /*half*/) {
    return fields.bits<8>(offsetof(Block, low), 8 * n) |
           fields.bits<3>(offsetof(Block, groups), (n >> 2) * 16 + (n & 3) * 3) << 8;
  }
  RIDGE_INLINE static Words signs(Fields fields, int n, int /*half*/) {
    return one_sign(fields.bits<1>(offsetof(Block, groups), (n >> 2) * 16 + 15));
  }
  RIDGE_INLINE static Words scale(Fields fields, int group) {
    return fields.bits<3>(offsetof(Block, groups), 16 * group + 12);
  }
};

struct OctetsIQ1_M : Octets<quant::BlockIQ1_M, quant::kIQ1Book, 9> {
  static constexpr NarrowFields narrow_fields() { return {0, 0, 2}; }

  RIDGE_INLINE static Words entry(Fields fields, int n, int /*half*/) {
    return fields.bits<8>(offsetof(Block, low), 8 * n) | fields.bits<3>(offsetof(Block, high), 4 * n) << 8;
  }
  RIDGE_INLINE static Words signs(Fields fields, int n, int /*half*/) {
    return one_sign(fields.bits<1>(offsetof(Block, high), 4 * n + 3));
  }
  RIDGE_INLINE static Words scale(Fields fields, int group) {
    return fields.bits<3>(offsetof(Block, scales), (group >> 2) * 16 + (group & 3) * 3);
  }
  RIDGE_INLINE static Floats factor(Fields fields) {
    const Words low = fields.word(offsetof(Block, scales), 0) >> 12 & 0x000f000fU;
    const Words both = low | (fields.word(offsetof(Block, scales), 1) >> 4 & 0x0f000f00U);
    using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));
    const Halves halves = __builtin_convertvector(both | both >> 12, Halves);
    return load_f16(&halves);
  }
};

struct OctetsIQ2_XXS : Octets<quant::BlockIQ2_XXS, quant::kIQ2_XXSBook, 43> {
  RIDGE_INLINE static Words entry(Fields fields, int n, int /*half*/) {
    return fields.bits<8>(offsetof(Block, groups), (n >> 2) * 64 + (n & 3) * 8);
  }
  RIDGE_INLINE static Words signs(Fields fields, int n, int half) {
    return even_signs(fields.bits<7>(offsetof(Block, groups), (n >> 2) * 64 + 32 + (n & 3) * 7), half);
  }
  RIDGE_INLINE static Words scale(Fields fields, int group) {
    return fields.bits<4>(offsetof(Block, groups), 64 * group + 60);
  }
};

struct OctetsIQ2_XS : Octets<quant::BlockIQ2_XS, quant::kIQ2_XSBook, 43> {
  RIDGE_INLINE static Words entry(Fields fields, int n, int /*half*/) {
    return fields.bits<9>(offsetof(Block, octets), 16 * n);
  }
  RIDGE_INLINE static Words signs(Fields fields, int n, int half) {
    return even_signs(fields.bits<7>(offsetof(Block, octets), 16 * n + 9), half);
  }
  RIDGE_INLINE static Words scale(Fields fields, int group) {
    return fields.bits<4>(offsetof(Block, scales), 4 * group);
  }
};

// What IQ2_S and IQ3_S share.
template <class Base>
struct WithEverySign : Base {
  RIDGE_INLINE static Words signs(Fields fields, int n, int half) {
    return spread_bits<3>(fields.bits<4>(offsetof(typename Base::Block, signs), 8 * n + 4 * half));
  }
  RIDGE_INLINE static Words scale(Fields fields, int group) {
    return fields.bits<4>(offsetof(typename Base::Block, scales), 4 * group);
  }
};

struct OctetsIQ2_S : WithEverySign<Octets<quant::BlockIQ2_S, quant::kIQ2_SBook, 43>> {
  RIDGE_INLINE static Words entry(Fields fields, int n, int /*half*/) {
    return fields.bits<8>(offsetof(Block, low), 8 * n) | fields.bits<2>(offsetof(Block, high), 2 * n) << 8;
  }
};

struct OctetsIQ3_XXS : Octets<quant::BlockIQ3_XXS, quant::kIQ3_XXSBook, 31, 2> {
  RIDGE_INLINE static Words entry(Fields fields, int n, int half) {
    return fields.bits<8>(offsetof(Block, low), 16 * n + 8 * half);
  }
  RIDGE_INLINE static Words signs(Fields fields, int n, int half) {
    return even_signs(fields.bits<7>(offsetof(Block, signs), (n >> 2) * 32 + (n & 3) * 7), half);
  }
  RIDGE_INLINE static Words scale(Fields fields, int group) {
    return fields.bits<4>(offsetof(Block, signs), 32 * group + 28);
  }
};

struct OctetsIQ3_S : WithEverySign<Octets<quant::BlockIQ3_S, quant::kIQ3_SBook, 15>> {
  RIDGE_INLINE static Words entry(Fields fields, int n, int half) {
    return fields.bits<8>(offsetof(Block, low), 16 * n + 8 * half) | fields.bits<1>(offsetof(Block, high), 2 * n + half)
                                                                         << 8;
  }
};

}  // namespace ridge::backends::cpu::RIDGE_ISA
