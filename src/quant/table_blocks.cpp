// IQ4_NL, IQ4_XS and MXFP4: each four-bit code picks one of sixteen unevenly spaced levels.

#include <bit>

#include "quant/codebooks.h"
#include "quant/codec.h"
#include "quant/grid_search.h"

namespace ridge::quant {
namespace {

constexpr int kGroupValues = 32;

// The levels of a grid, from a table. Their midpoints are multiples of a half, so 2q rounded down names the nearest.
template <const int8_t (&kTable)[16]>
struct TableLevels {
  // NOLINTNEXTLINE(bugprone-signed-char-misuse): these are numbers
  static constexpr int kLowest = *std::ranges::min_element(kTable), kHighest = *std::ranges::max_element(kTable);
  static constexpr auto kCodes = [] {
    std::array<uint8_t, 2 * (kHighest - kLowest) + 1> codes = {};
    for (int half = 0; half < std::ssize(codes); ++half) {
      const auto distance = [half](int level) {
        const int quarters = 4 * (level - kLowest) - (2 * half + 1);
        return quarters * quarters;
      };
      codes[half] = std::ranges::min_element(kTable, {}, distance) - kTable;
    }
    return codes;
  }();

  static uint8_t code_of(float q) { return kCodes[static_cast<int>(2 * (clamp_code(q, kLowest, kHighest) - kLowest))]; }
  static Lanes nearest(Lanes q) {
    const auto level = [](float value) { return static_cast<float>(kTable[code_of(value)]); };
    return Lanes{level(q[0]), level(q[1]), level(q[2]), level(q[3])};
  }
};

using IQ4Search = GridSearch<kGroupValues, TableLevels<kIQ4Levels>>;
using MXFP4Search = GridSearch<kGroupValues, TableLevels<kMXFP4Levels>>;

void store_nibbles(const std::array<uint8_t, kGroupValues>& codes, uint8_t* low) {
  for (int i = 0; i < kGroupValues / 2; ++i) low[i] = codes[i] | codes[i + kGroupValues / 2] << 4;
}

template <class Block>
void decode_group(const Block& block, int group, float scale, const int8_t* levels, float* values) {
  for (int i = group * kGroupValues; i < (group + 1) * kGroupValues; ++i) {
    values[i] = scale * static_cast<float>(levels[block.code(i)]);
  }
}

float scale_of(uint8_t exponent) { return std::bit_cast<float>(BlockMXFP4{exponent}.scale_bits()); }

}  // namespace

void decode_block(const BlockIQ4_NL& block, float* values) {
  decode_group(block, 0, f16_to_f32(block.d), kIQ4Levels, values);
}

void encode_block(const float* values, const float* importance, BlockIQ4_NL& block) {
  const IQ4Search search(values, importance);
  block.d = covering_factor(best_signed_scale(search, values));
  store_nibbles(search.round_to({f16_to_f32(block.d)}), block.low);
}

void decode_block(const BlockIQ4_XS& block, float* values) {
  for (int group = 0; group < BlockIQ4_XS::kValues / kGroupValues; ++group) {
    decode_group(block, group, f16_to_f32(block.d) * static_cast<float>(block.scale(group)), kIQ4Levels, values);
  }
}

void encode_block(const float* values, const float* importance, BlockIQ4_XS& block) {
  const auto store = [&block](int group, int scale, const IQ4Search::Codes& codes) {
    set_field<4>(block.scales_low, group, scale + 32);
    set_field<2>(block.scales_high, group, (scale + 32) >> 4);
    store_nibbles(codes, block.low + group * kGroupValues / 2);
  };
  block.d = encode_signed_groups<IQ4Search, 32>(values, importance, store);
}

void decode_block(const BlockMXFP4& block, float* values) {
  decode_group(block, 0, scale_of(block.exponent), kMXFP4Levels, values);
}

// The specification's exponent clips the top of the largest value's octave, so its neighbours are tried too. Values
// that were MXFP4 before come back exactly.
void encode_block(const float* values, const float* importance, BlockMXFP4& block) {
  const auto largest = std::bit_cast<uint32_t>(std::abs(farthest_from_zero(values, kGroupValues)));
  constexpr int kLeast = 3;  // so that every scale tried has a finite inverse
  const int standard = std::max(static_cast<int>(largest >> 23) - 2, kLeast);
  const MXFP4Search search(values, importance);
  block.exponent = standard;
  Fit best = search.score({scale_of(standard)});
  for (const int exponent : {standard + 1, standard - 1}) {
    if (best.improve(search.score({scale_of(exponent)}))) block.exponent = exponent;
  }
  store_nibbles(search.round_to(best.grid), block.low);
}

}  // namespace ridge::quant
