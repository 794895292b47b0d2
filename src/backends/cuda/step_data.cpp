#include "backends/cuda/step_data.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "backends/common/more_samplers.h"
#include "backends/cuda/delta_layout.h"
#include "backends/cuda/kernels/attention_parameters.h"
#include "backends/cuda/kernels/sample_parameters.h"
#include "base/arithmetic.h"

namespace ridge::backends::cuda {
namespace {

static_assert(kPageKeys == graph::kPageTokens);
constexpr size_t kUnitBytes = 16;

template <class T>
void put(const std::vector<T>& items, std::byte* to) {
  if (!items.empty()) std::memcpy(to, items.data(), items.size() * sizeof(T));
}

std::vector<RowInfo> segments_of(const Step& step) {
  std::vector<RowInfo> rows;
  for (const Span& span : step.spans) {
    for (int i = 0; i < span.rows; ++i) rows.push_back({.token = span.position + i >= span.second_segment ? 1 : 0});
  }
  return rows;
}

size_t mask_bytes(int vocabulary) { return sizeof(uint32_t) * ceil_div(vocabulary, 32); }

MoreInfo info_of(const MoreSamplers& more) {
  return {more.top_n_sigma,
          more.typical_p,
          more.xtc_threshold,
          more.mirostat_tau,
          more.mirostat_eta,
          more.surprise_limit,
          more.mirostat,
          static_cast<int16_t>(more.follows),
          1};
}

}  // namespace

Picks picks_of(std::span<const Output> outputs) {
  Picks picks{.plain = false};
  for (const Output& output : outputs) {
    const bool more = output.more != nullptr;
    (is_plain(output.sampling.temperature, output.sampling.top_k, more) ? picks.plain : picks.shaped) = true;
    picks.more |= more;
  }
  return picks;
}

size_t max_step_bytes(const ProgramOptions& options, int caches) {
  const StepStructure largest{.rows = options.max_rows,
                              .outputs = options.max_outputs,
                              .tiles = {options.max_rows},
                              .output_tiles = {options.max_outputs},
                              .segments = true,
                              .spans = options.max_spans};
  const size_t tables = sizeof(int32_t) * options.max_spans * caches * ceil_div(options.max_context, kPageKeys);
  return std::max(round_up(largest.tables_offset() + tables, kUnitBytes), kUnitBytes * kEagerStepUnits);
}

StepStructure encode_step(const Step& step, int caches, const Tiling& tiling, std::byte* to) {
  StepStructure structure{.segments = tiling.segments};
  std::vector<RowInfo> rows;
  std::vector<QueryTile> spans;
  std::vector<AttentionTile> runs;
  std::vector<int32_t> tables;
  for (const Span& span : step.spans) {
    const auto table = static_cast<int32_t>(tables.size());
    const auto first_row = static_cast<int32_t>(rows.size());
    for (int page = 0; page < ceil_div(span.position + span.rows, kPageKeys); ++page) {
      for (int cache = 0; cache < caches; ++cache) {
        // A recurrent cache has only its first page.
        tables.push_back(page < std::ssize(span.pages[cache]) ? span.pages[cache][page] : -1);
      }
    }
    if (tiling.recurrent_rows > 0) spans.push_back({first_row, span.rows, span.position, table});
    for (int i = 0; i < span.rows; ++i) rows.push_back({step.tokens[first_row + i], span.position + i, table});
    runs.push_back({{first_row, span.rows, span.position, table}, span.position, span.position + span.rows});
  }
  const TileList tiles = cut_tiles(runs, tiling);
  for (const AttentionTile& tile : std::span(tiles.tiles).first(tiles.counts.short_tiles)) {
    for (RowInfo& row : std::span(rows).subspan(tile.first_row, tile.rows)) row.alone = 1;
  }

  std::vector<OutputInfo> outputs;
  structure.outputs_are_rows = step.outputs.size() == rows.size();
  for (const auto& [row, sampling, draw, mask, adjustments, more] : step.outputs) {
    structure.steered |= step.sample_later || !mask.empty() || !adjustments.empty() || more != nullptr;
    structure.outputs_are_rows &= row == static_cast<int32_t>(outputs.size());
    outputs.push_back({row, sampling.temperature, sampling.top_k, sampling.top_p, sampling.min_p, draw});
  }

  structure.rows = static_cast<int>(rows.size());
  structure.outputs = static_cast<int>(outputs.size());
  structure.picks = picks_of(step.outputs);
  const bool selects = tiling.of_outputs && !structure.outputs_are_rows;
  const TileList output_tiles = selects ? cut_tiles(runs_of_outputs(runs, step.outputs), tiling) : TileList{};
  structure.tiles = tiles.counts;
  structure.output_tiles = output_tiles.counts;
  const ChunkedSpans chunked = choose_chunked(spans, tiling.recurrent_rows);
  structure.spans = static_cast<int>(spans.size());
  structure.chunked_spans = chunked.spans;
  structure.delta_chunks = chunked.chunks;
  const auto units =
      static_cast<int32_t>(ceil_div(structure.tables_offset() + sizeof(int32_t) * tables.size(), kUnitBytes));
  std::memcpy(to, &units, sizeof units);
  put(rows, to + StepStructure::kRowsOffset);
  put(tiles.tiles, to + structure.tiles_offset());
  put(output_tiles.tiles, to + structure.output_tiles_offset());
  put(outputs, to + structure.outputs_offset());
  if (structure.segments) put(segments_of(step), to + structure.segments_offset());
  put(spans, to + structure.spans_offset());
  put(tables, to + structure.tables_offset());
  return structure;
}

size_t max_steering_bytes(int outputs, int vocabulary) {
  const size_t adjustments = sizeof(LogitAdjustment) * std::min(kMaxAdjustments, vocabulary);
  return outputs *
         (sizeof(SteeringInfo) + sizeof(MoreInfo) + round_up(mask_bytes(vocabulary), kUnitBytes) + adjustments);
}

size_t encode_steering(std::span<const Output> outputs, int vocabulary, std::byte* to) {
  static_assert(sizeof(Adjustment) == sizeof(LogitAdjustment));
  size_t used = (sizeof(SteeringInfo) + sizeof(MoreInfo)) * outputs.size();
  const auto append = [&](const void* from, size_t bytes) {
    if (bytes == 0) return 0;
    std::memcpy(to + used, from, bytes);
    return static_cast<int32_t>(std::exchange(used, used + round_up(bytes, kUnitBytes)));
  };
  std::vector<SteeringInfo> infos;
  std::vector<MoreInfo> more;
  for (const Output& output : outputs) {
    more.push_back(output.more != nullptr ? info_of(*output.more) : MoreInfo{});
    infos.push_back({append(output.mask.data(), output.mask.empty() ? 0 : mask_bytes(vocabulary)),
                     append(output.adjustments.data(), output.adjustments.size_bytes()),
                     static_cast<int32_t>(output.adjustments.size())});
  }
  put(infos, to);
  put(more, to + sizeof(SteeringInfo) * infos.size());
  return used;
}

}  // namespace ridge::backends::cuda
