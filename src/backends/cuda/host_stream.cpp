#include "backends/cuda/host_stream.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/weight_store.h"
#include "backends/cuda/kernels/host_parameters.h"
#include "base/error.h"

namespace ridge::backends::cuda {
namespace {

constexpr int kRowsAlignment = 256;
// A piece's first and last panels may each hold this many rows of other pieces.
constexpr int kMostPanelRows = 64;

// A gate's second tensor starts aligned.
uint64_t rows_bytes(const WeightLayout& layout) { return layout.staging_bytes() + uint64_t{2} * kRowsAlignment; }

uint64_t slot_bytes(const WeightLayout& layout) {
  return layout.staging_bytes() + uint64_t{2} * kMostPanelRows * layout.widest_host_row();
}

// Finds where a panel keeps each byte of a block by packing one whose bytes say where they came from.
UnpanelParams describe_panels(const format::Tensor& tensor, const cpu::PanelLayout& layout) {
  const auto block_bytes = static_cast<uint32_t>(layout.block_bytes());
  UnpanelParams params{.slice_rows = static_cast<uint32_t>(layout.slice_rows()),
                       .panel_rows = static_cast<uint32_t>(layout.panel_bytes() / tensor.row_bytes()),
                       .row_bytes = static_cast<uint32_t>(tensor.row_bytes()),
                       .block_bytes = block_bytes};
  if (params.panel_rows > kMostPanelRows || block_bytes > kMaxBlockBytes) {
    throw DeviceError("the card cannot read {} from panels of {} rows", tensor.name, params.panel_rows);
  }
  std::vector<std::byte> panel(layout.panel_bytes()), row(tensor.row_bytes());
  std::array<std::array<uint32_t, kMaxBlockBytes>, 2> places{};  // in the panel's first two rows
  for (const int shift : {0, 8}) {
    for (uint32_t i = 0; i < block_bytes * params.panel_rows; ++i) panel[i] = static_cast<std::byte>(i >> shift);
    for (int lane = 0; lane < std::min<int64_t>(2, layout.slice_rows()); ++lane) {
      layout.unpack_row(panel.data(), lane, row.data());
      for (uint32_t i = 0; i < block_bytes; ++i) places[lane][i] |= static_cast<uint32_t>(row[i]) << shift;
    }
  }
  for (uint32_t i = 0; i < block_bytes; ++i) {
    params.places[i] = static_cast<uint16_t>(places[0][i]);
    params.lane_bytes[i] = static_cast<uint8_t>(places[1][i] - places[0][i]);
  }
  return params;
}

std::vector<MatrixSource> sources_of(const graph::Node& node) {
  const auto* linear = std::get_if<graph::Linear>(&node.operation);
  return linear != nullptr ? matrices_of(*linear) : matrices_of(std::get<graph::Experts>(node.operation));
}

}  // namespace

uint64_t WeightStream::bytes(const WeightLayout& layout) {
  return layout.window_bytes() + rows_bytes(layout) + kRingSlots * slot_bytes(layout);
}

WeightStream::WeightStream(Card& card, const graph::Graph& graph, const Weights& weights, const cpu::WeightStore& store,
                           gpu::Pin pin)
    : card_(card),
      pin_(std::move(pin)),
      panels_(store.copies()),
      rows_bytes_(weights.layout().staging_bytes()),
      rows_(gpu::make_buffer(card.device(), rows_bytes(weights.layout()))),
      drain_(card.device()) {
  gpu::Device& device = card.device();
  for (Slot& slot : ring_) {
    slot = {gpu::make_buffer(device, slot_bytes(weights.layout())), gpu::make_event(device), gpu::make_event(device)};
  }
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (!graph.nodes[index].on_host) continue;
    for (const MatrixSource& source : sources_of(graph.nodes[index]))
      add_pieces(source, weights, store, pieces_[index]);
  }
}

