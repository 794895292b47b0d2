#pragma once

#include <compare>
#include <span>
#include <vector>

#include "backends/common/step.h"
#include "backends/cuda/kernels/attention_parameters.h"

namespace ridge::backends::cuda {

// How a step's spans are cut up for attention. Short tiles go to attend_decode, and long ones to attend_prefill.
struct Tiling {
  int long_tile_rows = 1;
  int short_tile_rows = 1;
  int short_span_rows = 0;  // a span of at most so many rows is cut into short tiles
  int deep_rows = 0;        // so are longer ones at depth, while the step has no more such rows than this
  int chunk_unit = 1;       // TileCounts::short_chunks is a power of two of these
  bool ordered = false;     // whether a short tile stays within one chunk, and so gets the bits of lone rows
  bool of_outputs = false;  // whether some node attends for the step's outputs
  bool segments = false;    // as in StepStructure
  int recurrent_rows = 0;   // of the longest span that a delta net takes row by row; 0 if there is no delta net
};

// What launches need to know of a list of tiles, in which the short ones come first.
struct TileCounts {
  int short_tiles = 0;
  int long_tiles = 0;
  // The largest of each, rounded up: rows of a tile, rows of a short tile's span, and chunks of keys behind one.
  int short_tile_rows = 1;
  int long_tile_rows = 1;
  int short_span_rows = 1;
  int short_chunks = 1;

  auto operator<=>(const TileCounts&) const = default;
  int total() const { return short_tiles + long_tiles; }
};

struct TileList {
  std::vector<AttentionTile> tiles;
  TileCounts counts;
};

// `runs` are tiles of any length.
TileList cut_tiles(std::span<const AttentionTile> runs, const Tiling& tiling);

// The outputs as runs of consecutive rows of one span, with rows that count outputs. `spans` cover the step in order.
std::vector<AttentionTile> runs_of_outputs(std::span<const AttentionTile> spans, std::span<const Output> outputs);

}  // namespace ridge::backends::cuda
