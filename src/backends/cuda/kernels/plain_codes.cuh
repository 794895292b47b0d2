#pragma once

#include "primitives.cuh"

// How a lane's codes lie in a slice, where they are plain integers of four bits or more.
namespace ridge::backends::cuda {

inline constexpr int kPlaneBytes = 16 * kWarpLanes;

// Where the bits above the fourth lie. `pair` counts a lane's 16 pairs of columns. Rotating the word right brings
// both rows' high bits next to their nibbles.
template <int kBits>
struct HighBits {
  static constexpr int kWidth = kBits - 4;
  static constexpr int kPairsPerWord = 8 / kWidth;
  static constexpr uint32_t kEvenMask = ((1U << kWidth) - 1) * 0x00100010U;

  RIDGE_INLINE static constexpr int word(int pair) { return 8 + pair / kPairsPerWord; }
  RIDGE_INLINE static constexpr int rotation(int pair) {
    constexpr int kPerNibble = kPairsPerWord / 2;
    return pair / 2 % kPerNibble * kWidth + pair % 2 * 8;
  }
};

// A lane's 64 codes.
template <int kBits>
struct Codes {
  static constexpr int kWords = 2 * kBits;
  uint32_t words[kWords];

  RIDGE_INLINE void load(const char* slice) {
#pragma unroll
    for (int plane = 0; plane < kWords / 4; ++plane) {
      const uint4 unit = read<uint4>(slice, plane * kPlaneBytes + 16 * lane_index());
      words[4 * plane] = unit.x, words[4 * plane + 1] = unit.y, words[4 * plane + 2] = unit.z;
      words[4 * plane + 3] = unit.w;
    }
    if constexpr (kWords % 4 != 0) {
      const uint2 unit = read<uint2>(slice, kWords / 4 * kPlaneBytes + 8 * lane_index());
      words[kWords - 2] = unit.x, words[kWords - 1] = unit.y;
    }
  }

  // Columns 2 * pair and 2 * pair + 1 of the lane's even or odd row.
  RIDGE_INLINE uint32_t get(int pair, int odd) const {
    if constexpr (kBits == 16) {
      return words[2 * pair + odd];
    } else if constexpr (kBits == 8) {
      return odd ? __byte_perm(words[pair], 0, 0x4341) : words[pair] & 0x00ff00ffU;
    } else {
      const uint32_t nibbles = words[pair / 2] >> (pair % 2 * 8) & 0x000f000fU << 4 * odd;
      if constexpr (kBits == 4) {
        return nibbles;
      } else {
        using High = HighBits<kBits>;
        const uint32_t word = words[High::word(pair)];
        return mask_or(__funnelshift_r(word, word, High::rotation(pair)), High::kEvenMask << 4 * odd, nibbles);
      }
    }
  }

  // The four codes of a step as bytes, in the order 0, 2, 1, 3. The odd row's scale expects kOddByteUnit times these.
  static constexpr int kOddByteUnit = kBits == 5 || kBits == 6 ? 16 : 1;
  RIDGE_INLINE uint32_t bytes(int step, int odd) const {
    return to_bytes([this](int index) { return words[index]; }, step, odd);
  }

  // The same for both rows of any lane, straight from the slice.
  RIDGE_INLINE static uint2 bytes_of(const char* slice, int lane, int step) {
    const auto word = [&](int index) { return word_of(slice, lane, index); };
    return {to_bytes(word, step, 0), to_bytes(word, step, 1)};
  }

  RIDGE_INLINE static uint32_t word_of(const char* slice, int lane, int index) {
    const int unit_bytes = kWords % 4 != 0 && index >= kWords - 2 ? 8 : 16;
    return read<uint32_t>(slice, index / 4 * kPlaneBytes + unit_bytes * lane + index % 4 * 4);
  }

  template <class Word>
  RIDGE_INLINE static uint32_t to_bytes(Word word, int step, int odd) {
    if constexpr (kBits == 8) {
      return __byte_perm(word(2 * step), word(2 * step + 1), odd ? 0x7351 : 0x6240);
    } else if constexpr (kBits == 4) {
      return word(step) & 0x0f0f0f0fU << 4 * odd;
    } else {
      using High = HighBits<kBits>;
      const uint32_t high = word(High::word(2 * step));
      return mask_or(__funnelshift_r(high, high, High::rotation(2 * step) + 4 * odd), High::kEvenMask * 0x101U,
                     word(step) >> 4 * odd & 0x0f0f0f0fU);
    }
  }
};

}  // namespace ridge::backends::cuda
