#pragma once

#include "../../../quant/low_bit_blocks.h"
#include "file_blocks.cuh"

// FileRun for the formats that are not common, and the inverse of LowBitCodes.
namespace ridge::backends::cuda {

RIDGE_INLINE float float_of(uint16_t half_bits) { return __half2float(__ushort_as_half(half_bits)); }

RIDGE_INLINE RunScales scales_of(const quant::BlockMXFP4& block, int /*run*/) {
  return {__uint_as_float(block.scale_bits())};
}
RIDGE_INLINE RunScales scales_of(const quant::BlockIQ4_NL& block, int /*run*/) { return {float_of(block.d)}; }
RIDGE_INLINE RunScales scales_of(const quant::BlockIQ4_XS& block, int run) {
  return {float_of(block.d), 0.F, {block.scale(run)}};
}

// Each small integer has both s and m.
RIDGE_INLINE RunScales scales_of(const quant::BlockQ2_K& block, int run) {
  return {float_of(block.d), float_of(block.dmin), {block.scales[2 * run], block.scales[2 * run + 1]}};
}

RIDGE_INLINE RunScales scales_of(const quant::BlockQ3_K& block, int run) {
  return {float_of(block.d), 0.F, {block.scale(2 * run), block.scale(2 * run + 1)}};
}

template <class Block>
RIDGE_INLINE RunScales scales_of(const Block& block, int run) {
  return {float_of(quant::factor_bits(block)) * Block::kUnit,
          0.F,
          {block.octet(4 * run).scale, block.octet(4 * run + 2).scale}};
}

template <Format kFormat, class Block>
struct LowBitRun {
  using Lane = LowBitCodes<kFormat>;
  static constexpr uint32_t kRuns = Block::kValues / 32;
  const Block& block;
  uint32_t run;

  RIDGE_INLINE LowBitRun(const uint8_t* row, int index)
      : block(reinterpret_cast<const Block*>(row)[index / kRuns]), run(index % kRuns) {}
  RIDGE_INLINE RunScales scales() const { return scales_of(block, run); }

  // Adds these columns to a lane's codes, whose tail is in its stored form.
  RIDGE_INLINE void put(Lane& lane, int odd) const {
    if constexpr (layout_of(kFormat).entries != 0) {
#pragma unroll
      for (int octet = 0; octet < 4; ++octet) put_octet(lane, block.octet(4 * run + octet), octet, odd);
    } else {
#pragma unroll
      for (int step = 0; step < kSliceSteps; ++step) put_quad(lane, step, odd);
    }
  }

 private:
  RIDGE_INLINE void put_quad(Lane& lane, int step, int odd) const {
    constexpr int kField = Lane::kCoding == Coding::kLevels ? 4 : 8;
    const auto code = [&](int i) -> uint32_t { return block.code(32 * run + 4 * step + i); };
    const uint32_t quad = code(0) | code(2) << kField | code(1) << 2 * kField | code(3) << 3 * kField;
    if constexpr (Lane::kCoding == Coding::kLevels) {
      lane.words[step] |= quad << 16 * odd;
    } else {
      lane.words[step / 2] |= (quad & 0x03030303U) << (step % 2 * 4 + 2 * odd);
      if constexpr (Lane::kBits == 3) lane.words[4 + odd] |= (quad >> 2 & 0x01010101U) << step;
    }
  }

  RIDGE_INLINE static void put_index(Lane& lane, int n, uint32_t index) {
    lane.words[n / 4] |= (index & 255) << n % 4 * 8;
    lane.tail |= index >> 8 << Lane::tail_shift(n);
  }

  RIDGE_INLINE static void put_octet(Lane& lane, const quant::Octet& source, int octet, int odd) {
    if constexpr (Lane::kCoding == Coding::kTernary) {
      put_index(lane, 2 * octet + odd, source.entries[0] | (source.signs ^ 1) << 11);
    } else {
      if (Lane::kCoding == Coding::kOctets) put_index(lane, 2 * octet + odd, source.entries[0]);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const int step = 2 * octet + i;
        if (Lane::kCoding == Coding::kQuads) put_index(lane, 2 * step + odd, source.entries[i]);
        const uint32_t bit_in_each_byte = (source.signs >> 4 * i & 15) * 0x00204081U & 0x01010101U;
        lane.words[Lane::kIndexWords + odd] |= __byte_perm(bit_in_each_byte, 0, 0x3120) << (7 - step);
      }
    }
  }
};

#define RIDGE_LOW_BIT_RUN(type)                                                      \
  template <>                                                                        \
  struct FileRun<Format::k##type> : LowBitRun<Format::k##type, quant::Block##type> { \
    using LowBitRun::LowBitRun;                                                      \
  }

RIDGE_LOW_BIT_RUN(MXFP4);
RIDGE_LOW_BIT_RUN(IQ4_NL);
RIDGE_LOW_BIT_RUN(IQ4_XS);
RIDGE_LOW_BIT_RUN(Q2_K);
RIDGE_LOW_BIT_RUN(Q3_K);
RIDGE_LOW_BIT_RUN(IQ1_S);
RIDGE_LOW_BIT_RUN(IQ1_M);
RIDGE_LOW_BIT_RUN(IQ2_XXS);
RIDGE_LOW_BIT_RUN(IQ2_XS);
RIDGE_LOW_BIT_RUN(IQ2_S);
RIDGE_LOW_BIT_RUN(IQ3_XXS);
RIDGE_LOW_BIT_RUN(IQ3_S);

}  // namespace ridge::backends::cuda
