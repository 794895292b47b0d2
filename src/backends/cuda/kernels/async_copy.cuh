#pragma once

#include "primitives.cuh"

// Copies from global to shared memory that run behind the arithmetic: bulk copies on Hopper, cp.async on Ampere and
// later cards, and plain loads on Turing. Sizes and addresses are multiples of 16.
namespace ridge::backends::cuda {

enum class Reuse { kOnce, kShared };

// Tells of the arrival of one copy at a time. Its phase, 0 or 1, flips with each.
class CopyBarrier {
 public:
  RIDGE_INLINE explicit CopyBarrier(char* memory) : address_(shared_address(memory)) {}

  // One thread calls this, and a barrier follows. Each copy is then started by `threads` threads together.
  RIDGE_INLINE void init([[maybe_unused]] int threads) const {
#if RIDGE_HOPPER
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(address_) : "memory");
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#elif RIDGE_AMPERE
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address_), "r"(threads) : "memory");
#endif
  }

  // On Hopper only thread 0 acts, so it may also call this alone.
  RIDGE_INLINE void copy(char* to, const char* from, int bytes, [[maybe_unused]] Reuse reuse, int thread,
                         [[maybe_unused]] int threads) const {
#if RIDGE_HOPPER
    if (thread != 0) return;
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(address_), "r"(bytes) : "memory");
    if (reuse == Reuse::kOnce) {
      asm volatile(
          "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy, 1.0;\n"
          "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint"
          " [%0], [%1], %2, [%3], policy; }" ::"r"(shared_address(to)),
          "l"(from), "r"(bytes), "r"(address_)
          : "memory");
    } else {
      asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], %2, [%3];" ::"r"(
                       shared_address(to)),
                   "l"(from), "r"(bytes), "r"(address_)
                   : "memory");
    }
#elif RIDGE_AMPERE
    const uint32_t target = shared_address(to);
#pragma unroll 1
    for (int offset = 16 * thread; offset < bytes; offset += 16 * threads) {
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" ::"r"(target + offset), "l"(from + offset) : "memory");
    }
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address_) : "memory");
#else
    constexpr int kInFlight = 4;
#pragma unroll 1
    for (int offset = 16 * thread; offset < bytes; offset += 16 * threads * kInFlight) {
      uint4 units[kInFlight] = {};
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int unit = offset + 16 * threads * i;
        if (unit < bytes) units[i] = __ldcg(reinterpret_cast<const uint4*>(from + unit));
      }
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        const int unit = offset + 16 * threads * i;
        if (unit < bytes) at<uint4>(to, unit) = units[i];
      }
    }
#endif
  }

  // For a whole warp. On Turing it covers only what this warp copied.
  RIDGE_INLINE void wait([[maybe_unused]] int phase) const {
#if RIDGE_AMPERE
    asm volatile(
        "{ .reg .pred done; again:\n"
#if RIDGE_HOPPER
        "mbarrier.try_wait.parity.shared::cta.b64 done, [%0], %1;\n"
#else
        "mbarrier.test_wait.parity.shared.b64 done, [%0], %1;\n"
#endif
        "@!done bra again; }" ::"r"(address_),
        "r"(phase)
        : "memory");
#else
    __syncwarp();
#endif
  }

 private:
  uint32_t address_;
};

// Comes between a warp's loads from a buffer and the copy that refills it. A bulk copy does not queue behind loads, and
// overtakes those that the tensor cores keep waiting.
RIDGE_INLINE void finish_reading() {
#if RIDGE_HOPPER
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
#endif
  __syncwarp();
}

// The start of shared memory, hidden from ptxas, which would otherwise work it out again from a slow register at
// every use in a loop.
RIDGE_INLINE char* opaque_shared_memory() {
  return static_cast<char*>(__cvta_shared_to_generic(__shfl_sync(kAllLanes, shared_address(shared_memory), 0)));
}

// For a stream that takes only some tiles of each row: after `first_bytes`, and then after every `bytes`, it skips.
struct Runs {
  int first_bytes = 0;
  int bytes = 0;
  int skip_bytes = 0;
};

// One warp's weight tiles, passing through a ring of its own. No other warp is involved, so the warp refills a slot
// the moment it has read it. If it skips, a slot holds one tile.
template <bool kMaySkip>
class WeightStream {
 public:
  // Starts to fill the ring.
  RIDGE_INLINE WeightStream(const StreamShape& shape, int warp, const char* from, int tiles, int tile_bytes,
                            Reuse reuse, Runs runs = {})
      : shape_(shape),
        ring_(opaque_shared_memory() + shape.ring_offset + warp * shape.slots * shape.slot_bytes),
        barriers_(opaque_shared_memory() + shape.barrier_offset + warp * shape.slots * kBarrierBytes),
        from_(from),
        bytes_left_(tiles * tile_bytes),
        copy_bytes_(shape.slot_bytes / tile_bytes * tile_bytes),
        reuse_(reuse),
        runs_(runs) {
    if (lane_index() < shape.slots) barrier(lane_index()).init(kWarpLanes);
    __syncwarp();
#pragma unroll 1
    for (int slot = 0; slot < shape.slots; ++slot) refill(slot);
  }

