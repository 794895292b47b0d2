#pragma once

#include "async_copy.cuh"
#include "projection.cuh"
#include "unpack.cuh"

// One block multiplies a few row tiles by 1 to 8 tokens, with the norm before and the bias, gate or residual after.
// Its tiles are one run of memory, which the warps divide evenly. Each warp starts its share on the way to shared
// memory before the input exists. Memory bandwidth bounds it.
//
// A Method supplies the arithmetic:
//   kTokens                          the most that it serves
//   kMaxWarps                        of a block; above kMatvecMaxWarps only for one token
//   kOrdered                         whether warps take whole segments of columns; see matvec_ordered.cu
//   kSlicesAtOnce                    that a warp stages together, without a norm
//   stage(p, slice, token, x)        puts a slice of one token in shared memory; a lane has four columns
//   add<format>(p, tile, in_tile, slice)  multiplies one slice
//   flush<format>(p, partials)       writes the sums so far as [token][pair of rows], and clears them
//   prepare(p, format)               if there is one, fills shared memory before the input exists
namespace ridge::backends::cuda {

// The tiles of one block. Where the columns are split, the blocks of a group have the same rows.
struct BlockWork {
  int group, split;
  const Part& part;
  int first_row_tile, row_tiles;
  int first_slice, slices;
  int first_column_tile, column_tiles;

  RIDGE_INLINE BlockWork(const MatvecParams& p, int splits)
      : group(blockIdx.x / splits), split(blockIdx.x % splits), part(part_of_block(p.projections, group)) {
    const MatrixView& matrix = part.matrix;
    const int block = group - part.first_block;
    first_row_tile = int64_t{block} * matrix.row_tiles / part.blocks;
    row_tiles = block < part.blocks ? int64_t{block + 1} * matrix.row_tiles / part.blocks - first_row_tile : 0;
    const int all_slices = (p.input.columns + kSliceColumns - 1) / kSliceColumns;
    const int paired = matrix.column_tiles < all_slices;  // whether a tile has two slices
    first_slice = split * p.slices;
    slices = splits == 1 ? p.slices : min(p.slices, all_slices - first_slice);
    first_column_tile = first_slice >> paired;
    column_tiles = slices >> paired;
  }
  RIDGE_INLINE int pairs() const { return row_tiles * (kTileRows / 2); }
};

// Shared memory, beside the rings and the method's input:
//   squares  [token][warp]
//   partials [row tile + warp][token][pair of rows]
RIDGE_INLINE float* squares_of_token(const MatvecParams& p, int token) {
  return reinterpret_cast<float*>(shared_memory + p.squares_offset) + token * kMatvecMaxWarps;
}
RIDGE_INLINE float2* partials_of(const MatvecParams& p, int tokens, int row_tile, int warp) {
  return reinterpret_cast<float2*>(shared_memory + p.partials_offset) + (row_tile + warp) * tokens * (kTileRows / 2);
}

// A warp's registers for kSlices slices of every token. To keep branches out, slices and tokens past the end repeat the
// last, which stores the same bytes again.
template <class Method, int kSlices, bool kNorm>
struct InputBatch {
  static constexpr int kTokens = Method::kTokens;
  float4 x[kSlices][kTokens] = {};
  float4 gain[kSlices] = {};

  RIDGE_INLINE InputBatch(const Activations& input, const BlockWork& work, int first, int end) {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
      const int column = (work.first_slice + min(first + s, end - 1)) * kSliceColumns + 4 * lane_index();
      if (column >= input.columns || first >= end) continue;
      if (kNorm) gain[s] = __ldg(reinterpret_cast<const float4*>(input.gain + column));
#pragma unroll
      for (int token = 0; token < kTokens; ++token) {
        x[s][token] = __ldcg(
            reinterpret_cast<const float4*>(input.values + min(token, input.tokens - 1) * input.stride + column));
      }
    }
  }

  RIDGE_INLINE void stage(const MatvecParams& p, int first, int end, float (&squares)[kTokens]) const {
#pragma unroll
    for (int s = 0; s < kSlices; ++s) {
#pragma unroll
      for (int token = 0; token < kTokens; ++token) {
        const int real_token = kTokens == 1 ? 0 : min(token, p.input.tokens - 1);
        Method::stage(p, min(first + s, end - 1), real_token, kNorm ? x[s][token] * gain[s] : x[s][token]);
        if (kNorm) squares[token] += first + s < end ? squares_of(x[s][token]) : 0.F;
      }
    }
  }
};

