#include "backends/cuda/weights.h"

#include <algorithm>
#include <array>
#include <tuple>

#include "backends/cuda/delta_layout.h"
#include "backends/cuda/expert_graph.h"
#include "backends/cuda/formats.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "base/thread_pool.h"

namespace ridge::backends::cuda {
namespace {

constexpr uint64_t kAlignment = 256;
constexpr int kPairsPerTile = kTileRows / 2;

SourceType source_type_of(quant::Type type) {
  if (type == quant::Type::kF32) return SourceType::kF32;
  if (type == quant::Type::kF16) return SourceType::kF16;
  return type == quant::Type::kBF16 ? SourceType::kBF16 : SourceType::kBlocks;
}

int64_t member_rows(const format::Tensor& tensor) { return tensor.shape.size() == 3 ? tensor.shape[1] : tensor.rows(); }

// Of each of the source's tensors.
int rows_per_tile(const MatrixSource& source) { return source.odd_matrix != nullptr ? kPairsPerTile : kTileRows; }

// Passes runs of row tiles through two pinned buffers, so that reading the file overlaps the copy and the repacking.
class Uploader {
 public:
  Uploader(Card& card, uint64_t staging_bytes, int threads)
      : card_(card), bytes_(staging_bytes), pool_(threads), staging_(gpu::make_buffer(card.device(), staging_bytes)) {
    for (Slot& slot : slots_) slot = {gpu::make_pinned(card.device(), bytes_), gpu::make_event(card.device())};
  }

