#pragma once

#include <cstdint>

// The layouts of Q2_K, Q3_K, MXFP4 and the IQ types, in the terms of blocks.h. Their tables are in codebooks.h.
// CUDA kernels include this file too, so it includes no other of Ridge's.

#ifdef __CUDACC__
#define RIDGE_BLOCK_READER __host__ __device__ constexpr
#else
#define RIDGE_BLOCK_READER constexpr
#endif

namespace ridge::quant {

// Field `index` of an array of kBits-bit fields, lowest first.
template <int kBits>
RIDGE_BLOCK_READER int field(const uint8_t* bytes, int index) {
  return bytes[index * kBits / 8] >> index * kBits % 8 & ((1 << kBits) - 1);
}

// Eight values of a codebook type: d * kUnit * (2 * scale + 1) * v. In IQ2 and IQ3, v is a value of an entry, negated
// where `signs` has its bit set. In IQ1 it is 8 times the entry's value, plus 1 if `signs` is 0 and else minus 1.
struct Octet {
  int entries[2];  // the second only where entries have four values
  int signs;
  int scale;
};

// Seven stored signs imply the eighth, which makes the number of negative values even.
RIDGE_BLOCK_READER int with_even_parity(int seven) { return seven | (0x6996 >> ((seven ^ seven >> 4) & 15) & 1) << 7; }

#pragma pack(push, 1)

// With g = i / 16: (d * (scales[g] & 15)) * q - dmin * (scales[g] >> 4).
struct BlockQ2_K {
  static constexpr int kValues = 256;
  uint8_t scales[16];
  uint8_t low[64];
  uint16_t d;
  uint16_t dmin;

  RIDGE_BLOCK_READER int code(int i) const { return low[i / 128 * 32 + i % 32] >> i % 128 / 32 * 2 & 3; }
};

// (d * scale(i / 16)) * (q - 4).
struct BlockQ3_K {
  static constexpr int kValues = 256;
  uint8_t high[32];
  uint8_t low[64];
  uint8_t scales[12];
  uint16_t d;

  RIDGE_BLOCK_READER int code(int i) const {
    return (low[i / 128 * 32 + i % 32] >> i % 128 / 32 * 2 & 3) | (high[i % 32] >> i / 32 & 1) << 2;
  }
  RIDGE_BLOCK_READER int scale(int group) const {
    return ((scales[group % 8] >> group / 8 * 4 & 15) | (scales[8 + group % 4] >> group / 4 * 2 & 3) << 4) - 32;
  }
};

// 2^(exponent - 128) * kMXFP4Levels[q], with the codes of Q4_0.
struct BlockMXFP4 {
  static constexpr int kValues = 32;
  uint8_t exponent;
  uint8_t low[16];

  RIDGE_BLOCK_READER int code(int i) const { return low[i % 16] >> i / 16 * 4 & 15; }
  // That power of two, as a float's bits.
  RIDGE_BLOCK_READER uint32_t scale_bits() const {
    return exponent < 2 ? 0x200000U << exponent : (exponent - 1U) << 23;
  }
};

// d * kIQ4Levels[q], with the codes of Q4_0.
struct BlockIQ4_NL {
  static constexpr int kValues = 32;
  uint16_t d;
  uint8_t low[16];

  RIDGE_BLOCK_READER int code(int i) const { return low[i % 16] >> i / 16 * 4 & 15; }
};

// (d * scale(i / 32)) * kIQ4Levels[q].
struct BlockIQ4_XS {
  static constexpr int kValues = 256;
  uint16_t d;
  uint8_t scales_high[2];
  uint8_t scales_low[4];
  uint8_t low[128];

  RIDGE_BLOCK_READER int code(int i) const { return low[i / 32 * 16 + i % 16] >> i % 32 / 16 * 4 & 15; }
  RIDGE_BLOCK_READER int scale(int group) const {
    return (field<4>(scales_low, group) | field<2>(scales_high, group) << 4) - 32;
  }
};

// In the codebook types, octet(n) describes values 8n to 8n + 7, and kGroupValues share a scale.

struct BlockIQ1_S {
  static constexpr int kValues = 256, kGroupValues = 32;
  static constexpr float kUnit = 0.125F;
  uint16_t d;
  uint8_t low[32];
  uint16_t groups[8];  // the top three bits of four entries, three bits of scale, and the sign

