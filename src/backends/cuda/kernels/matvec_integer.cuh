#pragma once

#include "matvec.cuh"

// The arithmetic of matvec_integer.cu.
namespace ridge::backends::cuda {

// A lane's sums over its own columns: high and low bytes for the even row, then for the odd row.
using ByteSums = int[4];
// Four columns a word: the even and the odd row of one step, then of the next.
using ByteFragment = uint32_t[4];

// Shared memory holds [slice][16 columns][lane % 4][high, low][16 bytes].
constexpr int kSliceBytes = 2 * kSliceColumns;

#if RIDGE_AMPERE
// An mma sums over all four lanes of a row, which here hold blocks with different scales. So B's columns 2t and 2t + 1
// take the high and low bytes of lane t's block and zeros elsewhere, and each lane gets back its own sums.
struct TensorCoreDots {
  uint4 x[2] = {};

  RIDGE_INLINE void load(int slice) {
    const int lane = lane_index();
    if (lane / 8 != lane % 4) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) x[i] = read<uint4>(shared_memory, slice * kSliceBytes + i * 128 + lane / 4 * 16);
  }

  // `quarter` counts the lane's runs of eight columns.
  RIDGE_INLINE void add(ByteSums& sums, const ByteFragment& a, int quarter) const {
    const uint4& b = x[quarter / 2];
    mma_bytes(sums, a, quarter % 2 ? b.z : b.x, quarter % 2 ? b.w : b.y);
  }
};
#endif

struct Dp4aDots {
  uint4 x[2][2];

  RIDGE_INLINE void load(int slice) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      x[i / 2][i % 2] =
          read<uint4>(shared_memory, slice * kSliceBytes + i / 2 * 128 + lane_index() % 4 * 32 + i % 2 * 16);
    }
  }

  RIDGE_INLINE void add(ByteSums& sums, const ByteFragment& a, int quarter) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const uint4& b = x[quarter / 2][i % 2];
      asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sums[i]) : "r"(a[i / 2]), "r"(quarter % 2 ? b.z : b.x));
      asm("dp4a.u32.s32 %0, %1, %2, %0;" : "+r"(sums[i]) : "r"(a[2 + i / 2]), "r"(quarter % 2 ? b.w : b.y));
    }
  }
};

// Beside the bytes, shared memory holds [slice][16 columns]: the factor that undoes the scale, and the columns' sum.
// Where kSharedBook, it also holds the codebook.
template <class Dots, bool kSharedBook = false, int kWarps = kMatvecMaxWarps>
struct IntegerMethod {
  static constexpr int kTokens = 1;
  static constexpr bool kOrdered = false;
  static constexpr int kMaxWarps = kWarps;
  static constexpr int kSlicesAtOnce = (112 + kWarps - 1) / kWarps;  // 14,336 columns in one go
  Dots dots;
  float scaled[2] = {};  // for the even and the odd row
  float offsets[2] = {};

  RIDGE_INLINE static void prepare(const MatvecParams& p, Format format)
    requires kSharedBook
  {
    with_format<AllFormats>(format, [&](auto tag) {
      if constexpr (layout_of(tag.kFormat).entries != 0) SharedBook::fill<tag.kFormat>(p.book_offset, p.book_bytes);
    });
  }

  RIDGE_INLINE static void stage(const MatvecParams& p, int slice, int /*token*/, float4 x) {
    // Adding this rounds to an integer in the low bits. The 128 makes both bytes signed, once the low one is flipped.
    constexpr float kRounder = 0x1.8p23F + 128;
    const int lane = lane_index();
    const HalfRange range(warp_peak(peak_of(x)));
    const auto round = [&](float value) { return __float_as_uint(fmaf(value, range.scale / 2, kRounder)); };
    // A word of codes has a step's columns in the order 0, 2, 1, 3.
    const uint32_t first = __byte_perm(round(x.x), round(x.z), 0x5140),
                   last = __byte_perm(round(x.y), round(x.w), 0x5140);
    const int offset = slice * kSliceBytes + lane % 8 / 4 * 128 + lane / 8 * 32 + lane % 4 * 4;
    at<uint32_t>(shared_memory, offset) = __byte_perm(first, last, 0x7632);
    at<uint32_t>(shared_memory, offset + 16) = __byte_perm(first, last, 0x5410) ^ 0x80808080U;
    const float sum = warp_sum<4>((x.x + x.y) + (x.z + x.w));
    if (lane % 4 == 0) at<float2>(shared_memory, p.factors_offset + 64 * slice + 2 * lane) = {2 * range.unscale, sum};
  }

