#pragma once

#include <arm_neon.h>

#include "backends/cpu/isa/vectors.h"

// NEON with the dot product, and with i8mm where the build allows it. portable.h documents what an instruction set
// defines.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr int kInt8TileTokens = 8;
inline constexpr int kFloatTileTokens = 8;
inline constexpr bool kUnrollsGroups = true;

RIDGE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return vfmaq_f32(c, a, b); }
RIDGE_INLINE Words broadcast_word(const void* source) { return vdupq_n_u32(load<uint32_t>(source)); }
RIDGE_INLINE Floats load_f16(const void* source) { return vcvt_f32_f16(load<float16x4_t>(source)); }
RIDGE_INLINE Words load_u16(const void* source) { return vmovl_u16(load<uint16x4_t>(source)); }
RIDGE_INLINE void store_f16(void* target, Floats x) { store(target, vcvt_f16_f32(x)); }

RIDGE_INLINE Ints load_i8(const void* source) {
  return vmovl_s16(vget_low_s16(vmovl_s8(vcreate_s8(load<uint32_t>(source)))));
}

RIDGE_INLINE void store_i8(void* target, Ints x) {
  const int16x4_t shorts = vmovn_s32(x);
  store(target, vget_lane_u32(vreinterpret_u32_s8(vmovn_s16(vcombine_s16(shorts, shorts))), 0));
}

RIDGE_INLINE Words look_up(const uint8_t (&table)[16], Words indices) {
  return as<Words>(vqtbl1q_u8(vld1q_u8(table), as<uint8x16_t>(indices)));
}

RIDGE_INLINE Words gather(const uint32_t* table, Words indices) {
  return Words{table[indices[0]], table[indices[1]], table[indices[2]], table[indices[3]]};
}

// Both sides are signed, which codes up to 127 are as they stand.
template <int kCentreOfCodes>
class Dot {
 public:
  static constexpr int kCentre = kCentreOfCodes;

  RIDGE_INLINE void add(int /*step*/, Words codes, Words activations) {
    sum_ = vdotq_s32(sum_, as<int8x16_t>(codes), as<int8x16_t>(activations));
  }

  RIDGE_INLINE Ints total() const { return sum_; }

 private:
  int32x4_t sum_{};
};

template <int kLargestCode>
using DotFor = Dot<kLargestCode <= INT8_MAX ? 0 : 128>;

#ifdef __ARM_FEATURE_MATMUL_INT8

inline constexpr const char* kName = "NEON i8mm";

// smmla multiplies eight columns of two tokens by those of two rows. An odd last token is paired with itself.
template <int kCentre, int kGroup>
struct Tile<Dot<kCentre>, kGroup> {
  RIDGE_INLINE void set(int vector, const Words (&codes)[kGroup / 4]) {
    RIDGE_UNROLL
    for (int eight = 0; eight < kGroup / 8; ++eight) {
      row_pairs[eight][2 * vector] = as<int8x16_t>(vzip1q_u32(codes[2 * eight], codes[2 * eight + 1]));
      row_pairs[eight][2 * vector + 1] = as<int8x16_t>(vzip2q_u32(codes[2 * eight], codes[2 * eight + 1]));
    }
  }

  template <int kStride, int kTokens>
  RIDGE_INLINE void multiply(const int8_t* x, Ints (&dots)[kTokens][2]) const {
    RIDGE_UNROLL
    for (int token = 0; token < kTokens; token += 2) {
      const int partner = token + 1 < kTokens ? token + 1 : token;
      int32x4_t squares[4] = {};  // each is [2 tokens][2 rows]
      RIDGE_UNROLL
      for (int eight = 0; eight < kGroup / 8; ++eight) {
        const int8_t* columns = x + eight * 8;
        const int8x16_t both = vcombine_s8(vld1_s8(columns + token * kStride), vld1_s8(columns + partner * kStride));
        RIDGE_UNROLL
        for (int pair = 0; pair < 4; ++pair) squares[pair] = vmmlaq_s32(squares[pair], both, row_pairs[eight][pair]);
      }
      RIDGE_UNROLL
      for (int vector = 0; vector < 2; ++vector) {
        const auto low = as<int64x2_t>(squares[2 * vector]);
        const auto high = as<int64x2_t>(squares[2 * vector + 1]);
        dots[partner][vector] = as<Ints>(vzip2q_s64(low, high));
        dots[token][vector] = as<Ints>(vzip1q_s64(low, high));
      }
    }
  }

  int8x16_t row_pairs[kGroup / 8][4];
};

#else

inline constexpr const char* kName = "NEON dot product";

// One load of a token's activations serves four steps, since sdot can take any word of a register.
template <int kCentre, int kGroup>
struct Tile<Dot<kCentre>, kGroup> {
  RIDGE_INLINE void set(int vector, const Words (&codes)[kGroup / 4]) {
    RIDGE_UNROLL
    for (int step = 0; step < kGroup / 4; ++step) steps[vector][step] = as<int8x16_t>(codes[step]);
  }

  template <int kStride, int kTokens>
  RIDGE_INLINE void multiply(const int8_t* x, Ints (&dots)[kTokens][2]) const {
    RIDGE_UNROLL
    for (int first = 0; first < kGroup / 4; first += 4) {
      RIDGE_UNROLL
      for (int token = 0; token < kTokens; ++token) {
        const int8x16_t sixteen = vld1q_s8(x + token * kStride + first * 4);
        RIDGE_UNROLL
        for (int vector = 0; vector < 2; ++vector) {
          const int8x16_t* codes = steps[vector] + first;
          int32x4_t sum = first == 0 ? Ints{} : dots[token][vector];
          sum = vdotq_laneq_s32(vdotq_laneq_s32(sum, codes[0], sixteen, 0), codes[1], sixteen, 1);
          dots[token][vector] = vdotq_laneq_s32(vdotq_laneq_s32(sum, codes[2], sixteen, 2), codes[3], sixteen, 3);
        }
      }
    }
  }

  int8x16_t steps[2][kGroup / 4];
};

#endif

}  // namespace ridge::backends::cpu::RIDGE_ISA
