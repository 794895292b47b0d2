#pragma once

#include "async_copy.cuh"
#include "projection.cuh"
#include "staging.cuh"
#include "unpack.cuh"

// One block multiplies a row tile for each warp by kTokens staged tokens, over all columns or one split of them.
//
// A Product supplies the arithmetic:
//   kTokenBytes                  of a staged slice
//   kLoopPerFormat               whether each format is worth a copy of the whole loop
//   load<format>(tile, in_tile)  takes a slice of weights into registers
//   multiply(sums, staged)       adds their product with a slice of tokens
namespace ridge::backends::cuda {

// Leaves one split's sums for sum_splits.
template <int kGroups>
RIDGE_INLINE void store_split(const MatmulParams& p, const Sums (&sums)[kGroups]) {
  const int pairs = gridDim.y * warp_count() * 8, first_token = blockIdx.x * 8 * kGroups + lane_index() % 4 * 2;
  float2* to = reinterpret_cast<float2*>(p.split_sums) + (int64_t{blockIdx.z} * p.tokens + first_token) * pairs +
               blockIdx.y * warp_count() * 8 + threadIdx.x / 4;
#pragma unroll
  for (int i = 0; i < 2 * kGroups; ++i) {
    const int token = i / 2 * 8 + i % 2;
    if (first_token + token < p.tokens) __stcg(to + token * pairs, float2{sums[i / 2][i % 2], sums[i / 2][2 + i % 2]});
  }
}

template <int kGroups>
RIDGE_INLINE void store_tile(const MatmulParams& p, const Part& part, int pair, const Sums (&sums)[kGroups]) {
  constexpr int kAtOnce = kGroups % 8 == 0   ? 8
                          : kGroups % 4 == 0 ? 4
                                             : kGroups / 2;  // groups whose residuals are in flight together
  const int in_block = lane_index() % 4 * 2, first_token = blockIdx.x * 8 * kGroups + in_block;
  const RowPair row_pair = read<RowPair>(shared_memory, p.row_pairs_offset + threadIdx.x / 4 * sizeof(RowPair));
#pragma unroll
  for (int first = 0; first < kGroups; first += kAtOnce) {
    float2 residual[kAtOnce][2] = {};
#pragma unroll
    for (int i = 0; i < 2 * kAtOnce; ++i) {
      const int token = first_token + 8 * (first + i / 2) + i % 2;
      if (token < p.tokens) residual[i / 2][i % 2] = load_residual(p.projections, part, token, pair);
    }
#pragma unroll
    for (int i = 0; i < 2 * kAtOnce; ++i) {
      const int group = first + i / 2, token = first_token + 8 * group + i % 2;
      const float unscale = read<float>(shared_memory, p.unscale_offset + 4 * (in_block + 8 * group + i % 2));
      const float2 both = {sums[group][i % 2] * unscale, sums[group][2 + i % 2] * unscale};
      if (token < p.tokens)
        store_outputs(p.projections, output_row(part, token), pair, both, row_pair, residual[i / 2][i % 2]);
    }
  }
}

// The grid is [token block][row block][split].
template <class Product, int kTokens, class Formats = CommonFormats>
RIDGE_INLINE void matmul(const MatmulParams& p) {
  constexpr int kStageBytes = kTokens * Product::kTokenBytes;
  start_next_kernel();
  mark(p.times, Moment::kStarted);
  const Part& part = part_of_block(p.projections, blockIdx.y);
  const MatrixView& matrix = part.matrix;
  const int warp = warp_index();
  // A warp past the matrix's end repeats the last tile, since its warpgroup needs it.
  const int own_tile = (blockIdx.y - part.first_block) * warp_count() + warp;
  const int row_tile = min(own_tile, matrix.row_tiles - 1);
  const int pair = row_tile * (kTileRows / 2) + lane_index() / 4;
  const int paired = matrix.column_tiles < p.staged.slices;  // whether a tile has two slices
  const int first_slice = blockIdx.z * p.slices_per_split;
  const int slices = min(p.slices_per_split, p.staged.slices - first_slice);
  const int64_t first_tile = int64_t{row_tile} * matrix.column_tiles + (first_slice >> paired);
  const RowPair row_pair = load_row_pair(part, pair);
  StageRing<kStageBytes> ring(p.stages, p.control_offset);
  WeightStream<false> stream(p.stream, warp, matrix.tiles + first_tile * matrix.tile_bytes, slices >> paired,
                             matrix.tile_bytes, gridDim.x == 1 ? Reuse::kOnce : Reuse::kShared);

  wait_for_inputs();
  mark(p.times, Moment::kInputReady);
  const int64_t slice_bytes = int64_t{p.staged.padded_tokens} * Product::kTokenBytes;
  const char* next = p.staged.data + first_slice * slice_bytes + blockIdx.x * kStageBytes;
#pragma unroll 1
  for (int stage = 0; stage < min(p.stages, slices); ++stage, next += slice_bytes) ring.fill(stage, next);
  for (int token = threadIdx.x; token < kTokens; token += blockDim.x) {
    at<float>(shared_memory, p.unscale_offset + 4 * token) =
        load_unscale(p.staged, min(blockIdx.x * kTokens + token, p.tokens - 1));
  }
  if (lane_index() % 4 == 0)
    at<RowPair>(shared_memory, p.row_pairs_offset + threadIdx.x / 4 * sizeof(RowPair)) = row_pair;
  __syncthreads();
  mark(p.times, Moment::kInputStaged);

  Sums sums[kTokens / 8] = {};
  int refills = slices - p.stages;
  Product product;
  const auto multiply = [&] {
    product.multiply(sums, ring.acquire());
    ring.release(refills-- > 0, next);
    next += slice_bytes;
  };
  if constexpr (Product::kLoopPerFormat && Formats::kAllCommon) {
    with_format<Formats>(matrix.format, [&](auto tag) {
      constexpr TileLayout kLayout = layout_of(tag.kFormat);
#pragma unroll 1
      for (int slice = 0; slice < slices; slice += kLayout.slices) {
        const char* tile = stream.acquire();
#pragma unroll
        for (int in_tile = 0; in_tile < kLayout.slices; ++in_tile) {
          product.template load<tag.kFormat>(tile, in_tile);
          if (in_tile == kLayout.slices - 1) stream.release(kLayout.tile_bytes());
          multiply();
        }
      }
    });
  } else {
#pragma unroll 1
    for (int slice = 0; slice < slices; ++slice) {
      const char* tile = stream.acquire();
      with_format<Formats>(matrix.format, [&](auto tag) { product.template load<tag.kFormat>(tile, slice & paired); });
      if ((slice & paired) == paired) stream.release(matrix.tile_bytes);
      multiply();
    }
  }
  mark(p.times, Moment::kSummed);

  if (own_tile == row_tile) gridDim.z == 1 ? store_tile(p, part, pair, sums) : store_split(p, sums);
  mark(p.times, Moment::kEnded);
}

#define RIDGE_MATMUL_OF(Formats, name, Product, tokens)                                                        \
  extern "C" __global__ void __launch_bounds__(                                                                \
      matmul_max_warps(Product::kTokenBytes, tokens, __CUDA_ARCH__ / 10, Formats::kAllCommon) * kWarpLanes, 1) \
      name(const __grid_constant__ MatmulParams p) {                                                           \
    matmul<Product, tokens, Formats>(p);                                                                       \
  }
#define RIDGE_MATMUL(name, Product, tokens) RIDGE_MATMUL_OF(CommonFormats, name, Product, tokens)

}  // namespace ridge::backends::cuda
