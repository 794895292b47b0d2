#pragma once

#include <cstdint>

#include "parameters.h"

// How matrices lie on the card. One layout serves every batch size.
//
// A matrix is [row tile][column tile]. A tile has 16 rows and one or two slices of 128 columns, and lies as
// [slice][header], where a slice is [codes][scales]. Lane 4g + t of a warp owns rows 2g and 2g + 1 and columns
// 32t to 32t + 31 of a slice, which is one quantization block of each row. It hands them to the tensor cores four
// columns a step, so activations are permuted to match. Each plane is ordered by lane, and is read with no conflicts.
namespace ridge::backends::cuda {

// kHalf holds F32, F16 and BF16. The others are named for the type that they hold.
enum class Format : int32_t {
  kHalf,
  kQ4_0,
  kQ4_1,
  kQ5_0,
  kQ5_1,
  kQ8_0,
  kQ4_K,
  kQ5_K,
  kQ6_K,
  kMXFP4,
  kIQ4_NL,
  kIQ4_XS,
  kQ2_K,
  kQ3_K,
  kIQ1_S,
  kIQ1_M,
  kIQ2_XXS,
  kIQ2_XS,
  kIQ2_S,
  kIQ3_XXS,
  kIQ3_S
};

// The common formats have kernels for many shapes. A launch with any other takes one of the few that hold them all.
RIDGE_ANYWHERE constexpr bool is_common(Format format) { return format <= Format::kQ6_K; }

// What turns a lane's bits into unsigned codes q.
enum class Coding {
  kPlain,
  kLevels,   // four bits pick one of 16
  kQuads,    // an index picks four magnitudes from a codebook, and each has a sign
  kOctets,   // likewise eight
  kTernary,  // an index picks eight values from a codebook, and one bit shifts them all
};

enum class Scales {
  kNone,
  kSymmetric,       // d * (q - middle), with an f16 d for 32 columns
  kAffine,          // d * q + m, both f16, for 32 columns
  kSuperSymmetric,  // d * s * (q - middle), with an 8-bit s for each run and d for 256 columns
  kSuperAffine,     // d * s * q - dmin * m, with 6-bit s and m for 32 columns, d and dmin for 256
  kPowerOfTwo,      // as kSymmetric, with only the high byte of d
  kSuperNibbles,    // as kSuperAffine, with 4-bit s and m for each run
  kSuperOdd,        // d * (2 * s + 1) * (q - middle), with a 4-bit s for each run and d for 256 columns
};

struct TileLayout {
  int bits;
  Scales scales;
  int slices;
  int scale_bytes;  // of a slice
  int header_bytes;
  int runs = 1;          // of columns with their own scale, among a lane's 32
  int table_middle = 0;  // the code of zero, unless codes are plain
  Coding coding = Coding::kPlain;
  int entries = 0;     // of the codebook
  int tail_bytes = 0;  // of a lane, after its `bits`: what its indices have above their low bytes

  RIDGE_ANYWHERE constexpr int middle() const { return coding == Coding::kPlain ? 1 << (bits - 1) : table_middle; }
  RIDGE_ANYWHERE constexpr int tail_offset() const { return kTileRows * kSliceColumns * bits / 8; }
  RIDGE_ANYWHERE constexpr int code_bytes() const { return tail_offset() + kWarpLanes * tail_bytes; }
  RIDGE_ANYWHERE constexpr int entry_bytes() const { return coding == Coding::kQuads ? 4 : 8; }
  RIDGE_ANYWHERE constexpr int book_bytes() const { return entries * entry_bytes(); }
  RIDGE_ANYWHERE constexpr int slice_bytes() const { return code_bytes() + scale_bytes; }
  RIDGE_ANYWHERE constexpr int header_offset() const { return slices * slice_bytes(); }
  RIDGE_ANYWHERE constexpr int tile_bytes() const { return header_offset() + header_bytes; }
  // Plain codes of odd rows are left in the high nibble, where they read as 16 times their value.
  RIDGE_ANYWHERE constexpr int odd_row_unit() const {
    return coding == Coding::kPlain && bits >= 4 && bits < 8 ? 16 : 1;
  }
};

RIDGE_ANYWHERE constexpr TileLayout layout_of(Format format) {
  switch (format) {
    case Format::kQ4_0:
      return {4, Scales::kSymmetric, 1, 128, 0};
    case Format::kQ4_1:
      return {4, Scales::kAffine, 1, 256, 0};
    case Format::kQ5_0:
      return {5, Scales::kSymmetric, 1, 128, 0};
    case Format::kQ5_1:
      return {5, Scales::kAffine, 1, 256, 0};
    case Format::kQ8_0:
      return {8, Scales::kSymmetric, 1, 128, 0};
    case Format::kQ4_K:
      return {4, Scales::kSuperAffine, 2, 96, 64};
    case Format::kQ5_K:
      return {5, Scales::kSuperAffine, 2, 96, 64};
    case Format::kQ6_K:
      return {6, Scales::kSuperSymmetric, 2, 128, 32, 2};
    case Format::kMXFP4:
      return {4, Scales::kPowerOfTwo, 1, 64, 0, 1, 16, Coding::kLevels};
    case Format::kIQ4_NL:
      return {4, Scales::kSymmetric, 1, 128, 0, 1, 128, Coding::kLevels};
    case Format::kIQ4_XS:
      return {4, Scales::kSuperSymmetric, 2, 64, 32, 1, 128, Coding::kLevels};
    case Format::kQ2_K:
      return {2, Scales::kSuperNibbles, 2, 128, 64, 2};
    case Format::kQ3_K:
      return {3, Scales::kSuperSymmetric, 2, 128, 32, 2};
    case Format::kIQ1_S:
      return {1, Scales::kSuperOdd, 2, 32, 32, 1, 16, Coding::kTernary, 2048, 4};
    case Format::kIQ1_M:
      return {1, Scales::kSuperOdd, 2, 64, 32, 2, 16, Coding::kTernary, 2048, 4};
    case Format::kIQ2_XXS:
      return {2, Scales::kSuperOdd, 2, 32, 32, 1, 64, Coding::kOctets, 256};
    case Format::kIQ2_XS:
      return {2, Scales::kSuperOdd, 2, 64, 32, 2, 64, Coding::kOctets, 512, 1};
    case Format::kIQ2_S:
      return {2, Scales::kSuperOdd, 2, 64, 32, 2, 64, Coding::kOctets, 1024, 2};
    case Format::kIQ3_XXS:
      return {3, Scales::kSuperOdd, 2, 32, 32, 1, 64, Coding::kQuads, 256};
    case Format::kIQ3_S:
      return {3, Scales::kSuperOdd, 2, 32, 32, 1, 16, Coding::kQuads, 512, 2};
    default:
      return {16, Scales::kNone, 1, 0, 0};
  }
}

}  // namespace ridge::backends::cuda