void WeightStream::add_pieces(const MatrixSource& source, const Weights& weights, const cpu::WeightStore& store,
                              std::vector<Piece>& pieces) const {
  const int64_t row_bytes = source.matrix->row_bytes();
  UnpanelParams params = describe_panels(*source.matrix, store.matrix(source.matrix).layout);
  const int64_t slice_rows = params.slice_rows, slice_panels = ceil_div(slice_rows, params.panel_rows);
  const auto panel_of = [&](int64_t row) {
    return row / slice_rows * slice_panels + row % slice_rows / params.panel_rows;
  };
  // Small slices can be mostly padding as panels, which must fit a slot too.
  const int64_t padded_row_bytes = ceil_div(row_bytes * slice_panels * params.panel_rows, slice_rows);
  const int64_t most_tiles = std::max<int64_t>(1, static_cast<int64_t>(rows_bytes_) / (kTileRows * padded_row_bytes));
  for (int tile = 0; tile < row_tiles_of(source);) {
    const TileRun run = run_from(source, tile, most_tiles);
    const gpu::Address odd_rows = rows_.get() + round_up(run.rows * row_bytes, kRowsAlignment);
    const int64_t first = panel_of(run.first_row), count = panel_of(run.first_row + run.rows - 1) + 1 - first;
    params.first_row = static_cast<uint32_t>(run.first_row % slice_rows);
    params.bytes = static_cast<uint32_t>(run.rows * row_bytes);
    for (const auto& [tensor, rows] : {std::pair(source.matrix, rows_.get()), std::pair(source.odd_matrix, odd_rows)}) {
      if (tensor == nullptr) continue;
      const cpu::Matrix& held = store.matrix(tensor);
      params.rows = rows;
      const int64_t blocks =
          std::min<int64_t>(ceil_div(params.bytes, 4 * kRowThreads), int64_t{8} * card_.limits().sm_count);
      pieces.push_back({std::span(held.panels + first * held.layout.panel_bytes(), count * held.layout.panel_bytes()),
                        card_.prepare("host", "unpanel", grid_of(blocks), kRowThreads, params)});
    }
    pieces.back().pack = weights.pack(card_, source, run, rows_.get(), odd_rows);
    tile += run.tiles;
  }
}

double WeightStream::measure_rate() {
  constexpr double kVirtualRate = 25e9;  // of sixteen lanes of PCIe 4
  gpu::Device& device = card_.device();
  if (device.properties().is_virtual) return kVirtualRate;
  const uint64_t bytes = std::min<uint64_t>(rows_bytes_, panels_.size());
  double best = 0;
  for (Slot& slot : ring_) {
    device.signal(slot.drained.get());
    device.upload(slot.memory.get(), panels_.data(), bytes);
    device.signal(slot.filled.get());
    device.wait(slot.filled.get(), gpu::kDefaultTimeout);
    best = std::max(best, static_cast<double>(bytes) / device.seconds_between(slot.drained.get(), slot.filled.get()));
  }
  return best;
}

void WeightStream::begin(const std::vector<int>& nodes) {
  unsent_.clear();
  taken_ = sent_;
  for (const int node : nodes) {
    for (const Piece& piece : pieces_.at(node)) unsent_.push_back(&piece);
  }
  send_ahead();
}

void WeightStream::send_ahead() {
  for (; !unsent_.empty() && sent_ - taken_ < ring_.size(); unsent_.pop_front()) {
    const Slot& slot = ring_[sent_++ % ring_.size()];
    const std::span<const std::byte> panels = unsent_.front()->panels;
    card_.device().upload_aside(slot.memory.get(), panels.data(), panels.size(), slot.drained.get(), slot.filled.get());
  }
}

void WeightStream::fetch(int node) {
  for (Piece& piece : pieces_.at(node)) {
    const Slot& slot = ring_[taken_++ % ring_.size()];
    const gpu::Address panels = slot.memory.get();
    std::memcpy(piece.unpanel.parameters.data() + offsetof(UnpanelParams, panels), &panels, sizeof panels);
    card_.device().await(slot.filled.get());
    card_.launch(piece.unpanel);
    card_.device().signal(slot.drained.get());
    if (piece.pack) card_.launch(*piece.pack);
    send_ahead();
  }
}

}  // namespace ridge::backends::cuda