  template <Format kFormat>
  RIDGE_INLINE void add(const MatvecParams& p, const char* tile, int in_tile, int slice) {
    if constexpr (kFormat != Format::kHalf) {
      constexpr TileLayout kLayout = layout_of(kFormat);
      constexpr int kRuns = LaneScales<kFormat>::kRuns;
      const char* weights = tile + in_tile * kLayout.slice_bytes();
      LaneCodes<kFormat> codes;
      codes.load(weights);
      dots.load(slice);
      const auto bytes = [&](int step, int odd) {
        if constexpr (kSharedBook && layout_of(kFormat).entries != 0) {
          return codes.bytes(step, odd, SharedBook::at_offset<kFormat>(p.book_offset, p.book_bytes));
        } else {
          return codes.bytes(step, odd);
        }
      };
      ByteSums sums[kRuns] = {};
#pragma unroll
      for (int quarter = 0; quarter < 4; ++quarter) {
        const int step = 2 * quarter;
        dots.add(sums[quarter * kRuns / 4], {bytes(step, 0), bytes(step, 1), bytes(step + 1, 0), bytes(step + 1, 1)},
                 quarter);
      }
      const LaneScales<kFormat> scales(tile, weights);
      const float4 factors = read<float4>(shared_memory, p.factors_offset + 64 * slice + lane_index() % 4 * 16);
#pragma unroll
      for (int run = 0; run < kRuns; ++run) {
        const float input_sum = kRuns == 1 ? factors.y + factors.w : run == 0 ? factors.y : factors.w;
        const float2 scale = scales.exact_scale(run), offset = scales.exact_offset(run);
        const auto dot = [&](int odd) { return static_cast<float>(256 * sums[run][2 * odd] + sums[run][2 * odd + 1]); };
        if constexpr (is_common(kFormat) || kLayout.scales == Scales::kSuperNibbles) {
          scaled[0] = fmaf(dot(0) * scale.x, factors.x, scaled[0]);
          scaled[1] = fmaf(dot(1) * scale.y, factors.x, scaled[1]);
          offsets[0] = fmaf(offset.x, input_sum, offsets[0]);
          offsets[1] = fmaf(offset.y, input_sum, offsets[1]);
        } else {
          // Both rows have the same middle code, so it comes off before the scale.
          const float middle = input_sum * -layout_of(kFormat).middle();
          scaled[0] = fmaf(fmaf(dot(0), factors.x, middle), scale.x, scaled[0]);
          scaled[1] = fmaf(fmaf(dot(1), factors.x, middle), scale.y, scaled[1]);
        }
      }
    }
  }

  template <Format kFormat>
  RIDGE_INLINE void flush(const MatvecParams& /*p*/, float2* partials) {
    constexpr float kOddUnit = LaneCodes<kFormat>::kOddByteUnit;
    const float even = warp_sum<4>(fmaf(scaled[0], kCodeUnit, offsets[0]));
    const float odd = warp_sum<4>(fmaf(scaled[1], kCodeUnit * kOddUnit, offsets[1]));
    if (lane_index() % 4 == 0) partials[lane_index() / 4] = {even, odd};
    scaled[0] = scaled[1] = offsets[0] = offsets[1] = 0;
  }
};

}  // namespace ridge::backends::cuda
