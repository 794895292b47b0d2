#include "backends/cuda/weights.h"

#include <algorithm>
#include <array>

#include "backends/cuda/delta_layout.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/thread_pool.h"

namespace ridge::backends::cuda {
namespace {

constexpr uint64_t kAlignment = 256;
constexpr int kPairsPerTile = kTileRows / 2;

Format format_of(const format::Tensor& tensor) {
  using quant::Type;
  constexpr std::pair<Type, Format> kFormats[] = {
      {Type::kQ4_0, Format::kQ4_0}, {Type::kQ4_1, Format::kQ4_1}, {Type::kQ5_0, Format::kQ5_0},
      {Type::kQ5_1, Format::kQ5_1}, {Type::kQ8_0, Format::kQ8_0}, {Type::kQ4_K, Format::kQ4_K},
      {Type::kQ5_K, Format::kQ5_K}, {Type::kQ6_K, Format::kQ6_K}, {Type::kF32, Format::kHalf},
      {Type::kF16, Format::kHalf},  {Type::kBF16, Format::kHalf}};
  for (const auto& [type, format] : kFormats) {
    if (type == tensor.type) return format;
  }
  throw InputError("{} has type {}, for which the CUDA backend has no kernel", tensor.name,
                   quant::info(tensor.type).name);
}

SourceType source_type_of(quant::Type type) {
  if (type == quant::Type::kF32) return SourceType::kF32;
  if (type == quant::Type::kF16) return SourceType::kF16;
  return type == quant::Type::kBF16 ? SourceType::kBF16 : SourceType::kBlocks;
}

// Passes runs of row tiles through two pinned buffers, so that reading the file overlaps the copy and the repacking.
class Uploader {
 public:
  Uploader(Card& card, uint64_t staging_bytes, int threads)
      : card_(card), bytes_(staging_bytes), pool_(threads), staging_(gpu::make_buffer(card.device(), staging_bytes)) {
    for (Slot& slot : slots_) slot = {gpu::make_pinned(card.device(), bytes_), gpu::make_event(card.device())};
  }

  // Sends what fits from row tile `first` on, and returns how many row tiles that is.
  int send(const MatrixSource& source, PackParams params, int first) {
    gpu::Device& device = card_.device();
    const int64_t row_bytes = source.matrix->row_bytes();
    const int tiles = std::min<int64_t>(params.matrix.row_tiles - first, bytes_ / (kTileRows * row_bytes));
    const bool alternates = source.odd_matrix != nullptr;
    const int rows_per_tile = alternates ? kPairsPerTile : kTileRows;
    const int64_t first_row = int64_t{first} * rows_per_tile;
    const int64_t rows = std::min(int64_t{tiles} * rows_per_tile, source.matrix->rows() - first_row);

    Slot& slot = slots_[turn_++ % slots_.size()];
    if (turn_ > slots_.size()) device.wait(slot.sent.get(), gpu::kDefaultTimeout);
    read_rows(*source.matrix, first_row, rows, slot.memory.get());
    if (alternates) read_rows(*source.odd_matrix, first_row, rows, slot.memory.get() + rows * row_bytes);
    device.upload(staging_.get(), slot.memory.get(), (alternates ? 2 : 1) * rows * row_bytes);
    device.signal(slot.sent.get());

    params.matrix.tiles += int64_t{first} * params.matrix.column_tiles * params.matrix.tile_bytes;
    params.matrix.row_pairs += int64_t{first} * kPairsPerTile * sizeof(RowPair);
    params.even = staging_.get();
    params.odd = params.even + (alternates ? rows : 1) * row_bytes;
    params.pair_biases = alternates ? 1 : 2;
    params.pair_bytes = params.pair_biases * row_bytes;
    params.even_rows = static_cast<int>(alternates ? rows : (rows + 1) / 2);
    params.odd_rows = static_cast<int>(alternates ? rows : rows / 2);
    if (params.even_bias != 0) params.even_bias += first_row * sizeof(float);
    if (params.odd_bias != 0) params.odd_bias += first_row * sizeof(float);
    card_.launch(card_.prepare("pack", "pack", grid_of(tiles), kRowThreads, params));
    return tiles;
  }

 private:
  struct Slot {
    gpu::PinnedBuffer memory;
    gpu::OwnedEvent sent;
  };

  void read_rows(const format::Tensor& tensor, int64_t first, int64_t rows, std::byte* to) {
    constexpr int64_t kPieceBytes = 1 << 20;
    const int64_t piece = ceil_div(kPieceBytes, tensor.row_bytes());
    pool_.for_each(ceil_div(rows, piece), [&](int64_t index, int /*thread*/) {
      const int64_t row = index * piece;
      std::memcpy(to + row * tensor.row_bytes(), tensor.row(first + row),
                  std::min(piece, rows - row) * tensor.row_bytes());
    });
    tensor.release_rows(first, rows);
  }