  // The next tile, valid until release().
  RIDGE_INLINE const char* acquire() const {
    if (offset_ == 0) barrier(slot_).wait(phase_);
    return ring_ + slot_ * shape_.slot_bytes + offset_;
  }

  RIDGE_INLINE void release(int tile_bytes) {
    offset_ += tile_bytes;
    if (offset_ < copy_bytes_) return;
    finish_reading();
    refill(slot_);
    offset_ = 0;
    if (++slot_ == shape_.slots) {
      slot_ = 0;
      phase_ ^= 1;
    }
  }

 private:
  RIDGE_INLINE CopyBarrier barrier(int slot) const { return CopyBarrier(barriers_ + slot * kBarrierBytes); }

  RIDGE_INLINE void refill(int slot) {
    if (bytes_left_ <= 0) return;
    const int bytes = min(copy_bytes_, bytes_left_);
    barrier(slot).copy(ring_ + slot * shape_.slot_bytes, from_, bytes, reuse_, lane_index(), kWarpLanes);
    from_ += bytes;
    bytes_left_ -= bytes;
    if (kMaySkip && (runs_.first_bytes -= bytes) <= 0) {
      from_ += runs_.skip_bytes;
      runs_.first_bytes = runs_.bytes;
    }
  }

  const StreamShape& shape_;
  char* ring_;
  char* barriers_;
  const char* from_;
  int bytes_left_;
  int copy_bytes_;
  Reuse reuse_;
  Runs runs_;
  int slot_ = 0;
  int offset_ = 0;
  int phase_ = 0;
};

// A ring at the start of shared memory whose stages every warp of the block reads. On Hopper the last warp to release
// a stage refills it, so that warps drift apart and one's unpacking overlaps another's matrix products.
template <int kStageBytes>
class StageRing {
 public:
  RIDGE_INLINE StageRing(int stages, int control_offset, int stage_bytes = kStageBytes)
      : memory_(opaque_shared_memory()), stages_(stages), control_(control_offset), stage_bytes_(stage_bytes) {
#if RIDGE_AMPERE
    if (threadIdx.x < stages) {
      barrier(threadIdx.x).init(blockDim.x);
      at<uint32_t>(control(threadIdx.x), kBarrierBytes) = 0;
    }
    __syncthreads();
#endif
  }

  // The first filling of a stage, by the whole block.
  RIDGE_INLINE void fill(int stage, const char* from) const { copy(stage, from, threadIdx.x); }

  RIDGE_INLINE const char* acquire() const {
#if RIDGE_AMPERE
    barrier(stage_).wait(phase_);
#else
    __syncthreads();
#endif
    return memory_ + stage_ * stage_bytes_;
  }

  RIDGE_INLINE void release(bool refills, const char* next) {
    if (refills) {
#if RIDGE_HOPPER
      __syncwarp();
      if (lane_index() == 0) {
        const uint32_t last = warp_count() - 1;
        uint32_t before;
        asm volatile("atom.acq_rel.cta.shared::cta.inc.u32 %0, [%1], %2;"
                     : "=r"(before)
                     : "r"(shared_address(control(stage_) + kBarrierBytes)), "r"(last)
                     : "memory");
        if (before == last) copy(stage_, next, 0);
      }
      __syncwarp();
#else
      __syncthreads();
      copy(stage_, next, threadIdx.x);
#endif
    }
    if (++stage_ == stages_) {
      stage_ = 0;
      phase_ ^= 1;
    }
  }

 private:
  RIDGE_INLINE char* control(int stage) const { return memory_ + control_ + stage * kStageControlBytes; }
  RIDGE_INLINE CopyBarrier barrier(int stage) const { return CopyBarrier(control(stage)); }
  RIDGE_INLINE void copy(int stage, const char* from, int thread) const {
    barrier(stage).copy(memory_ + stage * stage_bytes_, from, stage_bytes_, Reuse::kShared, thread, blockDim.x);
  }

  char* memory_;
  int stages_;
  int control_;
  int stage_bytes_;
  int stage_ = 0;
  int phase_ = 0;
};

}  // namespace ridge::backends::cuda
