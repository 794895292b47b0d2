#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>

#include "backends/common/backend.h"
#include "backends/cuda/attention_tiles.h"
#include "backends/cuda/kernels/parameters.h"

namespace ridge::backends::cuda {

// Which kernels sample a step's outputs.
struct Picks {
  bool plain = true;
  bool shaped = false;
  bool more = false;  // whether an output has MoreSamplers

  auto operator<=>(const Picks&) const = default;
};

Picks picks_of(std::span<const Output> outputs);

// All that a step's launches depend on. Tokens, positions and pages are data, so steps of one structure share a
// recording. It also lays out that data: a count, the rows, the tiles, the outputs, and then the page tables.
struct StepStructure {
  int rows = 0;
  int outputs = 0;
  TileCounts tiles;
  TileCounts output_tiles;  // for attention over the outputs, unless those are the rows
  bool outputs_are_rows = false;
  bool steered = false;   // whether the sampler reads masks, adjustments or more samplers
  bool ordered = false;   // whether its rows are generated ones of a batch-invariant program
  int slot = 0;           // which pinned buffers it uses
  bool segments = false;  // whether the rows come a second time, with their segments for tokens
  int spans = 0;          // listed for the delta nets, if there are any
  int chunked_spans = 0;  // the first of those, which are cut into `delta_chunks`
  int delta_chunks = 0;
  Picks picks;

  auto operator<=>(const StepStructure&) const = default;

  static constexpr size_t kRowsOffset = 16;
  size_t tiles_offset() const { return kRowsOffset + sizeof(RowInfo) * rows; }
  size_t output_tiles_offset() const { return tiles_offset() + sizeof(AttentionTile) * tiles.total(); }
  size_t outputs_offset() const { return output_tiles_offset() + sizeof(AttentionTile) * output_tiles.total(); }
  size_t segments_offset() const { return outputs_offset() + sizeof(OutputInfo) * outputs; }
  size_t spans_offset() const { return segments_offset() + sizeof(RowInfo) * (segments ? rows : 0); }
  size_t tables_offset() const { return spans_offset() + sizeof(QueryTile) * spans; }
};

size_t max_step_bytes(const ProgramOptions& options, int caches);

// Writes what the kernels read of a valid step, and returns its structure.
StepStructure encode_step(const Step& step, int caches, const Tiling& tiling, std::byte* to);

size_t max_steering_bytes(int outputs, int vocabulary);

// Writes the outputs' steering as SteeringInfo and MoreInfo describe, and returns how many bytes that took.
size_t encode_steering(std::span<const Output> outputs, int vocabulary, std::byte* to);

}  // namespace ridge::backends::cuda
