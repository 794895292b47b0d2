#pragma once

#include "tile_format.h"

// What the host passes to the kernels that pack, read and multiply matrices.
namespace ridge::backends::cuda {

inline constexpr int kMaxParts = 4;

inline constexpr int kMatvecMaxWarps = 8;
// The formats that are not common take more instructions for a byte, and more warps hide their latency.
RIDGE_ANYWHERE constexpr int any_integer_max_warps(int target) { return target < 80 ? kMatvecMaxWarps : 12; }
inline constexpr int kMatvecMaxTokens = 8;
inline constexpr int kMatvecMaxSplits = 6;

// An output is factor * (the row as it is stored, times x) + bias.
struct alignas(16) RowPair {
  float factor[2];
  float bias[2];
};

struct MatrixView {
  Ptr<const char> tiles;
  Ptr<RowPair> row_pairs;
  Format format;
  int32_t row_tiles;
  int32_t column_tiles;
  int32_t tile_bytes;
};

enum class SourceType : int32_t { kF32, kF16, kBF16, kBlocks };

// Repacks rows as a file holds them into consecutive row tiles.
struct PackParams {
  MatrixView matrix;            // from the first tile to write
  Ptr<const uint8_t> even;      // the first row that goes to an even row of a tile
  Ptr<const uint8_t> odd;       // and to an odd one: the next row, or the first of another matrix
  Ptr<const float> even_bias;   // may be null
  Ptr<const float> odd_bias;    // may be null
  int64_t pair_bytes;           // from one even row to the next
  int32_t pair_biases;          // likewise
  int32_t even_rows, odd_rows;  // later rows are zero
  int32_t columns;
  SourceType source;
};

struct EmbedParams {
  MatrixView table;
  Ptr<const RowInfo> rows;
  Ptr<const int32_t> sampled;
  Ptr<float> output;
  int32_t width, stride;
};

// One matrix of a launch, and the blocks that work on it.
struct Part {
  MatrixView matrix;
  Ptr<float> output;
  int32_t output_stride;
  int32_t first_block;
  int32_t blocks;
};

struct Projections {
  Part parts[kMaxParts];
  int32_t count;
  GateKind gate;              // even rows gate odd rows
  Ptr<const float> residual;  // has the output's stride
  int32_t residual_pairs;     // 0 for none
};

// Weights of the next matvec, which each warp asks L2 for when its own are done: the first `bytes` of every `stride`.
struct Lookahead {
  Ptr<const char> base;
  int32_t stride;
  int32_t bytes;
};

struct MatvecParams {
  Ptr<BlockTimes> times;

  Projections projections;
  Activations input;
  StreamShape stream;
  Lookahead lookahead;

  int32_t slices;  // of one split
  int32_t slices_per_warp;
  int32_t splits;  // of the columns; more than 1 only for several tokens of one matrix with no norm
  Ptr<float> split_sums;
  Ptr<uint32_t> counters;
  float inverse_columns;
  int32_t factors_offset, squares_offset, partials_offset;
  // matvec_ordered: the columns that are summed in one chain, and how many such segments a block's rows have.
  int32_t segment_slices, segments;
  int32_t book_offset, book_bytes;  // of the room for a codebook; see SharedBook
};

// Of one token's halves in shared memory. The padding puts two tokens' loads in different banks.
RIDGE_ANYWHERE constexpr int matvec_token_bytes(int slices) { return 2 * kSliceColumns * slices + 64; }

// The most slices that stage_ordered takes.
inline constexpr int kOrderedMaxSlices = 2048;

struct OrderedStageParams {
  Activations input;
  Staged staged;
  Ptr<float> segment_unscale;  // [token][kMatmulMaxSplits]; null if there is one segment
  float inverse_columns;
  int32_t segment_slices;
  int32_t slices_per_warp;
};

// As many as the registers hold without spilling. Turing's copies pass through registers too.
RIDGE_ANYWHERE constexpr int matmul_max_warps(int token_bytes, int tokens, int target, bool common = true) {
  const bool int8 = token_bytes == kInt8TokenBytes;
  if (int8 && !common) return 8;
  if (tokens > 128) return target == 90 ? 8 : 0;
  const bool wide = int8 ? tokens > 32 : target < 90 && tokens > 64;
  return 16 - (wide ? 4 : 0) - (target < 80 && (int8 || wide) ? 4 : 0);
}

struct MatmulParams {
  Ptr<BlockTimes> times;
  Projections projections;
  Staged staged;
  StreamShape stream;
  int32_t tokens;
  int32_t stages;
  int32_t control_offset, unscale_offset, row_pairs_offset;
  int32_t slices_per_split;  // even, unless there is one split
  Ptr<float> split_sums;     // [split][token][row block][pair of rows]
};

inline constexpr int kMatmulMaxTokens = 192;  // of a block
inline constexpr int kMatmulMaxSplits = 8;

struct SumSplitsParams {
  MatmulParams matmul;
  int32_t splits, row_blocks, block_pairs;
  Ptr<const float> split_unscale;  // [token][kMatmulMaxSplits], where the splits were scaled apart; else null
};

}  // namespace ridge::backends::cuda
