#pragma once

#include <optional>

#include "backends/cuda/card.h"
#include "backends/cuda/kernels/matrix_parameters.h"

// Chooses how a Linear is spread over the card, from its shapes and the card's limits alone.
namespace ridge::backends::cuda {

// What a split matmul may use of the workspace.
inline constexpr int64_t kPartialBytes = 48 << 20;
inline constexpr int kCounters = 1 << 14;

// The most partial sums that one ordered row leaves: of a matrix's rows, and of attention's heads.
inline constexpr int kOrderedSplitRows = 1 << 16;
inline constexpr int kOrderedSplitHeads = 1024;

// Room for whole blocks of tokens, of any size.
inline int padded_tokens(int tokens) { return (tokens + kMatmulMaxTokens + 6) / 8 * 8; }

struct LinearShape {
  gpu::Dim3 grid;
  int warps = 0;
  int shared_bytes = 0;
  int block_tokens = 0;  // matmul
};

// What fixes the bits of an ordered sum (see kernels/matvec_ordered.cu). The count of tokens has no part in it.
struct SumOrder {
  int segment_slices = 0;  // 0 for a sum that is not ordered
  int norm_warps = 0;      // that share the squares of a token's norm
};
SumOrder choose_order(const CardLimits& card, const Tuning& tuning, const Projections& projections, Activations input);

// These take `params` with its matrices and activations filled in, and fill in the rest.

// Nothing if the activations do not fit in shared memory.
std::optional<LinearShape> shape_matvec(const CardLimits& card, const Tuning& tuning, MatvecParams& params,
                                        SumOrder order = {});

// Nothing if matvec_f16_chained does not suit the matrices.
struct ChainedParams;
std::optional<LinearShape> shape_chained(const CardLimits& card, const Tuning& tuning, ChainedParams& params);

LinearShape shape_matmul(const CardLimits& card, const Tuning& tuning, bool int8, MatmulParams& params,
                         SumOrder order = {});

}  // namespace ridge::backends::cuda
