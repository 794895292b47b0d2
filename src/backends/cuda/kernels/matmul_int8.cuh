#pragma once

#include "matmul.cuh"

// The arithmetic of matmul_int8.cu.
namespace ridge::backends::cuda {

// A slice of 8 tokens lies as
//   bytes  [2 blocks][token][step % 4][block % 2][step / 4][4 columns, in the order 0, 2, 1, 3]
//   scales [block][2 tokens]  both scales, then both times -kIntegerZero
//   sums   [token][16 columns]  of the rounded values, in f16
constexpr int kScalesOffset = 1024;
constexpr int kSumsOffset = kScalesOffset + 256;
constexpr int kGroupBytes = 8 * kInt8TokenBytes;
static_assert(kSumsOffset + 128 == kGroupBytes);

// A sum that starts at this number's bits can be read as a float with no conversion.
constexpr float kIntegerZero = 0x1.8p23F;
using IntegerSums = int[4];

// 16 columns: unsigned codes of the even and the odd row, times signed activations.
RIDGE_INLINE void mma_16(IntegerSums& s, uint32_t even, uint32_t odd, uint32_t x) {
#if RIDGE_AMPERE
  asm("mma.sync.aligned.m16n8k16.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
#else
  asm("mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%0,%1}, {%4}, {%6}, {%0,%1};\n"
      "mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32 {%2,%3}, {%5}, {%6}, {%2,%3};"
#endif
      : "+r"(s[0]), "+r"(s[1]), "+r"(s[2]), "+r"(s[3])
      : "r"(even), "r"(odd), "r"(x));
}

RIDGE_INLINE void mma_32(IntegerSums& s, const Fragment& a, uint32_t first, uint32_t last) {
#if RIDGE_AMPERE
  mma_bytes(s, a, first, last);
#else
  mma_16(s, a[0], a[1], first);
  mma_16(s, a[2], a[3], last);
#endif
}

// Here an mma takes one block of each row, so a lane reads a quarter of each of its four neighbours' blocks.
struct Int8Product {
  static constexpr int kTokenBytes = kInt8TokenBytes;
  static constexpr bool kLoopPerFormat = false;
  Fragment codes[4];
  float2 scales[4][2];  // [block][run], for the even and the odd row
  uint32_t offsets[2];  // the lane's own block: [row][run], in f16
  bool two_runs;

  template <Format kFormat>
  RIDGE_INLINE void load(const char* tile, int in_tile) {
    if constexpr (kFormat != Format::kHalf) {
      constexpr TileLayout kLayout = layout_of(kFormat);
      constexpr int kRuns = LaneScales<kFormat>::kRuns;
      constexpr float kOddUnit = kCodeUnit * LaneCodes<kFormat>::kOddByteUnit;
      const char* slice = tile + in_tile * kLayout.slice_bytes();
      const int lane = lane_index();
      const LaneScales<kFormat> own(tile, slice);
      const uint32_t first = bits_of(own.offset(0)), last = bits_of(own.offset(kRuns - 1));
      offsets[0] = __byte_perm(first, last, 0x5410);
      offsets[1] = __byte_perm(first, last, 0x7632);
      two_runs = kRuns == 2;
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        const int owner = lane / 4 * 4 + block;
#pragma unroll
        for (int run = 0; run < 2; ++run) {
          const uint2 rows = LaneCodes<kFormat>::bytes_of(slice, owner, 4 * run + lane % 4);
          codes[block][2 * run] = rows.x, codes[block][2 * run + 1] = rows.y;
          if (run >= kRuns) continue;
          const float2 scale = __half22float2(halves_of(__shfl_sync(kAllLanes, bits_of(own.scale(run)), owner)));
          scales[block][run] = {scale.x * kCodeUnit, scale.y * kOddUnit};
        }
      }
    }
  }

  template <int kGroups>
  RIDGE_INLINE void multiply(Sums (&sums)[kGroups], const char* staged) const {
    two_runs ? multiply_runs<2>(sums, staged) : multiply_runs<1>(sums, staged);
  }

  template <int kRuns, int kGroups>
  RIDGE_INLINE void multiply_runs(Sums (&sums)[kGroups], const char* staged) const {
    const int lane = lane_index(), zero = __float_as_int(kIntegerZero);
#pragma unroll
    for (int group = 0; group < kGroups; ++group, staged += kGroupBytes) {
      mma_8(sums[group], offsets[0], offsets[1], read<uint32_t>(staged, kSumsOffset + 4 * lane));
#pragma unroll
      for (int block = 0; block < 4; ++block) {
        const uint4 unit = read<uint4>(staged, block / 2 * kPlaneBytes + 16 * lane);
        const uint32_t x[2] = {block % 2 ? unit.z : unit.x, block % 2 ? unit.w : unit.y};
        const float4 token = read<float4>(staged, kScalesOffset + 64 * block + lane % 4 * 16);
#pragma unroll
        for (int run = 0; run < kRuns; ++run) {
          IntegerSums dots = {zero, zero, zero, zero};
          kRuns == 1 ? mma_32(dots, codes[block], x[0], x[1])
                     : mma_16(dots, codes[block][2 * run], codes[block][2 * run + 1], x[run]);
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const float dot = fmaf(__int_as_float(dots[i]), i % 2 ? token.y : token.x, i % 2 ? token.w : token.z);
            sums[group][i] = fmaf(dot, i / 2 ? scales[block][run].y : scales[block][run].x, sums[group][i]);
          }
        }
      }
    }
  }
};

}  // namespace ridge::backends::cuda