  // Sends what fits from row tile `first` on, and returns how many row tiles that is.
  int send(const Weights& weights, const MatrixSource& source, int first) {
    gpu::Device& device = card_.device();
    const TileRun run =
        run_from(source, first, static_cast<int64_t>(bytes_) / (kTileRows * source.matrix->row_bytes()));
    const int64_t bytes = run.rows * source.matrix->row_bytes();
    const bool alternates = source.odd_matrix != nullptr;

    Slot& slot = slots_[turn_++ % slots_.size()];
    if (turn_ > slots_.size()) device.wait(slot.sent.get(), gpu::kDefaultTimeout);
    read_rows(*source.matrix, run.first_row, run.rows, slot.memory.get());
    if (alternates) read_rows(*source.odd_matrix, run.first_row, run.rows, slot.memory.get() + bytes);
    device.upload(staging_.get(), slot.memory.get(), (alternates ? 2 : 1) * bytes);
    device.signal(slot.sent.get());
    card_.launch(weights.pack(card_, source, run, staging_.get(), staging_.get() + bytes));
    return run.tiles;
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
      const int64_t end = std::min((index + 1) * piece, rows), member = member_rows(tensor);
      for (int64_t row = index * piece; row < end;) {
        const int64_t adjacent = tensor.row_stride != 0 ? 1 : std::min(end - row, member - (first + row) % member);
        std::memcpy(to + row * tensor.row_bytes(), tensor.row(first + row), adjacent * tensor.row_bytes());
        row += adjacent;
      }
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

std::vector<MatrixSource> matrices_of(const graph::Experts& experts) {
  const auto& [gate, up, down] = std::tie(experts.gate, experts.up, experts.down);
  if (has_one_gate_stack(experts)) return {{gate.matrix, gate.bias, up.matrix, up.bias}, {down.matrix, down.bias}};
  return {{gate.matrix, gate.bias}, {up.matrix, up.bias}, {down.matrix, down.bias}};
}

int row_tiles_of(const MatrixSource& source) {
  const int64_t rows = member_rows(*source.matrix);
  return static_cast<int>(source.matrix->rows() / rows * ceil_div(rows, rows_per_tile(source)));
}

TileRun run_from(const MatrixSource& source, int first_tile, int64_t most_tiles) {
  const int64_t per_tile = rows_per_tile(source), member = member_rows(*source.matrix);
  const int64_t unbroken = member % per_tile == 0 ? source.matrix->rows() : member;
  const int64_t unbroken_tiles = ceil_div(unbroken, per_tile), within = first_tile % unbroken_tiles;
  const int64_t tiles = std::min(most_tiles, unbroken_tiles - within);
  return {first_tile, static_cast<int>(tiles), first_tile / unbroken_tiles * unbroken + within * per_tile,
          std::min(tiles * per_tile, unbroken - within * per_tile)};
}

WeightLayout::WeightLayout(const graph::Graph& graph) {
  for (const graph::Node& node : graph.nodes) {
    const size_t first_matrix = order_.size();
    const uint64_t offset = matrix_bytes_;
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
    if (const auto* heads = std::get_if<graph::HeadLinear>(&node.operation)) add_matrix({heads->matrices});
    if (const auto* experts = std::get_if<graph::Experts>(&node.operation)) {
      if (experts->norm) add_vector(experts->norm->gain);
      add_vector(experts->routing.choice_bias);
      add_vector(experts->routing.expert_scales);
      for (const MatrixSource& source : matrices_of(*experts)) add_matrix(source);
    }
    if (const auto* attention = std::get_if<graph::Attention>(&node.operation)) {
      if (attention->query_norm) add_vector(attention->query_norm->gain);
      if (attention->key_norm) add_vector(attention->key_norm->gain);
      if (attention->value_norm) add_vector(attention->value_norm->gain);
      add_vector(attention->sinks);
      if (attention->rope) add_vector(attention->rope.get(), attention->rope->frequencies);
    }
    if (node.on_host) move_to_window(first_matrix, offset);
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

uint64_t WeightLayout::widest_host_row() const {
  int64_t bytes = 0;
  for (const MatrixSource& source : in_window_) bytes = std::max(bytes, source.matrix->row_bytes());
  return bytes;
}

void WeightLayout::move_to_window(size_t first_matrix, uint64_t offset) {
  for (const MatrixSource& source : std::span(order_).subspan(first_matrix)) {
    matrices_.at(source).tiles -= offset;
    matrices_.at(source).row_pairs -= offset;
    in_window_.insert(source);
  }
  order_.resize(first_matrix);
  window_bytes_ = std::max(window_bytes_, std::exchange(matrix_bytes_, offset) - offset);
}

void WeightLayout::add_matrix(const MatrixSource& source) {
  if (in_window_.contains(source)) throw InputError("{} is on the host, and two nodes read it", source.matrix->name);
  if (matrices_.contains(source)) return;
  const format::Tensor& tensor = *source.matrix;
  const TileLayout tile = layout_of(format_of(tensor));
  MatrixView view{
      .tiles = matrix_bytes_,
      .format = format_of(tensor),
      .row_tiles = row_tiles_of(source),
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
    for (int tile = 0; tile < row_tiles_of(source); tile += uploader.send(*this, source, tile)) {
      if (progress) progress(kTask, layout_.matrices_.at(source).tiles, layout_.matrix_bytes_);
    }
  }
  card.device().synchronize(gpu::kDefaultTimeout);
  if (progress && !layout_.order_.empty()) progress(kTask, layout_.matrix_bytes_, layout_.matrix_bytes_);
}

MatrixView Weights::matrix(const MatrixSource& source) const {
  MatrixView view = layout_.matrices_.at(source);
  const gpu::Address base = layout_.in_window_.contains(source) ? window_.get() : memory_.get();
  view.tiles += base;
  view.row_pairs += base;
  return view;
}

KernelLaunch Weights::pack(Card& card, const MatrixSource& source, const TileRun& run, gpu::Address rows,
                           gpu::Address odd_rows) const {
  const bool alternates = source.odd_matrix != nullptr;
  const int64_t row_bytes = source.matrix->row_bytes();
  const auto bias_of = [&](graph::Weight bias, int64_t row) {
    return bias == nullptr ? 0 : vector(bias) + sizeof(float) * row;
  };
  PackParams params{
      .matrix = matrix(source),
      .even = rows,
      .odd = alternates ? odd_rows : rows + row_bytes,
      .even_bias = bias_of(source.bias, run.first_row),
      .odd_bias = alternates ? bias_of(source.odd_bias, run.first_row) : bias_of(source.bias, run.first_row + 1),
      .pair_bytes = (alternates ? 1 : 2) * row_bytes,
      .pair_biases = alternates ? 1 : 2,
      .even_rows = static_cast<int>(alternates ? run.rows : (run.rows + 1) / 2),
      .odd_rows = static_cast<int>(alternates ? run.rows : run.rows / 2),
      .columns = static_cast<int>(source.matrix->columns()),
      .source = source_type_of(source.matrix->type)};
  params.matrix.tiles += int64_t{run.first_tile} * params.matrix.column_tiles * params.matrix.tile_bytes;
  params.matrix.row_pairs += int64_t{run.first_tile} * kPairsPerTile * sizeof(RowPair);
  return card.prepare("pack", "pack", grid_of(run.tiles), kRowThreads, params);
}

gpu::Address Weights::vector(const void* key) const {
  return key == nullptr ? 0 : memory_.get() + layout_.matrix_bytes_ + layout_.vector_offsets_.at(key);
}

}  // namespace ridge::backends::cuda
