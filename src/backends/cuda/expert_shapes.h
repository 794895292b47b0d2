#pragma once

#include <optional>

#include "backends/cuda/kernels/expert_parameters.h"
#include "backends/cuda/linear_shapes.h"

// Chooses how the products of stacks are spread over the card, and lays out the memory that they work in.
namespace ridge::backends::cuda {

// Where one node's temporaries lie within WorkLayout::experts, in a step of `tokens`.
struct ExpertScratch {
  // Throws InputError for routing that the kernels cannot do.
  ExpertScratch(const graph::Experts& experts, int tokens);
  ExpertScratch(const graph::HeadLinear& heads, int tokens);

  int places = 0;
  int inner_stride = 0;
  uint64_t counts = 0;  // the same for every node, since they must stay zero
  uint64_t first_places = 0, tile_count = 0, tiles = 0, picks = 0, unscale = 0;
  uint64_t inner = 0, ups = 0, staged_inner = 0;
  uint64_t wide = 0;  // the staged input, and later the picks' results
  uint64_t bytes = 0;

 private:
  uint64_t take(uint64_t size);
};

// For the graph's largest step.
uint64_t expert_scratch_bytes(const graph::Graph& graph, const ProgramOptions& options);

// Of the members that one token uses.
int64_t bytes_of_picks(const Bank& bank);

// Fills in what `params` lacks: its banks' blocks and warps, and its places in shared memory. Nothing if it cannot fit.
std::optional<LinearShape> shape_expert_matvec(const CardLimits& card, const Tuning& tuning,
                                               ExpertMatvecParams& params);

// The most tokens of a tile, where `tokens` each use `used` of `members` matrices.
int choose_tile_tokens(const CardLimits& card, const Tuning& tuning, int tokens, int used, int members);

// `params` has its stack, staged input and tile_tokens. There are at most `most_tiles` tiles.
LinearShape shape_grouped_matmul(const CardLimits& card, const Tuning& tuning, int most_tiles, GroupedParams& params);

}  // namespace ridge::backends::cuda