// The wait for L2 is most of the cost. One token's share is loaded all at once; with more, the next slice is on its way
// while one is staged.
template <class Method, int kSlices, bool kNorm>
RIDGE_INLINE void stage_input(const MatvecParams& p, const BlockWork& work, int warp) {
  constexpr int kTokens = Method::kTokens;
  using Batch = InputBatch<Method, kSlices, kNorm>;
  const int begin = p.slices_per_warp * warp, end = min(begin + p.slices_per_warp, work.slices);
  float squares[kTokens] = {};
  if constexpr (kTokens == 1) {
#pragma unroll 1
    for (int first = begin; first < end; first += kSlices)
      Batch(p.input, work, first, end).stage(p, first, end, squares);
  } else {
    Batch even(p.input, work, begin, end);
#pragma unroll 1
    for (int first = begin; first < end; first += 2 * kSlices) {
      const Batch odd(p.input, work, first + kSlices, end);
      even.stage(p, first, end, squares);
      even = Batch(p.input, work, first + 2 * kSlices, end);
      if (first + kSlices < end) odd.stage(p, first + kSlices, end, squares);
    }
  }
#pragma unroll
  for (int token = 0; token < kTokens && kNorm; ++token) {
    const float sum = warp_sum(squares[token]);
    // The first warp also answers for those that the block does not have.
    const int lane = lane_index();
    if (lane == warp || (warp == 0 && lane >= warp_count() && lane < Method::kMaxWarps)) {
      squares_of_token(p, token)[lane] = lane == warp ? sum : 0.F;
    }
  }
}

// The norm's factor is one number for each token, so it can wait until the sums are done.
template <int kMaxWarps = kMatvecMaxWarps>
RIDGE_INLINE float norm_factor(const float* warp_squares, float inverse_columns, float epsilon) {
  const auto* squares = reinterpret_cast<const float4*>(warp_squares);
  float4 sum = squares[0];
#pragma unroll
  for (int i = 1; i < kMaxWarps / 4; ++i) sum = sum + squares[i];
  return rsqrtf(fmaf((sum.x + sum.y) + (sum.z + sum.w), inverse_columns, epsilon));
}

template <class Method, Format kFormat, int kUnroll = 2, class Stream>
RIDGE_INLINE void multiply(const MatvecParams& p, Stream& stream, float2* partials, int slice, int slices, int tiles) {
  constexpr TileLayout kLayout = layout_of(kFormat);
  Method method;
#pragma unroll 1
  while (tiles-- > 0) {
    const char* tile = stream.acquire();
#pragma unroll kUnroll
    for (int in_tile = 0; in_tile < kLayout.slices; ++in_tile)
      method.template add<kFormat>(p, tile, in_tile, slice + in_tile);
    stream.release(kLayout.tile_bytes());
    slice += kLayout.slices;
    if (slice < slices && tiles > 0) continue;
    method.template flush<kFormat>(p, partials);
    partials += (Method::kTokens == 1 ? 1 : p.input.tokens) * (kTileRows / 2);
    slice = 0;
  }
}

// The same for a warp whose tiles are whole segments, each of which has its own sums.
template <class Method, Format kFormat, int kUnroll, class Stream>
RIDGE_INLINE void multiply_segments(const MatvecParams& p, Stream& stream, float2* partials, int slice, int slices,
                                    int tiles) {
  constexpr TileLayout kLayout = layout_of(kFormat);
#pragma unroll 1
  while (tiles > 0) {
    const int end = min(slice + p.segment_slices, slices);
    Method method(p, slice, end);
#pragma unroll 1
    for (; slice < end; slice += kLayout.slices, --tiles) {
      const char* tile = stream.acquire();
#pragma unroll kUnroll
      for (int in_tile = 0; in_tile < kLayout.slices; ++in_tile)
        method.template add<kFormat>(p, tile, in_tile, slice + in_tile);
      stream.release(kLayout.tile_bytes());
    }
    method.flush(p, partials);
    partials += (Method::kTokens == 1 ? 1 : p.input.tokens) * (kTileRows / 2);
    if (slice == slices) slice = 0;
  }
}

// How a block's tiles are dealt to its warps: evenly, or as whole segments.
template <bool kOrdered>
struct Deal {
  const BlockWork& work;
  int segments;  // of a row tile
  int segment_tiles;
  int share;  // of a warp, in tiles or segments

  RIDGE_INLINE Deal(const MatvecParams& p, const BlockWork& work)
      : work(work),
        segments(kOrdered ? p.segments : work.column_tiles),
        segment_tiles(kOrdered ? p.segment_slices / (work.slices / work.column_tiles) : 1),
        share((work.row_tiles * segments + warp_count() - 1) / warp_count()) {}

