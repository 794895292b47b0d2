// Q2_K to Q6_K: 256 values in groups, whose scales are small integers under one binary16 factor.
// An encoder finds each group's best grid, derives the factor from the largest, and then lets each group pick again
// among the neighbouring grids that the block can really hold.

#include <algorithm>
#include <array>

#include "base/half.h"
#include "quant/codec.h"
#include "quant/grid_search.h"

namespace ridge::quant {
namespace {

// Q4_K and Q5_K.
constexpr int kGroups = 8;
constexpr int kGroupValues = 32;

template <class Block>
constexpr bool kHasHighBits = requires(Block block) { block.high; };

template <class Block>
void decode_with_mins(const Block& block, float* values) {
  const float d = f16_to_f32(block.d);
  const float dmin = f16_to_f32(block.dmin);
  for (int group = 0; group < kGroups; ++group) {
    const GroupScale entry = group_scale(block.scales, group);
    const Grid grid = {d * static_cast<float>(entry.scale), dmin * static_cast<float>(entry.min)};
    std::array<uint8_t, kGroupValues> codes;
    for (int i = 0; i < kGroupValues; ++i) {
      codes[i] = block.low[group / 2 * kGroupValues + i] >> (group % 2 * 4) & 15;
      if constexpr (kHasHighBits<Block>) codes[i] |= (block.high[i] >> group & 1) << 4;
    }
    for (const uint8_t code : codes) *values++ = grid.scale * static_cast<float>(code) - grid.min;
  }
}

template <class Block>
void store_group(int group, GroupScale entry, const uint8_t* codes, Block& block) {
  if (group < 4) {
    block.scales[group] |= entry.scale;
    block.scales[group + 4] |= entry.min;
  } else {
    block.scales[group + 4] = (entry.scale & 15) | (entry.min & 15) << 4;
    block.scales[group - 4] |= entry.scale >> 4 << 6;
    block.scales[group] |= entry.min >> 4 << 6;
  }
  for (int i = 0; i < kGroupValues; ++i) {
    block.low[group / 2 * kGroupValues + i] |= (codes[i] & 15) << (group % 2 * 4);
    if constexpr (kHasHighBits<Block>) block.high[i] |= codes[i] >> 4 << group;
  }
}

template <class Search>
GroupScale best_entry(const Search& search, Grid wanted, float d, float dmin, int top_scale) {
  const Neighbours scales(wanted.scale, d, 0, top_scale);
  const Neighbours mins(wanted.min, dmin, 0, top_scale);
  Fit best;
  GroupScale entry = {};
  for (int scale = scales.first; scale <= scales.last; ++scale) {
    for (int min = mins.first; min <= mins.last; ++min) {
      if (best.improve(search.score({d * scale, dmin * min}))) entry = {scale, min};
    }
  }
  return entry;
}

void store_low_pairs(int group, const uint8_t* codes, uint8_t* low) {
  for (int i = 0; i < 16; ++i) low[group / 8 * 32 + group % 2 * 16 + i] |= (codes[i] & 3) << group % 8 / 2 * 2;
}

void store_group(int group, GroupScale entry, const uint8_t* codes, BlockQ2_K& block) {
  block.scales[group] = entry.scale | entry.min << 4;
  store_low_pairs(group, codes, block.low);
}

template <class Search, int kTopScale, class Block>
void encode_with_mins(const float* values, const float* importance, Block& block) {
  constexpr int kCount = Block::kValues / Search::kValues;
  std::array<Search, kCount> searches;
  std::array<Grid, kCount> wanted;
  Grid largest;
  for (int group = 0; group < kCount; ++group, values += Search::kValues) {
    searches[group] = Search(values, advanced(importance, group * Search::kValues));
    wanted[group] = best_grid(searches[group], values);
    largest = {std::max(largest.scale, wanted[group].scale), std::max(largest.min, wanted[group].min)};
  }
  block.d = covering_factor(largest.scale / kTopScale);
  block.dmin = covering_factor(largest.min / kTopScale);
  const float d = f16_to_f32(block.d);
  const float dmin = f16_to_f32(block.dmin);
  for (int group = 0; group < kCount; ++group) {
    const GroupScale entry = best_entry(searches[group], wanted[group], d, dmin, kTopScale);
    store_group(group, entry, searches[group].round_to({d * entry.scale, dmin * entry.min}).data(), block);
  }
}

// Q6_K.
constexpr int kSignedGroups = 16;
constexpr int kSignedGroupValues = 16;
constexpr int kCentre = 32;

// Where a group's codes start in `low` and `high`, and how far up each byte they lie.
struct Placement {
  explicit Placement(int group)
      : low(group / 8 * 64 + group % 4 * 16),
        low_shift(group % 8 / 4 * 4),
        high(group / 8 * 32 + group % 2 * 16),
        high_shift(group % 8 / 2 * 2) {}

