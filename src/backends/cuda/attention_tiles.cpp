#include "backends/cuda/attention_tiles.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <utility>

namespace ridge::backends::cuda {
namespace {

// From here on, a few blocks that each read every key take longer than many that share them.
constexpr int kDeepPosition = 512;

int power_of_two_from(int count) { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(count))); }

void cut_run(AttentionTile rest, int most_rows, bool within_chunks, std::vector<AttentionTile>& tiles) {
  while (rest.rows > 0) {
    const int rows =
        std::min({rest.rows, most_rows, within_chunks ? kChunkKeys - rest.position % kChunkKeys : most_rows});
    tiles.emplace_back(rest).rows = rows;
    rest.first_row += rows;
    rest.position += rows;
    rest.rows -= rows;
  }
}

}  // namespace

TileList cut_tiles(std::span<const AttentionTile> runs, const Tiling& tiling) {
  int longer_rows = 0;
  for (const AttentionTile& run : runs) longer_rows += run.rows > tiling.short_span_rows ? run.rows : 0;
  TileList list;
  TileCounts& counts = list.counts;
  std::vector<AttentionTile> long_tiles;
  for (const AttentionTile& run : runs) {
    const int rounded_rows = power_of_two_from(run.rows);
    if (run.rows > tiling.short_span_rows && (longer_rows > tiling.deep_rows || run.position < kDeepPosition)) {
      cut_run(run, tiling.long_tile_rows, false, long_tiles);
      counts.long_tile_rows = std::max(counts.long_tile_rows, std::min(rounded_rows, tiling.long_tile_rows));
      continue;
    }
    cut_run(run, tiling.short_tile_rows, tiling.ordered, list.tiles);
    const int units = (run.position + run.rows - 1) / kChunkKeys / tiling.chunk_unit + 1;
    counts.short_tile_rows = std::max(counts.short_tile_rows, std::min(run.rows, tiling.short_tile_rows));
    counts.short_span_rows = std::max(counts.short_span_rows, rounded_rows);
    counts.short_chunks = std::max(counts.short_chunks, tiling.chunk_unit * power_of_two_from(units));
  }
  // The longest blocks start first, so that short ones fill the last wave.
  for (auto* tiles : {&list.tiles, &long_tiles}) std::ranges::stable_sort(*tiles, std::greater(), &QueryTile::position);
  for (int rows = 0; AttentionTile & tile : list.tiles) tile.rows_before = std::exchange(rows, rows + tile.rows);
  counts.short_tiles = static_cast<int>(list.tiles.size());
  counts.long_tiles = static_cast<int>(long_tiles.size());
  list.tiles.insert(list.tiles.end(), long_tiles.begin(), long_tiles.end());
  return list;
}

std::vector<AttentionTile> runs_of_outputs(std::span<const AttentionTile> spans, std::span<const Output> outputs) {
  std::vector<AttentionTile> runs;
  for (int index = 0; index < std::ssize(outputs); ++index) {
    const int row = outputs[index].row;
    AttentionTile run = *(std::ranges::upper_bound(spans, row, {}, &QueryTile::first_row) - 1);
    if (index > 0 && row > run.first_row && row == outputs[index - 1].row + 1) {
      ++runs.back().rows;
      continue;
    }
    run.position += row - run.first_row;
    run.first_row = index;
    run.rows = 1;
    runs.push_back(run);
  }
  return runs;
}

}  // namespace ridge::backends::cuda