  RIDGE_INLINE int first_tile(int warp) const {
    const int segment = min(warp * share, work.row_tiles * segments);
    return kOrdered ? segment / segments * work.column_tiles + segment % segments * segment_tiles : segment;
  }
  // A row tile's sums lie in the slots of `partials` from row_tile + first_slot(row_tile), and so do those of the warp
  // that starts in it from row_tile + warp_slot().
  RIDGE_INLINE int first_slot(int row_tile) const {
    return kOrdered ? row_tile * (segments - 1) : row_tile * segments / share;
  }
  RIDGE_INLINE int slots(int row_tile) const {
    return kOrdered ? segments : ((row_tile + 1) * segments - 1) / share + 1 - first_slot(row_tile);
  }
  RIDGE_INLINE int warp_slot(int warp, int row_tile) const { return kOrdered ? warp * share - row_tile : warp; }
};

// Makes the compiler compute a value here, before the wait, and not where it is used.
template <class T>
RIDGE_INLINE T settled(T value) {
  if constexpr (sizeof(T) == 8) {
    asm volatile("" : "+l"(value));
  } else {
    asm volatile("" : "+r"(value));
  }
  return value;
}

// The pair of rows that a thread finishes, for every token_step-th token. Where there are more pairs than threads,
// `index` goes past the block.
template <int kMaxWarps>
struct OutputPair {
  const float2* partials;
  int warps;  // or segments, that have a share of its row tile
  int first_token, token_step;
  int pair;
  RowPair row_pair;

  template <bool kOrdered>
  RIDGE_INLINE OutputPair(const MatvecParams& p, const Deal<kOrdered>& deal, int tokens, int index) {
    const BlockWork& work = deal.work;
    const int in_block = index % work.pairs(), row_tile = in_block / 8;
    token_step = settled(max(static_cast<int>(blockDim.x) / work.pairs(), 1));
    first_token = settled(index / work.pairs() < token_step ? index / work.pairs() : tokens);
    warps = settled(deal.slots(row_tile));
    partials = partials_of(p, tokens, row_tile, settled(deal.first_slot(row_tile))) + in_block % 8;
    pair = settled(work.first_row_tile * 8 + in_block);
    row_pair = load_row_pair(work.part, pair);
  }

  RIDGE_INLINE float2 sums(int token, int tokens) const {
    float2 sums = {};
#pragma unroll
    for (int w = 0; w < kMaxWarps; ++w) {
      if (w < warps)
        sums = {sums.x + partials[(w * tokens + token) * 8].x, sums.y + partials[(w * tokens + token) * 8].y};
    }
    return sums;
  }

  RIDGE_INLINE float2 first_residual(const MatvecParams& p, const Part& part, int tokens) const {
    return load_residual(p.projections, part, min(first_token, tokens - 1), pair);
  }

  RIDGE_INLINE void finish(const MatvecParams& p, const Part& part, int tokens, float2 residual) const {
#pragma unroll 1
    for (int token = first_token; token < tokens; token += token_step) {
      if (token != first_token) residual = load_residual(p.projections, part, token, pair);
      const float2 both = sums(token, tokens);
      const float factor = p.input.gain != nullptr
                               ? norm_factor<kMaxWarps>(squares_of_token(p, token), p.inverse_columns, p.input.epsilon)
                               : 1.F;
      store_outputs(p.projections, output_row(part, token), pair, {both.x * factor, both.y * factor}, row_pair,
                    residual);
    }
  }
};

// Each block of a group leaves its sums as [split][token][pair]. The one that ends last adds them in order. Such a
// block has no more pairs than threads.
template <int kMostSplits, int kMaxWarps>
RIDGE_INLINE void finish_splits(const MatvecParams& p, const BlockWork& work, const OutputPair<kMaxWarps>& output) {
  const int tokens = p.input.tokens, all_pairs = work.part.matrix.row_tiles * 8;
  const auto sums_of = [&](int split, int token) {
    return reinterpret_cast<float2*>(p.split_sums) + (split * tokens + token) * all_pairs + output.pair;
  };
  for (int token = output.first_token; token < tokens; token += output.token_step) {
    __stcg(sums_of(work.split, token), output.sums(token, tokens));
  }
  __syncthreads();
  if (!__syncthreads_or(threadIdx.x == 0 && arrive_last(p.counters + work.group, p.splits))) return;
  constexpr int kAtOnce = 2;
#pragma unroll 1
  for (int first = output.first_token; first < tokens; first += kAtOnce * output.token_step) {
    float2 terms[kAtOnce][kMostSplits] = {}, residual[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int token = min(first + i * output.token_step, tokens - 1);
#pragma unroll
      for (int split = 0; split < kMostSplits; ++split) {
        if (split < p.splits) terms[i][split] = __ldcg(sums_of(split, token));
      }
      residual[i] = load_residual(p.projections, work.part, token, output.pair);
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int token = first + i * output.token_step;
      float2 sums = {};
#pragma unroll
      for (const float2 term : terms[i]) sums = {sums.x + term.x, sums.y + term.y};
      if (token < tokens)
        store_outputs(p.projections, output_row(work.part, token), output.pair, sums, output.row_pair, residual[i]);
    }
  }
}