  int low;
  int low_shift;
  int high;
  int high_shift;
};

}  // namespace

void decode_block(const BlockQ4_K& block, float* values) { decode_with_mins(block, values); }
void decode_block(const BlockQ5_K& block, float* values) { decode_with_mins(block, values); }

void encode_block(const float* values, const float* importance, BlockQ4_K& block) {
  encode_with_mins<GridSearch<kGroupValues, EvenLevels<0, 15>>, 63>(values, importance, block);
}

void encode_block(const float* values, const float* importance, BlockQ5_K& block) {
  encode_with_mins<GridSearch<kGroupValues, EvenLevels<0, 31>>, 63>(values, importance, block);
}

void decode_block(const BlockQ2_K& block, float* values) {
  const float d = f16_to_f32(block.d);
  const float dmin = f16_to_f32(block.dmin);
  for (int i = 0; i < BlockQ2_K::kValues; ++i) {
    const int entry = block.scales[i / 16];
    values[i] =
        d * static_cast<float>(entry & 15) * static_cast<float>(block.code(i)) - dmin * static_cast<float>(entry >> 4);
  }
}

void encode_block(const float* values, const float* importance, BlockQ2_K& block) {
  encode_with_mins<GridSearch<16, EvenLevels<0, 3>>, 15>(values, importance, block);
}

void decode_block(const BlockQ3_K& block, float* values) {
  const float d = f16_to_f32(block.d);
  for (int group = 0; group < 16; ++group) {
    const float scale = d * static_cast<float>(block.scale(group));
    for (int i = 16 * group; i < 16 * group + 16; ++i) values[i] = scale * static_cast<float>(block.code(i) - 4);
  }
}

void encode_block(const float* values, const float* importance, BlockQ3_K& block) {
  using Search = GridSearch<16, EvenLevels<-4, 3>>;
  block.d = encode_signed_groups<Search, 32>(values, importance, [&](int group, int scale, const Search::Codes& codes) {
    block.scales[group % 8] |= ((scale + 32) & 15) << group / 8 * 4;
    block.scales[8 + group % 4] |= (scale + 32) >> 4 << group / 4 * 2;
    store_low_pairs(group, codes.data(), block.low);
    for (int i = 0; i < 16; ++i) block.high[group % 2 * 16 + i] |= codes[i] >> 2 << group / 2;
  });
}

void decode_block(const BlockQ6_K& block, float* values) {
  const float d = f16_to_f32(block.d);
  for (int group = 0; group < kSignedGroups; ++group) {
    const Placement at(group);
    const float scale = d * static_cast<float>(block.scales[group]);
    std::array<uint8_t, kSignedGroupValues> codes;
    for (int i = 0; i < kSignedGroupValues; ++i) {
      codes[i] = (block.low[at.low + i] >> at.low_shift & 15) | (block.high[at.high + i] >> at.high_shift & 3) << 4;
    }
    for (const uint8_t code : codes) *values++ = scale * static_cast<float>(code - kCentre);
  }
}

void encode_block(const float* values, const float* importance, BlockQ6_K& block) {
  using Search = GridSearch<kSignedGroupValues, EvenLevels<-kCentre, kCentre - 1>>;
  block.d =
      encode_signed_groups<Search, 128>(values, importance, [&](int group, int scale, const Search::Codes& codes) {
        block.scales[group] = static_cast<int8_t>(scale);
        const Placement at(group);
        for (int i = 0; i < kSignedGroupValues; ++i) {
          block.low[at.low + i] |= (codes[i] & 15) << at.low_shift;
          block.high[at.high + i] |= codes[i] >> 4 << at.high_shift;
        }
      });
}

}  // namespace ridge::quant
