#pragma once

#include "matrix_parameters.h"
#include "primitives.cuh"

// What matvec and matmul share: which matrix a block works on, and how a pair of sums becomes outputs.
namespace ridge::backends::cuda {

RIDGE_INLINE const Part& part_of_block(const Projections& projections, int block) {
  int index = 0;
#pragma unroll
  for (int i = 1; i < kMaxParts; ++i) index += i < projections.count && block >= projections.parts[i].first_block;
  return projections.parts[index];
}

RIDGE_INLINE RowPair load_row_pair(const Part& part, int pair) {
  const float4 loaded = __ldg(reinterpret_cast<const float4*>(part.matrix.row_pairs + pair));
  return {{loaded.x, loaded.y}, {loaded.z, loaded.w}};
}

RIDGE_INLINE float2 load_residual(const Projections& projections, const Part& part, int token, int pair) {
  if (pair >= projections.residual_pairs) return {};
  return __ldcg(reinterpret_cast<const float2*>(projections.residual + int64_t{token} * part.output_stride) + pair);
}

RIDGE_INLINE float* output_row(const Part& part, int token) {
  return part.output + int64_t{token} * part.output_stride;
}

// `sums` are rows 2 * pair and 2 * pair + 1 as stored, times the token's true activations.
RIDGE_INLINE void store_outputs(const Projections& projections, float* row, int pair, float2 sums,
                                const RowPair& row_pair, float2 residual) {
  const float even = fmaf(sums.x, row_pair.factor[0], row_pair.bias[0]);
  const float odd = fmaf(sums.y, row_pair.factor[1], row_pair.bias[1]);
  if (projections.gate != GateKind::kNone) {
    __stcg(row + pair, gate_product(projections.gate, even, odd));
  } else {
    __stcg(reinterpret_cast<float2*>(row) + pair, float2{even + residual.x, odd + residual.y});
  }
}

}  // namespace ridge::backends::cuda
