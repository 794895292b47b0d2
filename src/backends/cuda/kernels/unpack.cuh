#pragma once

#include "format_lists.cuh"
#include "low_bit_codes.cuh"
#include "matrix_parameters.h"
#include "tensor_core.cuh"

// Turns a slice of any format into f16 fragments.
//
// A code that is masked out of its word is already an f16: the subnormal code * 2^-24. One fused multiply-add then
// makes two weights. Packing multiplies each row's scales by the power of two that brings the largest near the top of
// f16's range, and RowPair::factor undoes that.
namespace ridge::backends::cuda {

inline constexpr float kCodeUnit = 0x1p-24F;
inline constexpr float kOffsetUnit = 0x1p-16F;  // of a stored m, in the kAffine formats

template <Format kFormat>
using LaneCodes = std::conditional_t<is_common(kFormat), Codes<layout_of(kFormat).bits>, LowBitCodes<kFormat>>;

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
  static constexpr int kMiddle = layout_of(kFormat).middle();
  static constexpr int kOddMiddle = kMiddle * layout_of(kFormat).odd_row_unit();
  static constexpr bool kHasOffset =
      kScales == Scales::kAffine || kScales == Scales::kSuperAffine || kScales == Scales::kSuperNibbles;
  static constexpr uint32_t k1024 = 0x64006400U;  // in f16, 1024 + n has n in its low bits

 public:
  static constexpr int kRuns = layout_of(kFormat).runs;

  RIDGE_INLINE LaneScales(const char* tile, const char* slice) {
    const char* scales = slice + layout_of(kFormat).code_bytes();
    const char* header = tile + layout_of(kFormat).header_offset();
    const int lane = lane_index();
    if constexpr (kScales == Scales::kSymmetric) {
      scale_[0].first = read<half2>(scales, 4 * lane);
    } else if constexpr (kScales == Scales::kAffine) {
      const uint2 both = read<uint2>(scales, 8 * lane);
      scale_[0].first = halves_of(both.x);
      offset_[0] = {halves_of(both.y), __float2half2_rn(kOffsetUnit)};
    } else if constexpr (kScales == Scales::kSuperAffine) {
      // Each row has a byte with s and the top two bits of m. A third byte has both rows' low nibbles of m.
      const uint2 super = read<uint2>(header, 8 * (lane / 4));
      const uint32_t bytes = __byte_perm(read<uint16_t>(scales, 2 * lane), 0, 0x4140);
      const uint32_t nibbles = read<uint8_t>(scales, 2 * kWarpLanes + lane) * 0x1001U & 0x000f000fU;
      scale_[0] = {small_integers(bytes, 0x003f003fU), halves_of(super.x)};
      offset_[0] = {halves_of(mask_or(bytes >> 2, 0x00300030U, nibbles)), halves_of(super.y)};
    } else if constexpr (kScales == Scales::kPowerOfTwo) {
      scale_[0].first = halves_of(__byte_perm(read<uint16_t>(scales, 2 * lane), 0, 0x1404));
    } else if constexpr (kScales == Scales::kSuperNibbles) {
      // [row][run], with s in the low nibble.
      const uint2 super = read<uint2>(header, 8 * (lane / 4));
      const uint32_t bytes = read<uint32_t>(scales, 4 * lane);
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        scale_[run] = {small_integers(bytes >> 8 * run, 0x000f000fU), halves_of(super.x)};
        offset_[run] = {halves_of(bytes >> (8 * run + 4) & 0x000f000fU), halves_of(super.y)};
      }
    } else if constexpr (kScales == Scales::kSuperOdd) {
      // Nibbles as [row][run]. The product shifts both rows' left by one, each in its own half.
      const half2 super = read<half2>(header, 4 * (lane / 4));
      const uint32_t nibbles = kRuns == 1 ? read<uint8_t>(scales, lane) * 0x2002U
                                          : __byte_perm(read<uint16_t>(scales, 2 * lane), 0, 0x4140) * 2;
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const uint32_t odd = mask_or(nibbles >> 4 * run, 0x001e001eU, k1024 + 0x00010001U);
        scale_[run] = {__hsub2(halves_of(odd), halves_of(k1024)), super};
      }
    } else {
      // [run][row], each s + 128.
      const half2 super = read<half2>(header, 4 * (lane / 4));
      const uint32_t bytes = kRuns == 1 ? read<uint16_t>(scales, 2 * lane) : read<uint32_t>(scales, 4 * lane);
      const half2 zero_point = halves_of(k1024 + 0x00800080U);
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        scale_[run] = {__hsub2(halves_of(__byte_perm(bytes, k1024, 0x5150 + 0x202 * run)), zero_point), super};
      }
    }
  }

  RIDGE_INLINE half2 scale(int run) const { return scale_[run].rounded(); }
  RIDGE_INLINE half2 offset(int run) const {
    return kHasOffset ? offset_[run].rounded()
                      : __hmul2(scale(run), halves_of(0x80008000U | kMiddle | kOddMiddle << 16));
  }

  RIDGE_INLINE float2 exact_scale(int run) const { return scale_[run].exact(); }
  RIDGE_INLINE float2 exact_offset(int run) const {
    const float2 scale = exact_scale(run);
    return kHasOffset ? offset_[run].exact()
                      : float2{scale.x * (-kMiddle * kCodeUnit), scale.y * (-kOddMiddle * kCodeUnit)};
  }

 private:
  RIDGE_INLINE static half2 small_integers(uint32_t bits, uint32_t mask) {
    return __hsub2(halves_of(mask_or(bits, mask, k1024)), halves_of(k1024));
  }

  ScaleProduct<layout_of(kFormat).header_bytes == 0> scale_[kRuns] = {};
  ScaleProduct<false> offset_[kRuns] = {};
};

// Step j of lane 4g + t gets columns 32t + 4j to 32t + 4j + 3, with row 2g as A's row g and 2g + 1 as its row g + 8.
template <Format kFormat>
RIDGE_INLINE void unpack(const char* tile, int slice_in_tile, Fragment (&steps)[kSliceSteps]) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  const char* slice = tile + slice_in_tile * kLayout.slice_bytes();
  LaneCodes<kFormat> codes;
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
