#pragma once

#include <algorithm>
#include <utility>

#include "backends/cuda/card.h"
#include "backends/cuda/kernels/parameters.h"
#include "base/arithmetic.h"

// How the kernels that stream weights divide a block's shared memory.
namespace ridge::backends::cuda {

// Turing's copies do not run ahead, so depth buys it nothing.
inline int least_slots_for(const CardLimits& card) { return card.target == 75 ? 1 : 2; }

// Half an SM leaves room for the next kernel to start fetching.
inline int preferred_matvec_bytes(const CardLimits& card, const Tuning& tuning) {
  return card.shared_bytes_for(card.target == 90 && tuning.dependent_launch ? 2 : 1);
}

// Hands out shared memory in order.
class SharedMemory {
 public:
  int take(int bytes) { return std::exchange(used_, used_ + round_up(bytes, 16)); }
  int used() const { return used_; }

  // As many slots for each warp as fit in `budget`, up to `wanted`.
  StreamShape take_rings(int budget, int warps, int slot_bytes, int wanted) {
    // A copy whose target is off a 128-byte line takes twice the requests.
    constexpr int kLine = 128, kMaxSlots = 16;
    used_ = round_up(used_, kLine);
    slot_bytes = round_up(slot_bytes, kLine);
    const int fitting = (budget - used_ - 16) / (warps * (slot_bytes + kBarrierBytes));
    const int slots = std::clamp(fitting, 0, std::min(wanted, kMaxSlots));
    const int ring = take(warps * slots * slot_bytes);
    return {slots, slot_bytes, ring, take(warps * slots * kBarrierBytes)};
  }

 private:
  int used_ = 0;
};

}  // namespace ridge::backends::cuda
