#pragma once

#include <array>
#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "backends/cuda/card.h"
#include "backends/cuda/weights.h"

namespace ridge::backends::cpu {
class WeightStore;
}

namespace ridge::backends::cuda {

// Brings the matrices of one host node after another into the weights' window. The copy engine fills a ring with the
// CPU's panels while the card computes; kernels restore the file's rows from those, and pack them as at load.
class WeightStream {
 public:
  // The card memory that it and the window take.
  static uint64_t bytes(const WeightLayout& layout);

  // `pin` holds the store's panels.
  WeightStream(Card& card, const graph::Graph& graph, const Weights& weights, const cpu::WeightStore& store,
               gpu::Pin pin);

  // Of the bus, in bytes a second. Nothing else is in flight.
  double measure_rate();

  // Starts on the nodes that a step will fetch, in this order.
  void begin(const std::vector<int>& nodes);
  // Queued: the window then holds the node's matrices. What reads them must not start early.
  void fetch(int node);

 private:
  static constexpr int kRingSlots = 6;

  // Rows of one tensor. A gate's run of tiles takes two of these, and the second packs both.
  struct Piece {
    std::span<const std::byte> panels;
    KernelLaunch unpanel;  // but for the address of its ring slot
    std::optional<KernelLaunch> pack;
  };
  struct Slot {
    gpu::Buffer memory;
    gpu::OwnedEvent filled, drained;
  };

  void add_pieces(const MatrixSource& source, const Weights& weights, const cpu::WeightStore& store,
                  std::vector<Piece>& pieces) const;
  void send_ahead();

  Card& card_;
  gpu::Pin pin_;
  std::span<const std::byte> panels_;
  uint64_t rows_bytes_;
  gpu::Buffer rows_;
  std::array<Slot, kRingSlots> ring_;
  std::map<int, std::vector<Piece>> pieces_;  // by node
  std::deque<const Piece*> unsent_;
  uint64_t sent_ = 0, taken_ = 0;
  gpu::DrainOnExit drain_;
};

}  // namespace ridge::backends::cuda
