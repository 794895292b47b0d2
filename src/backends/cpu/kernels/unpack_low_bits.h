#pragma once

#include "backends/cpu/kernels/unpack.h"
#include "quant/codebooks.h"
#include "quant/low_bit_blocks.h"

// The unpack steps of Q2_K and Q3_K, and of the types whose nibbles number uneven levels. unpack.h gives the contract.
namespace ridge::backends::cpu::RIDGE_ISA {

// Four of the two-bit codes that Q2_K and Q3_K order alike.
RIDGE_INLINE Words bit_pairs(Fields fields, size_t offset, int group, int step) {
  return bits_of<2>(fields.word(offset, (group >> 3) * 8 + (group & 1) * 4 + step), group & 6);
}

struct UnpackQ2_K : Traits<quant::BlockQ2_K, 16, 31, 2> {
  RIDGE_INLINE static Words codes(Fields fields, int group, int step) {
    return bit_pairs(fields, offsetof(Block, low), group, step);
  }

  RIDGE_INLINE static Affine affine(Fields fields, int group) {
    return {fields.d * to_floats(fields.bits<4>(offsetof(Block, scales), 8 * group)),
            -fields.min * to_floats(fields.bits<4>(offsetof(Block, scales), 8 * group + 4))};
  }
};

struct UnpackQ3_K : Traits<quant::BlockQ3_K, 16, 31> {
  RIDGE_INLINE static Words codes(Fields fields, int group, int step) {
    const Words high = fields.word(offsetof(Block, high), (group & 1) * 4 + step);
    return bit_pairs(fields, offsetof(Block, low), group, step) | moved_bits<1>(high, group >> 1, 2);
  }

  RIDGE_INLINE static Affine affine(Fields fields, int group) {
    const Words low = fields.bits<4>(offsetof(Block, scales), (group & 7) * 8 + (group >> 3) * 4);
    const Words high = fields.bits<2>(offsetof(Block, scales), 64 + (group & 3) * 8 + (group >> 2) * 2);
    return centred(fields.d * to_floats((low | high << 4) - 32U), 4);
  }
};

// Signed levels as unsigned codes.
struct CodeTable {
  uint8_t codes[16];
};

constexpr CodeTable codes_of(const int8_t (&levels)[16], int centre) {
  CodeTable table{};
  for (int i = 0; i < 16; ++i) table.codes[i] = static_cast<uint8_t>(levels[i] + centre);
  return table;
}

struct UnpackMXFP4 : Traits<quant::BlockMXFP4, 32, 31> {
  static constexpr int kCentre = 12;
  static constexpr CodeTable kTable = codes_of(quant::kMXFP4Levels, kCentre);

  static constexpr NarrowFields narrow_fields() { return {offsetof(Block, exponent), 1, 1}; }

  RIDGE_INLINE static Words codes(Fields fields, int /*group*/, int step) {
    return look_up(kTable.codes, nibbles(fields, offsetof(Block, low), 0, step));
  }

  RIDGE_INLINE static Affine affine(Fields fields, int /*group*/) {
    const Ints exponent = load_i8(fields.at(offsetof(Block, exponent), 1)) & 255;
    return centred(as<Floats>(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23), kCentre);
  }
};

inline constexpr CodeTable kIQ4Table = codes_of(quant::kIQ4Levels, 128);

struct UnpackIQ4_NL : Traits<quant::BlockIQ4_NL, 32, 255> {
  RIDGE_INLINE static Words codes(Fields fields, int /*group*/, int step) {
    return look_up(kIQ4Table.codes, nibbles(fields, offsetof(Block, low), 0, step));
  }

  RIDGE_INLINE static Affine affine(Fields fields, int /*group*/) { return centred(fields.d, 128); }
};

// The two bytes of scales_high are a narrow field, as d is.
struct UnpackIQ4_XS : Traits<quant::BlockIQ4_XS, 32, 255, 2> {
  RIDGE_INLINE static Words codes(Fields fields, int group, int step) {
    return look_up(kIQ4Table.codes, nibbles(fields, offsetof(Block, low), 4 * group, step));
  }

  RIDGE_INLINE static Affine affine(Fields fields, int group) {
    const Words low = fields.bits<4>(offsetof(Block, scales_low), 4 * group);
    const Words high = load_u16(fields.at(offsetof(Block, scales_high), 2)) >> 2 * group & 3U;
    return centred(fields.d * to_floats((low | high << 4) - 32U), 128);
  }
};

}  // namespace ridge::backends::cpu::RIDGE_ISA
