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

// kHalf holds F32, F16 and BF16.
enum class Format : int32_t { kHalf, kQ4_0, kQ4_1, kQ5_0, kQ5_1, kQ8_0, kQ4_K, kQ5_K, kQ6_K };

enum class Scales {
  kNone,
  kSymmetric,       // d * (q - middle), with an f16 d for 32 columns
  kAffine,          // d * q + m, both f16, for 32 columns
  kSuperSymmetric,  // d * s * (q - middle), with an 8-bit s for 16 columns and d for 256
  kSuperAffine,     // d * s * q - dmin * m, with 6-bit s and m for 32 columns, d and dmin for 256
};

struct TileLayout {
  int bits;
  Scales scales;
  int slices;
  int scale_bytes;  // of a slice
  int header_bytes;

  RIDGE_ANYWHERE constexpr int code_bytes() const { return kTileRows * kSliceColumns * bits / 8; }
  RIDGE_ANYWHERE constexpr int slice_bytes() const { return code_bytes() + scale_bytes; }
  RIDGE_ANYWHERE constexpr int header_offset() const { return slices * slice_bytes(); }
  RIDGE_ANYWHERE constexpr int tile_bytes() const { return header_offset() + header_bytes; }
  // Codes of odd rows are left in the high nibble, where they read as 16 times their value.
  RIDGE_ANYWHERE constexpr int odd_row_unit() const { return bits < 8 ? 16 : 1; }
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
      return {6, Scales::kSuperSymmetric, 2, 128, 32};
    default:
      return {16, Scales::kNone, 1, 0, 0};
  }
}

}  // namespace ridge::backends::cuda
