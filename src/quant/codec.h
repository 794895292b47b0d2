#pragma once

#include <cmath>

#include "base/half.h"
#include "quant/blocks.h"
#include "quant/low_bit_blocks.h"

namespace ridge::quant {

// What a block type supplies. `values` holds Block::kValues floats. An encoder accepts any floats, but only finite
// ones within binary16's range come back close.

void decode_block(const BlockQ4_0& block, float* values);
void decode_block(const BlockQ4_1& block, float* values);
void decode_block(const BlockQ5_0& block, float* values);
void decode_block(const BlockQ5_1& block, float* values);
void decode_block(const BlockQ8_0& block, float* values);
void decode_block(const BlockQ2_K& block, float* values);
void decode_block(const BlockQ3_K& block, float* values);
void decode_block(const BlockQ4_K& block, float* values);
void decode_block(const BlockQ5_K& block, float* values);
void decode_block(const BlockQ6_K& block, float* values);
void decode_block(const BlockMXFP4& block, float* values);
void decode_block(const BlockIQ4_NL& block, float* values);
void decode_block(const BlockIQ4_XS& block, float* values);

// `block` starts zeroed, and `importance` may be null.
void encode_block(const float* values, const float* importance, BlockQ4_0& block);
void encode_block(const float* values, const float* importance, BlockQ4_1& block);
void encode_block(const float* values, const float* importance, BlockQ5_0& block);
void encode_block(const float* values, const float* importance, BlockQ5_1& block);
void encode_block(const float* values, BlockQ8_0& block);
void encode_block(const float* values, const float* importance, BlockQ2_K& block);
void encode_block(const float* values, const float* importance, BlockQ3_K& block);
void encode_block(const float* values, const float* importance, BlockQ4_K& block);
void encode_block(const float* values, const float* importance, BlockQ5_K& block);
void encode_block(const float* values, const float* importance, BlockQ6_K& block);
void encode_block(const float* values, const float* importance, BlockMXFP4& block);
void encode_block(const float* values, const float* importance, BlockIQ4_NL& block);
void encode_block(const float* values, const float* importance, BlockIQ4_XS& block);

template <class Block>
concept CodebookBlock = requires(Block block) { block.octet(0); };

template <CodebookBlock Block>
void decode_block(const Block& block, float* values);
template <CodebookBlock Block>
void encode_block(const float* values, const float* importance, Block& block);

// Unlike std::clamp, turns NaN into `low`, so that the result can always be cast to an integer.
inline float clamp_code(float value, float low, float high) {
  return value > low ? (value < high ? value : high) : low;
}

inline float inverse_or_zero(float value) { return value == 0 ? 0 : 1 / value; }

// The first value of the greatest magnitude, with its sign.
inline float farthest_from_zero(const float* values, int count) {
  float extreme = 0;
  for (int i = 0; i < count; ++i) extreme = std::abs(values[i]) > std::abs(extreme) ? values[i] : extreme;
  return extreme;
}

// Rounds away from zero, because among subnormals the nearest factor could clip the largest group badly.
inline uint16_t covering_factor(float exact) {
  const uint16_t bits = f32_to_f16(exact);
  return std::abs(f16_to_f32(bits)) < std::abs(exact) ? bits + 1 : bits;
}

// The inverse of field(), into bytes that start zeroed.
template <int kBits>
void set_field(uint8_t* bytes, int index, int value) {
  bytes[index * kBits / 8] |= (value & ((1 << kBits) - 1)) << index * kBits % 8;
}

inline const float* advanced(const float* importance, int count) {
  return importance == nullptr ? nullptr : importance + count;
}

}  // namespace ridge::quant
