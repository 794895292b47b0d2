// Q4_0, Q4_1, Q5_0, Q5_1 and Q8_0: 32 values under one scale. Without importances the scale comes from the block's
// extremes with the rounding that other GGUF writers use, so the same weights give the same bytes.

#include <algorithm>
#include <array>
#include <cmath>

#include "base/half.h"
#include "quant/codec.h"
#include "quant/grid_search.h"

namespace ridge::quant {
namespace {

constexpr int kValues = 32;
constexpr int kHalf = kValues / 2;

using Codes = std::array<uint8_t, kValues>;

template <class Block>
constexpr bool kHasFifthBit = requires(Block block) { block.high; };

template <class Block>
constexpr int kLevels = kHasFifthBit<Block> ? 32 : 16;

template <class Block>
Codes unpack(const Block& block) {
  Codes codes;
  for (int i = 0; i < kHalf; ++i) {
    codes[i] = block.low[i] & 15;
    codes[i + kHalf] = block.low[i] >> 4;
  }
  if constexpr (kHasFifthBit<Block>) {
    for (int i = 0; i < kValues; ++i) codes[i] |= (block.high >> i & 1) << 4;
  }
  return codes;
}

template <class Block>
void store_codes(const Codes& codes, Block& block) {
  for (int i = 0; i < kHalf; ++i) block.low[i] = (codes[i] & 15) | (codes[i + kHalf] & 15) << 4;
  if constexpr (kHasFifthBit<Block>) {
    for (int i = 0; i < kValues; ++i) block.high |= static_cast<uint32_t>(codes[i] >> 4) << i;
  }
}

// Stores the whole part of (value - origin) / scale + bias.
template <class Block>
void pack(const float* values, float origin, float scale, float bias, Block& block) {
  const float inverse = inverse_or_zero(scale);
  Codes codes;
  for (int i = 0; i < kValues; ++i) {
    codes[i] = static_cast<uint8_t>(clamp_code((values[i] - origin) * inverse + bias, 0, kLevels<Block> - 1));
  }
  block.d = f32_to_f16(scale);
  store_codes(codes, block);
}

template <class Block>
void decode_centred(const Block& block, float* values) {
  constexpr int kCentre = kLevels<Block> / 2;
  const Codes codes = unpack(block);
  const float d = f16_to_f32(block.d);
  for (int i = 0; i < kValues; ++i) values[i] = d * static_cast<float>(codes[i] - kCentre);
}

template <class Block>
void decode_with_min(const Block& block, float* values) {
  const Codes codes = unpack(block);
  const float d = f16_to_f32(block.d);
  const float min = f16_to_f32(block.min);
  for (int i = 0; i < kValues; ++i) values[i] = d * static_cast<float>(codes[i]) + min;
}

// There is one more negative code than positive, so the scale's sign sends the extreme value to that side.
template <class Block>
void encode_centred(const float* values, const float* importance, Block& block) {
  constexpr int kCentre = kLevels<Block> / 2;
  if (importance == nullptr)
    return pack(values, 0, farthest_from_zero(values, kValues) / -kCentre, kCentre + 0.5F, block);
  const GridSearch<kValues, EvenLevels<-kCentre, kCentre - 1>> search(values, importance);
  block.d = f32_to_f16(best_signed_scale(search, values));
  store_codes(search.round_to({f16_to_f32(block.d)}), block);
}

template <class Block>
void encode_with_min(const float* values, const float* importance, Block& block) {
  if (importance == nullptr) {
    const auto [low, high] = std::minmax_element(values, values + kValues);
    block.min = f32_to_f16(*low);
    return pack(values, *low, (*high - *low) / (kLevels<Block> - 1), 0.5F, block);
  }
  const GridSearch<kValues, EvenLevels<0, kLevels<Block> - 1>> search(values, importance);
  const Grid grid = best_grid(search, values);
  block.d = f32_to_f16(grid.scale);
  block.min = f32_to_f16(-grid.min);
  store_codes(search.round_to({f16_to_f32(block.d), -f16_to_f32(block.min)}), block);
}

}  // namespace

void decode_block(const BlockQ4_0& block, float* values) { decode_centred(block, values); }
void decode_block(const BlockQ5_0& block, float* values) { decode_centred(block, values); }
void decode_block(const BlockQ4_1& block, float* values) { decode_with_min(block, values); }
void decode_block(const BlockQ5_1& block, float* values) { decode_with_min(block, values); }

void encode_block(const float* values, const float* importance, BlockQ4_0& block) {
  encode_centred(values, importance, block);
}
void encode_block(const float* values, const float* importance, BlockQ5_0& block) {
  encode_centred(values, importance, block);
}
void encode_block(const float* values, const float* importance, BlockQ4_1& block) {
  encode_with_min(values, importance, block);
}
void encode_block(const float* values, const float* importance, BlockQ5_1& block) {
  encode_with_min(values, importance, block);
}

void decode_block(const BlockQ8_0& block, float* values) {
  const float d = f16_to_f32(block.d);
  for (int i = 0; i < kValues; ++i) values[i] = d * static_cast<float>(block.codes[i]);
}

void encode_block(const float* values, BlockQ8_0& block) {
  constexpr float kTop = 127;
  const float scale = std::abs(farthest_from_zero(values, kValues)) / kTop;
  const float inverse = inverse_or_zero(scale);
  block.d = f32_to_f16(scale);
  for (int i = 0; i < kValues; ++i) {
    block.codes[i] = static_cast<int8_t>(std::round(clamp_code(values[i] * inverse, -kTop, kTop)));
  }
}

}  // namespace ridge::quant
