#pragma once

#include "matrix_parameters.h"

// A handoff is the input of 2 to 8 tokens for matvec_f16_chained, which the kernel before writes beside its f32 output.
// It has a record for each span of 256 columns, in which lane 4g + t finds token g's columns 32t to 32t + 31 of each
// slice, as groups of 8:
//   halves     [group][lane][8]  each group over its own power of two, times the gain if the reader has a norm
//   exponents  [lane][group]     of those powers, as in an f32
//   squares    [token][16]       of each 16 columns, before the gain; only for a norm
// Attention's output is a blend of f16 values, so it has only the halves, as they are.
namespace ridge::backends::cuda {

inline constexpr int kSpanSlices = 2;
inline constexpr int kSpanColumns = kSpanSlices * kSliceColumns;
inline constexpr int kGroupColumns = 8;
inline constexpr int kSpanGroups = 8;  // of a lane

inline constexpr int kSpanExponentsOffset = kSpanGroups * kWarpLanes * 16;
inline constexpr int kSpanSquaresOffset = kSpanExponentsOffset + kWarpLanes * kSpanGroups;
inline constexpr int kSpanRecordBytes = kSpanSquaresOffset + kWarpLanes * 16;

// Where one column of a token lies in a handoff.
struct HandoffPlace {
  uint32_t record, lane, group, column;

  RIDGE_ANYWHERE constexpr HandoffPlace(uint32_t token, uint32_t column)
      : record(column / kSpanColumns * kSpanRecordBytes),
        lane(4 * token + column % kSliceColumns / 32),
        group(column % kSpanColumns / kSliceColumns * 4 + column % 32 / kGroupColumns),
        column(column) {}

  RIDGE_ANYWHERE constexpr int half() const {
    return static_cast<int>(record + (group * kWarpLanes + lane) * 16 + column % kGroupColumns * 2);
  }
  RIDGE_ANYWHERE constexpr int exponent() const {
    return static_cast<int>(record + kSpanExponentsOffset + lane * kSpanGroups + group);
  }
  RIDGE_ANYWHERE constexpr int squares() const {
    return static_cast<int>(record + kSpanSquaresOffset + lane / 4 * 64 + column % kSpanColumns / kTileRows * 4);
  }
};

// Of one span of one row tile: a weight tile, or two.
RIDGE_ANYWHERE constexpr int piece_bytes(const MatrixView& matrix, int spans) {
  return matrix.column_tiles == spans ? matrix.tile_bytes : kSpanSlices * matrix.tile_bytes;
}

struct HandoffTarget {
  Ptr<char> records;      // null if nothing is handed on
  Ptr<const float> gain;  // of the reader's norm, if it has one
};

// Of the input's values and gain, the kernel uses only whether there is a gain.
struct ChainedParams : MatvecParams {
  Ptr<const char> records;
  HandoffTarget next;
  StreamShape streams[kMaxParts];
  int32_t scaled;         // whether the records have exponents
  int32_t spans;          // of the input
  int32_t pass_tiles;     // row tiles that are summed together; at most one for each warp
  int32_t partial_bytes;  // that one warp leaves of a row tile
};

}  // namespace ridge::backends::cuda