  Card& card_;
  uint64_t bytes_;
  ThreadPool pool_;
  gpu::Buffer staging_;
  std::array<Slot, 2> slots_;
  size_t turn_ = 0;
  gpu::DrainOnExit drain_{card_.device()};
};

}  // namespace

std::vector<MatrixSource> matrices_of(const graph::Linear& linear) {
  const auto& parts = linear.parts;
  if (linear.gate) return {{parts[0].matrix, parts[0].bias, parts[1].matrix, parts[1].bias}};
  std::vector<MatrixSource> sources;
  sources.reserve(parts.size());
  for (const graph::Projection& part : parts) sources.push_back({part.matrix, part.bias});
  return sources;
}

WeightLayout::WeightLayout(const graph::Graph& graph) {
  for (const graph::Node& node : graph.nodes) {
    if (const auto* embed = std::get_if<graph::Embed>(&node.operation)) add_matrix({embed->table});
    if (const auto* norm = std::get_if<graph::RmsNorm>(&node.operation)) add_vector(norm->norm.gain);
    if (const auto* embed = std::get_if<graph::EmbedPosition>(&node.operation)) add_matrix({embed->table});
    if (const auto* norm = std::get_if<graph::LayerNorm>(&node.operation)) {
      for (const graph::Weight weight : {norm->norm.gain, norm->bias}) add_vector(weight);
    }
    if (const auto* net = std::get_if<graph::DeltaNet>(&node.operation)) {
      add_vector(net->convolution, delta_taps(*net));
      for (const graph::Weight weight : {net->decay, net->alpha_bias, net->norm.gain}) add_vector(weight);
    }
    if (const auto* linear = std::get_if<graph::Linear>(&node.operation)) {
      if (linear->norm) add_vector(linear->norm->gain);
      for (const MatrixSource& source : matrices_of(*linear)) add_matrix(source);
    }
    if (const auto* attention = std::get_if<graph::Attention>(&node.operation)) {
      if (attention->query_norm) add_vector(attention->query_norm->gain);
      if (attention->key_norm) add_vector(attention->key_norm->gain);
      if (attention->rope) add_vector(attention->rope.get(), attention->rope->frequencies);
    }
  }
  bytes_ = matrix_bytes_ + vectors_.size() * sizeof(float);
}

uint64_t WeightLayout::staging_bytes() const {
  constexpr int64_t kEnoughForFullSpeed = 32 << 20;
  int64_t bytes = 0;
  for (const auto& [source, view] : matrices_) {
    const int64_t tile = kTileRows * source.matrix->row_bytes();
    bytes = std::max({bytes, tile, std::min(tile * view.row_tiles, kEnoughForFullSpeed)});
  }
  return bytes;
}

void WeightLayout::add_matrix(const MatrixSource& source) {
  if (matrices_.contains(source)) return;
  const format::Tensor& tensor = *source.matrix;
  const TileLayout tile = layout_of(format_of(tensor));
  MatrixView view{
      .tiles = matrix_bytes_,
      .format = format_of(tensor),
      .row_tiles = static_cast<int>(ceil_div(tensor.rows() * (source.odd_matrix != nullptr ? 2 : 1), kTileRows)),
      .column_tiles = static_cast<int>(ceil_div(tensor.columns(), kSliceColumns * tile.slices)),
      .tile_bytes = tile.tile_bytes(),
  };
  view.row_pairs = view.tiles + round_up(int64_t{view.row_tiles} * view.column_tiles * view.tile_bytes, kAlignment);
  matrix_bytes_ = view.row_pairs + round_up(sizeof(RowPair) * view.row_tiles * kPairsPerTile, kAlignment);
  matrices_[source] = view;
  order_.push_back(source);
  add_vector(source.bias);
  add_vector(source.odd_bias);
}

void WeightLayout::add_vector(graph::Weight weight) {
  if (weight != nullptr) add_vector(weight, weight->to_floats());
}

void WeightLayout::add_vector(const void* key, const std::vector<float>& values) {
  if (!vector_offsets_.emplace(key, vectors_.size() * sizeof(float)).second) return;
  vectors_.insert(vectors_.end(), values.begin(), values.end());
  vectors_.resize(round_up(vectors_.size(), kAlignment / sizeof(float)));
}

Weights::Weights(Card& card, WeightLayout layout, int threads, const Progress& progress)
    : layout_(std::move(layout)), memory_(gpu::make_buffer(card.device(), layout_.bytes())) {
  if (card.contents() == Contents::kNone) return;
  Uploader uploader(card, layout_.staging_bytes(), threads);
  if (!layout_.vectors_.empty()) {
    card.device().upload(memory_.get() + layout_.matrix_bytes_, layout_.vectors_.data(),
                         layout_.vectors_.size() * sizeof(float));
  }
  constexpr std::string_view kTask = "loading weights";
  for (const MatrixSource& source : layout_.order_) {
    const gpu::Address bias = vector(source.bias);
    const gpu::Address next_bias = bias == 0 ? 0 : bias + sizeof(float);
    const PackParams params{.matrix = matrix(source),
                            .even_bias = bias,
                            .odd_bias = source.odd_matrix != nullptr ? vector(source.odd_bias) : next_bias,
                            .columns = static_cast<int>(source.matrix->columns()),
                            .source = source_type_of(source.matrix->type)};
    for (int tile = 0; tile < params.matrix.row_tiles; tile += uploader.send(source, params, tile)) {
      if (progress) progress(kTask, params.matrix.tiles - memory_.get(), layout_.matrix_bytes_);
    }
  }
  card.device().synchronize(gpu::kDefaultTimeout);
  if (progress && !layout_.order_.empty()) progress(kTask, layout_.matrix_bytes_, layout_.matrix_bytes_);
}

MatrixView Weights::matrix(const MatrixSource& source) const {
  MatrixView view = layout_.matrices_.at(source);
  view.tiles += memory_.get();
  view.row_pairs += memory_.get();
  return view;
}

gpu::Address Weights::vector(const void* key) const {
  return key == nullptr ? 0 : memory_.get() + layout_.matrix_bytes_ + layout_.vector_offsets_.at(key);
}

}  // namespace ridge::backends::cuda