  RIDGE_BLOCK_READER Octet octet(int n) const {
    const int group = groups[n / 4];
    return {{low[n] | (group >> n % 4 * 3 & 7) << 8}, group >> 15, group >> 12 & 7};
  }
};

struct BlockIQ1_M {
  static constexpr int kValues = 256, kGroupValues = 16;
  static constexpr float kUnit = 0.125F;
  uint8_t low[32];
  uint8_t high[16];    // a nibble for each entry: its top three bits and its sign
  uint16_t scales[4];  // four of three bits, then a nibble of d

  RIDGE_BLOCK_READER Octet octet(int n) const {
    const int nibble = field<4>(high, n);
    return {{low[n] | (nibble & 7) << 8}, nibble >> 3, scales[n / 8] >> n % 8 / 2 * 3 & 7};
  }
};

struct BlockIQ2_XXS {
  static constexpr int kValues = 256, kGroupValues = 32;
  static constexpr float kUnit = 0.125F;
  uint16_t d;
  struct {
    uint8_t entries[4];
    uint32_t signs;  // four times seven, then the scale
  } groups[8];

  RIDGE_BLOCK_READER Octet octet(int n) const {
    const uint32_t word = groups[n / 4].signs;
    return {{groups[n / 4].entries[n % 4]},
            with_even_parity(static_cast<int>(word >> n % 4 * 7 & 127)),
            static_cast<int>(word >> 28)};
  }
};

struct BlockIQ2_XS {
  static constexpr int kValues = 256, kGroupValues = 16;
  static constexpr float kUnit = 0.125F;
  uint16_t d;
  uint16_t octets[32];  // nine bits of entry and seven signs
  uint8_t scales[8];

  RIDGE_BLOCK_READER Octet octet(int n) const {
    return {{octets[n] & 511}, with_even_parity(octets[n] >> 9), field<4>(scales, n / 2)};
  }
};

struct BlockIQ2_S {
  static constexpr int kValues = 256, kGroupValues = 16;
  static constexpr float kUnit = 0.125F;
  uint16_t d;
  uint8_t low[32];
  uint8_t signs[32];
  uint8_t high[8];
  uint8_t scales[8];

  RIDGE_BLOCK_READER Octet octet(int n) const {
    return {{low[n] | field<2>(high, n) << 8}, signs[n], field<4>(scales, n / 2)};
  }
};

struct BlockIQ3_XXS {
  static constexpr int kValues = 256, kGroupValues = 32;
  static constexpr float kUnit = 0.25F;
  uint16_t d;
  uint8_t low[64];
  uint32_t signs[8];  // four times seven, then the scale

  RIDGE_BLOCK_READER Octet octet(int n) const {
    const uint32_t word = signs[n / 4];
    return {{low[2 * n], low[2 * n + 1]},
            with_even_parity(static_cast<int>(word >> n % 4 * 7 & 127)),
            static_cast<int>(word >> 28)};
  }
};

struct BlockIQ3_S {
  static constexpr int kValues = 256, kGroupValues = 32;
  static constexpr float kUnit = 1;
  uint16_t d;
  uint8_t low[64];
  uint8_t high[8];
  uint8_t signs[32];
  uint8_t scales[4];

  RIDGE_BLOCK_READER Octet octet(int n) const {
    return {{low[2 * n] | field<1>(high, 2 * n) << 8, low[2 * n + 1] | field<1>(high, 2 * n + 1) << 8},
            signs[n],
            field<4>(scales, n / 4)};
  }
};

#pragma pack(pop)

static_assert(sizeof(BlockQ2_K) == 84 && sizeof(BlockQ3_K) == 110 && sizeof(BlockMXFP4) == 17);
static_assert(sizeof(BlockIQ4_NL) == 18 && sizeof(BlockIQ4_XS) == 136);
static_assert(sizeof(BlockIQ1_S) == 50 && sizeof(BlockIQ1_M) == 56);
static_assert(sizeof(BlockIQ2_XXS) == 66 && sizeof(BlockIQ2_XS) == 74 && sizeof(BlockIQ2_S) == 82);
static_assert(sizeof(BlockIQ3_XXS) == 98 && sizeof(BlockIQ3_S) == 110);

// The binary16 bits of a block's d.
template <class Block>
RIDGE_BLOCK_READER uint16_t factor_bits(const Block& block) {
  return block.d;
}

RIDGE_BLOCK_READER uint16_t factor_bits(const BlockIQ1_M& block) {
  return static_cast<uint16_t>(block.scales[0] >> 12 | block.scales[1] >> 12 << 4 | block.scales[2] >> 12 << 8 |
                               block.scales[3] >> 12 << 12);
}

}  // namespace ridge::quant