// kUnroll is 1 to keep the code short, with one copy for both slices of a tile.
template <class Method, class Formats = CommonFormats, int kUnroll = 2>
RIDGE_INLINE void matvec(const MatvecParams& p) {
  constexpr bool kSeveral = Method::kTokens > 1;
  start_next_kernel();
  mark(p.times, Moment::kStarted);
  const BlockWork work(p, kSeveral ? p.splits : 1);
  if (work.row_tiles == 0) return wait_for_inputs();  // it only holds this SM's place in the chain

  const MatrixView& matrix = work.part.matrix;
  const int warp = warp_index(), tokens = kSeveral ? p.input.tokens : 1;
  const Deal<Method::kOrdered> deal(p, work);
  const int first = deal.first_tile(warp), tiles = deal.first_tile(warp + 1) - first;
  const int row_tile = first / work.column_tiles, column_tile = first % work.column_tiles;
  const int first_slice = settled(column_tile * (work.slices / work.column_tiles));
  float2* partials = partials_of(p, tokens, settled(row_tile), deal.warp_slot(warp, row_tile));

  // These small loads go first, so that they do not queue behind the weights.
  const OutputPair<Method::kMaxWarps> output(p, deal, tokens, threadIdx.x);
  const bool norm = p.input.gain != nullptr;
  if (norm && warp == 0 && blockIdx.x == 0) {
    prefetch_to_l2(reinterpret_cast<const char*>(p.input.gain), p.input.columns / 4 * 16);
  }
  const int64_t tile =
      int64_t{work.first_row_tile + row_tile} * matrix.column_tiles + work.first_column_tile + column_tile;
  const Runs runs = {(work.column_tiles - column_tile) * matrix.tile_bytes, work.column_tiles * matrix.tile_bytes,
                     (matrix.column_tiles - work.column_tiles) * matrix.tile_bytes};
  WeightStream<kSeveral> stream(p.stream, warp, matrix.tiles + tile * matrix.tile_bytes, tiles, matrix.tile_bytes,
                                Reuse::kOnce, runs);
  if constexpr (requires { Method::prepare(p, matrix.format); }) Method::prepare(p, matrix.format);

  wait_for_inputs();
  mark(p.times, Moment::kInputReady);
  const float2 residual = output.first_residual(p, work.part, tokens);
  constexpr int kFew = Method::kTokens == 1 ? 4 : Method::kSlicesAtOnce;
  if (norm) {
    stage_input<Method, kFew, true>(p, work, warp);
  } else if (kFew == Method::kSlicesAtOnce || p.slices_per_warp <= kFew) {
    stage_input<Method, kFew, false>(p, work, warp);
  } else {
    stage_input<Method, Method::kSlicesAtOnce, false>(p, work, warp);
  }
  __syncthreads();
  mark(p.times, Moment::kInputStaged);
  with_format<Formats>(matrix.format, [&](auto tag) {
    if constexpr (Method::kOrdered) {
      multiply_segments<Method, tag.kFormat, kUnroll>(p, stream, partials, first_slice, work.slices, tiles);
    } else {
      multiply<Method, tag.kFormat, kUnroll>(p, stream, partials, first_slice, work.slices, tiles);
    }
  });
  prefetch_to_l2(p.lookahead.base + int64_t{p.lookahead.stride} * (blockIdx.x * warp_count() + warp),
                 p.lookahead.bytes);
  __syncthreads();
  mark(p.times, Moment::kSummed);

  if (kSeveral && p.splits > 1) {
    finish_splits<Method::kOrdered ? kMatmulMaxSplits : kMatvecMaxSplits>(p, work, output);
  } else {
    output.finish(p, work.part, tokens, residual);
#pragma unroll 1
    for (int index = threadIdx.x + blockDim.x; index < work.pairs(); index += blockDim.x) {
      const OutputPair<Method::kMaxWarps> later(p, deal, tokens, index);
      later.finish(p, work.part, tokens, later.first_residual(p, work.part, tokens));
    }
  }
  mark(p.times, Moment::kEnded);
}

#define RIDGE_MATVEC(name, ...)                                                \
  extern "C" __global__ void __launch_bounds__(kMatvecMaxWarps* kWarpLanes, 2) \
      name(const __grid_constant__ MatvecParams p) {                           \
    matvec<__VA_ARGS__>(p);                                                    \
  }

}  // namespace ridge::backends::cuda
