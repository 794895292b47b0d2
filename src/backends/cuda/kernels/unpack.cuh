#pragma once

#include "matrix_parameters.h"
#include "tensor_core.cuh"

// Turns a slice of any format into f16 fragments.
//
// A code that is masked out of its word is already an f16: the subnormal code * 2^-24. One fused multiply-add then
// makes two weights. Packing multiplies each row's scales by the power of two that brings the largest near the top of
// f16's range, and RowPair::factor undoes that.
namespace ridge::backends::cuda {

inline constexpr int kPlaneBytes = 16 * kWarpLanes;
inline constexpr float kCodeUnit = 0x1p-24F;
inline constexpr float kOffsetUnit = 0x1p-16F;  // of a stored m, in the kAffine formats

template <Format kValue>
struct FormatTag {
  static constexpr Format kFormat = kValue;
};

// Calls `action` with the format as a FormatTag.
template <class Action>
RIDGE_INLINE void with_format(Format format, Action action) {
  if (format == Format::kQ4_K) return action(FormatTag<Format::kQ4_K>{});
  if (format == Format::kHalf) return action(FormatTag<Format::kHalf>{});
  if (format == Format::kQ6_K) return action(FormatTag<Format::kQ6_K>{});
  if (format == Format::kQ8_0) return action(FormatTag<Format::kQ8_0>{});
  if (format == Format::kQ4_0) return action(FormatTag<Format::kQ4_0>{});
  if (format == Format::kQ5_K) return action(FormatTag<Format::kQ5_K>{});
  if (format == Format::kQ5_0) return action(FormatTag<Format::kQ5_0>{});
  if (format == Format::kQ4_1) return action(FormatTag<Format::kQ4_1>{});
  return action(FormatTag<Format::kQ5_1>{});
}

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
    const auto word = [&](int index) {
      const int unit_bytes = kWords % 4 != 0 && index >= kWords - 2 ? 8 : 16;
      return read<uint32_t>(slice, index / 4 * kPlaneBytes + unit_bytes * lane + index % 4 * 4);
    };
    return {to_bytes(word, step, 0), to_bytes(word, step, 1)};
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

// A product of two f16 numbers for the even row and for the odd one. Where kPlain, the second factor is 1.
template <bool kPlain>
struct ScaleProduct {
  half2 first, second;

  RIDGE_INLINE half2 rounded() const { return kPlain ? first : __hmul2(first, second); }
  RIDGE_INLINE float2 exact() const {
    const float2 a = __half22float2(first), b = __half22float2(second);
    return kPlain ? a : float2{a.x * b.x, a.y * b.y};
  }
};

// weight = code * scale + offset, where `run` tells the lane's first 16 columns from its last.
template <Format kFormat>
class LaneScales {
  static constexpr Scales kScales = layout_of(kFormat).scales;
  static constexpr int kMiddle = 1 << (layout_of(kFormat).bits - 1);
  static constexpr int kOddMiddle = kMiddle * layout_of(kFormat).odd_row_unit();
  static constexpr bool kHasOffset = kScales == Scales::kAffine || kScales == Scales::kSuperAffine;

 public:
  static constexpr int kRuns = kScales == Scales::kSuperSymmetric ? 2 : 1;

  RIDGE_INLINE LaneScales(const char* tile, const char* slice) {
    constexpr uint32_t k1024 = 0x64006400U;  // in f16, 1024 + n has n in its low bits
    const char* scales = slice + layout_of(kFormat).code_bytes();
    const char* header = tile + layout_of(kFormat).header_offset();
    const int lane = lane_index();
    if constexpr (kScales == Scales::kSymmetric) {
      scale_[0].first = read<half2>(scales, 4 * lane);
    } else if constexpr (kScales == Scales::kAffine) {
      const uint2 both = read<uint2>(scales, 8 * lane);
      scale_[0].first = halves_of(both.x);
      offset_ = {halves_of(both.y), __float2half2_rn(kOffsetUnit)};
    } else if constexpr (kScales == Scales::kSuperAffine) {
      // Each row has a byte with s and the top two bits of m. A third byte has both rows' low nibbles of m.
      const uint2 super = read<uint2>(header, 8 * (lane / 4));
      const uint32_t bytes = __byte_perm(read<uint16_t>(scales, 2 * lane), 0, 0x4140);
      const uint32_t nibbles = read<uint8_t>(scales, 2 * kWarpLanes + lane) * 0x1001U & 0x000f000fU;
      scale_[0] = {__hsub2(halves_of(mask_or(bytes, 0x003f003fU, k1024)), halves_of(k1024)), halves_of(super.x)};
      offset_ = {halves_of(mask_or(bytes >> 2, 0x00300030U, nibbles)), halves_of(super.y)};
    } else {
      const half2 super = read<half2>(header, 4 * (lane / 4));
      const uint32_t bytes = read<uint32_t>(scales, 4 * lane);  // each is s + 128
      const half2 zero_point = halves_of(k1024 + 0x00800080U);
      scale_[0] = {__hsub2(halves_of(__byte_perm(bytes, k1024, 0x5150)), zero_point), super};
      scale_[1] = {__hsub2(halves_of(__byte_perm(bytes, k1024, 0x5352)), zero_point), super};
    }
  }

  RIDGE_INLINE half2 scale(int run) const { return scale_[run].rounded(); }
  RIDGE_INLINE half2 offset(int run) const {
    return kHasOffset ? offset_.rounded() : __hmul2(scale(run), halves_of(0x80008000U | kMiddle | kOddMiddle << 16));
  }

  RIDGE_INLINE float2 exact_scale(int run) const { return scale_[run].exact(); }
  RIDGE_INLINE float2 exact_offset(int run) const {
    const float2 scale = exact_scale(run);
    return kHasOffset ? offset_.exact() : float2{scale.x * (-kMiddle * kCodeUnit), scale.y * (-kOddMiddle * kCodeUnit)};
  }

 private:
  ScaleProduct<kScales == Scales::kSymmetric || kScales == Scales::kAffine> scale_[kRuns] = {};
  ScaleProduct<false> offset_ = {};
};

// Step j of lane 4g + t gets columns 32t + 4j to 32t + 4j + 3, with row 2g as A's row g and 2g + 1 as its row g + 8.
template <Format kFormat>
RIDGE_INLINE void unpack(const char* tile, int slice_in_tile, Fragment (&steps)[kSliceSteps]) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  const char* slice = tile + slice_in_tile * kLayout.slice_bytes();
  Codes<kLayout.bits> codes;
  codes.load(slice);
#pragma unroll
  for (int i = 0; i < 4 * kSliceSteps; ++i) steps[i / 4][i % 4] = codes.get(i / 2, i % 2);
  if constexpr (kFormat != Format::kHalf) {
    const LaneScales<kFormat> scales(tile, slice);
#pragma unroll
    for (int i = 0; i < 4 * kSliceSteps; ++i) {
      const int run = i * scales.kRuns / (4 * kSliceSteps);
      const auto of_row = [&](half2 both) { return i % 2 ? __high2half2(both) : __low2half2(both); };
      uint32_t& pair = steps[i / 4][i % 4];
      pair = bits_of(__hfma2(halves_of(pair), of_row(scales.scale(run)), of_row(scales.offset(run))));
    }
  }
}

}  // namespace ridge::backends::cuda
