#pragma once

#include "async_copy.cuh"

namespace ridge::backends::cuda {

// A place in a ring of buffers, and the phase of its barrier.
struct RingCursor {
  int index = 0, phase = 0;

  RIDGE_INLINE void advance(int size) {
    if (++index == size) index = 0, phase ^= 1;
  }
};

// A warp's ring of weight tiles, as WeightStream, for a warp that learns late where they lie. It is made ready before
// that, filled in parts, and read a slot at a time.
class ShareRing {
 public:
  RIDGE_INLINE ShareRing(const StreamShape& shape, int warp, int tile_bytes, Reuse reuse)
      : shape_(shape), first_slot_(warp * shape.slots), slot_tiles_(shape.slot_bytes / tile_bytes), reuse_(reuse) {
    if (lane_index() < shape.slots) barrier(lane_index()).init(kWarpLanes);
    __syncwarp();
  }

  RIDGE_INLINE void aim(const char* from, int tiles) {
    from_ = from;
    unasked_ = tiles;
  }

  // The first filling of these slots. Calls go in the slots' order.
  RIDGE_INLINE void fill(int first, int end, int tile_bytes) {
#pragma unroll 1
    for (int slot = first; slot < end && unasked_ > 0; ++slot) ask(slot, tile_bytes);
  }

  RIDGE_INLINE int slot_tiles() const { return slot_tiles_; }

  RIDGE_INLINE const char* acquire() const {
    barrier(cursor_.index).wait(cursor_.phase);
    return memory(cursor_.index);
  }

  RIDGE_INLINE void release(int tile_bytes) {
    if (unasked_ > 0) {
      finish_reading();
      ask(cursor_.index, tile_bytes);
    }
    cursor_.advance(shape_.slots);
  }

 private:
  RIDGE_INLINE char* memory(int slot) const {
    return shared_memory + shape_.ring_offset + (first_slot_ + slot) * shape_.slot_bytes;
  }
  RIDGE_INLINE CopyBarrier barrier(int slot) const {
    return CopyBarrier(shared_memory + shape_.barrier_offset + (first_slot_ + slot) * kBarrierBytes);
  }

  RIDGE_INLINE void ask(int slot, int tile_bytes) {
    const int bytes = min(slot_tiles_, unasked_) * tile_bytes;
    barrier(slot).copy(memory(slot), from_, bytes, reuse_, lane_index(), kWarpLanes);
    from_ += bytes;
    unasked_ -= slot_tiles_;
  }

  const StreamShape& shape_;
  int first_slot_;
  int slot_tiles_;
  Reuse reuse_;
  const char* from_ = nullptr;
  int unasked_ = 0;
  RingCursor cursor_;
};

}  // namespace ridge::backends::cuda
