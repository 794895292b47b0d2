#pragma once

#include "async_copy.cuh"
#include "expert_formats.cuh"
#include "expert_parameters.h"
#include "share_ring.cuh"
#include "staging.cuh"
#include "unpack.cuh"
#include "wgmma_widths.cuh"

// Multiplies tiles of staged tokens by their members of a stack, in f16. An expert has few columns, so a block stays
// for many jobs and its copies run on from one into the next. Jobs are dealt in turn, the longest first. Each takes the
// narrowest product that holds its tokens.
namespace ridge::backends::cuda {

inline constexpr int kTileGroups = most_tile_tokens(__CUDA_ARCH__ / 10) / 8;

RIDGE_INLINE TokenTile token_tile(const GroupedParams& p, int index) {
  if (p.tiles != nullptr) {
    const int4 tile = __ldcg(reinterpret_cast<const int4*>(p.tiles + index));
    return {tile.x, tile.y, tile.z};
  }
  const int head = index % p.heads, first = index / p.heads * p.tile_tokens;
  return {head, head * p.head_places + first, min(p.tile_tokens, p.head_tokens - first)};
}

// Puts the block's jobs in shared memory.
RIDGE_INLINE void list_jobs(const GroupedParams& p) {
  const int warps = warp_count(), row_blocks = (p.row_tiles + warps - 1) / warps;
  const int tiles =
      p.tiles != nullptr ? __ldcg(p.tile_count) : p.heads * ((p.head_tokens + p.tile_tokens - 1) / p.tile_tokens);
#pragma unroll 1
  for (int turn = threadIdx.x; turn < p.jobs; turn += blockDim.x) {
    // Every other turn runs backwards, so that no block always gets the longest of a turn.
    const int index = turn * gridDim.x + (turn % 2 == 0 ? blockIdx.x : gridDim.x - 1 - blockIdx.x);
    GroupedJob job = {};
    if (index / row_blocks < tiles) {
      const TokenTile tile = token_tile(p, index / row_blocks);
      const int first = index % row_blocks * warps;
      const int64_t row = tile.first_place - tile.expert * p.head_places;
      job = {tile.expert * p.row_tiles + first,
             min(warps, p.row_tiles - first),
             tile.first_place,
             tile.tokens,
             row * p.output_stride + tile.expert * p.head_outputs,
             first * kTileRows};
    }
    at<GroupedJob>(shared_memory, p.jobs_offset + turn * sizeof(GroupedJob)) = job;
  }
}

// The copies of a block: a ring of token slices that all its warps read, and a ring of weight tiles for each warp.
// A refill works out its source from the job list, which leaves the registers to the sums.
class JobFeed {
 public:
  // A barrier must follow.
  RIDGE_INLINE explicit JobFeed(const GroupedParams& p) : p_(p), memory_(opaque_shared_memory()), warp_(warp_index()) {
    if (threadIdx.x < p.stages) {
      CopyBarrier(control(threadIdx.x)).init(blockDim.x);
      at<uint32_t>(control(threadIdx.x), kBarrierBytes) = 0;
    }
    if (lane_index() < p.stream.slots) slot_barrier(lane_index()).init(kWarpLanes);
  }

  RIDGE_INLINE int warp() const { return warp_; }
  RIDGE_INLINE const GroupedJob& job(int turn) const {
    return at<GroupedJob>(memory_, p_.jobs_offset + turn * sizeof(GroupedJob));
  }

  RIDGE_INLINE void start_weights() const {
#pragma unroll 1
    for (int slot = 0; slot < p_.stream.slots; ++slot) fill_slot(slot, 0, slot);
  }

  RIDGE_INLINE void start_tokens() const {
#pragma unroll 1
    for (int stage = 0; stage < p_.stages; ++stage) fill_stage(stage, 0, stage, threadIdx.x);
  }

  RIDGE_INLINE const char* weights() const {
    slot_barrier(slot_.index).wait(slot_.phase);
    return slot_memory(slot_.index);
  }

  RIDGE_INLINE void release_weights(int turn, int column_tile) {
    finish_reading();
    fill_slot(slot_.index, turn, column_tile + p_.stream.slots);
    slot_.advance(p_.stream.slots);
  }

  RIDGE_INLINE const char* tokens() const {
#if RIDGE_AMPERE
    CopyBarrier(control(stage_.index)).wait(stage_.phase);
#else
    __syncthreads();
#endif
    return stage_memory(stage_.index);
  }

  // On Hopper the last warp to release a stage refills it, so that one warpgroup's stores overlap another's products.
  RIDGE_INLINE void release_tokens(int turn, int slice) {
#if RIDGE_HOPPER
    __syncwarp();
    if (lane_index() == 0 && is_last_to_release(control(held_))) fill_stage(held_, turn, slice + p_.stages, 0);
    __syncwarp();
#else
    __syncthreads();
    fill_stage(held_, turn, slice + p_.stages, threadIdx.x);
#endif
  }

  // Makes the stage that tokens() gave the one to release.
  RIDGE_INLINE void hold_tokens() {
    held_ = stage_.index;
    stage_.advance(p_.stages);
  }

 private:
  RIDGE_INLINE char* control(int stage) const { return memory_ + p_.control_offset + stage * kStageControlBytes; }
  RIDGE_INLINE char* stage_memory(int stage) const { return memory_ + stage * p_.tile_tokens * kHalfTokenBytes; }
  RIDGE_INLINE char* slot_memory(int slot) const {
    return memory_ + p_.stream.ring_offset + (warp_ * p_.stream.slots + slot) * p_.stream.slot_bytes;
  }
  RIDGE_INLINE CopyBarrier slot_barrier(int slot) const {
    return CopyBarrier(memory_ + p_.stream.barrier_offset + (warp_ * p_.stream.slots + slot) * kBarrierBytes);
  }

#if RIDGE_HOPPER
  RIDGE_INLINE static bool is_last_to_release(char* control) {
    const uint32_t last = warp_count() - 1, counter = shared_address(control + kBarrierBytes);
    uint32_t before;
    asm volatile("atom.acq_rel.cta.shared::cta.inc.u32 %0, [%1], %2;"
                 : "=r"(before)
                 : "r"(counter), "r"(last)
                 : "memory");
    return before == last;
  }
#endif

  // The job that is `step` steps on from the start of this one, where a job has `steps`. Leaves the step within it.
  RIDGE_INLINE int4 job_ahead(int turn, int& step, int steps) const {
#pragma unroll 1
    for (; step >= steps; step -= steps) ++turn;
    return reinterpret_cast<const int4&>(job(turn));
  }

  // A warp past the member's end repeats the last tile, since its warpgroup may need it.
  RIDGE_INLINE void fill_slot(int slot, int turn, int column_tile) const {
    const MatrixView& stack = p_.stack;
    const auto [first_row_tile, row_tiles, first_place, tokens] = job_ahead(turn, column_tile, stack.column_tiles);
    if (tokens == 0) return;
    const int tile = (first_row_tile + min(warp_, row_tiles - 1)) * stack.column_tiles + column_tile;
    slot_barrier(slot).copy(slot_memory(slot), stack.tiles + int64_t{tile} * stack.tile_bytes, stack.tile_bytes,
                            p_.reads_once ? Reuse::kOnce : Reuse::kShared, lane_index(), kWarpLanes);
  }

  RIDGE_INLINE void fill_stage(int stage, int turn, int slice, int thread) const {
    const auto [first_row_tile, row_tiles, first_place, tokens] = job_ahead(turn, slice, p_.staged.slices);
    if (tokens == 0) return;
    const char* from = p_.staged.data + (int64_t{slice} * p_.staged.padded_tokens + first_place) * kHalfTokenBytes;
    const int bytes = (tokens + kTileTokenStep - 1 & -kTileTokenStep) * kHalfTokenBytes;
    CopyBarrier(control(stage)).copy(stage_memory(stage), from, bytes, Reuse::kShared, thread, blockDim.x);
  }

  const GroupedParams& p_;
  char* memory_;
  int warp_;
  RingCursor slot_, stage_;
  int held_ = 0;
};

// Multiplies into as many groups of the sums as the tokens fill, which are more than kAbove and at most kUpTo.
template <int kAbove = 0, int kUpTo = kTileGroups>
RIDGE_INLINE void multiply_tokens(Sums (&sums)[kTileGroups], Fragment (&weights)[kSliceSteps], const char* staged,
                                  int tokens) {
  if constexpr (kUpTo - kAbove == kTileTokenStep / 8) {
    multiply_first<kUpTo>(sums, weights, staged);
  } else if (constexpr int kMiddle = (kAbove + kUpTo) / 2; tokens > 8 * kMiddle) {
    multiply_tokens<kMiddle, kUpTo>(sums, weights, staged, tokens);
  } else {
    multiply_tokens<kAbove, kMiddle>(sums, weights, staged, tokens);
  }
}

// Calls store(the token's outputs, the lane's even output, its odd one) for each of the lane's tokens.
template <class Store>
RIDGE_INLINE void for_each_token(const GroupedParams& p, const GroupedJob& job, int warp,
                                 const Sums (&sums)[kTileGroups], Store store) {
  constexpr int kAtOnce = 8;  // groups whose scales are in flight together
  const int own = lane_index() % 4 * 2, tokens = job.tokens - own;
  const float4 row_pair =
      __ldg(reinterpret_cast<const float4*>(p.stack.row_pairs) + (job.first_row_tile + warp) * 8 + lane_index() / 4);
  const auto* scales = reinterpret_cast<const float2*>(p.staged.unscale + job.first_place + own);
  float* outputs = p.output + job.output_offset + own * p.output_stride;
#pragma unroll
  for (int first = 0; first < kTileGroups; first += kAtOnce) {
    float2 unscale[kAtOnce] = {};
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (8 * (first + i) < tokens) unscale[i] = __ldca(scales + 4 * (first + i));
    }
#pragma unroll
    for (int i = 0; i < 2 * kAtOnce; ++i) {
      const int group = first + i / 2, token = 8 * group + i % 2;
      if (i % 4 == 0 && token >= tokens) return;
      const float scale = i % 2 ? unscale[i / 2].y : unscale[i / 2].x;
      store(outputs + token * p.output_stride, fmaf(sums[group][i % 2] * scale, row_pair.x, row_pair.z),
            fmaf(sums[group][2 + i % 2] * scale, row_pair.y, row_pair.w), token < tokens);
    }
  }
}

RIDGE_INLINE void store_job(const GroupedParams& p, const GroupedJob& job, int warp, const Sums (&sums)[kTileGroups]) {
  const int row = job.first_row + warp * kTileRows + lane_index() / 4 * 2;
  const auto store_gated = [&](GateKind gate) {
    for_each_token(p, job, warp, sums, [&](float* outputs, float even, float odd, bool real) {
      const float product = gate_product(gate, even, odd);
      if (real) __stcg(outputs + row / 2, product);
    });
  };
  if (p.gate == GateKind::kClampedSwish) return store_gated(GateKind::kClampedSwish);
  if (p.gate != GateKind::kNone) return store_gated(p.gate == GateKind::kSilu ? GateKind::kSilu : GateKind::kGeluTanh);
  for_each_token(p, job, warp, sums, [&](float* outputs, float even, float odd, bool real) {
    if (real && p.aligned) __stcg(reinterpret_cast<float2*>(outputs + row), float2{even, odd});
    if (real && !p.aligned && row < p.rows) __stcg(outputs + row, even);
    if (real && !p.aligned && row + 1 < p.rows) __stcg(outputs + row + 1, odd);
  });
}

// Adds one job's products to the sums. kLoopPerFormat trades longer code for no choice of format at each slice.
template <class Formats, bool kLoopPerFormat>
RIDGE_INLINE void multiply_job(const GroupedParams& p, JobFeed& feed, int turn, int tokens, Sums (&sums)[kTileGroups]) {
  const bool idle = __shfl_sync(kAllLanes, feed.job(turn).row_tiles, 0) <= feed.warp() / 4 * 4;
  // `paired` is 1 if a tile has two slices, and else 0.
  const auto multiply = [&](Fragment(&weights)[kSliceSteps], int slice, int paired, bool ends_tile) {
#if RIDGE_HOPPER
    // The refills, this slice's weights and the tokens of the one before, hide behind the product.
    const char* staged = feed.tokens();
    if (!idle) multiply_tokens(sums, weights, staged, tokens);
    if (ends_tile) feed.release_weights(turn, slice >> paired);
    if (slice > 0) feed.release_tokens(turn, slice - 1);
    feed.hold_tokens();
    asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");
    pin(sums);
#else
    if (ends_tile) feed.release_weights(turn, slice >> paired);
    const char* staged = feed.tokens();
    if (!idle) multiply_tokens(sums, weights, staged, tokens);
    feed.hold_tokens();
    feed.release_tokens(turn, slice);
#endif
  };
  if constexpr (kLoopPerFormat) {
    with_format<Formats>(p.stack.format, [&](auto tag) {
      constexpr int kSlices = layout_of(tag.kFormat).slices;
#pragma unroll 1
      for (int slice = 0; slice < p.staged.slices; slice += kSlices) {
        const char* tile = feed.weights();
#pragma unroll
        for (int i = 0; i < kSlices; ++i) {
          Fragment weights[kSliceSteps];
          unpack<tag.kFormat>(tile, i, weights);
          multiply(weights, slice + i, kSlices - 1, i == kSlices - 1);
        }
      }
    });
  } else {
    const int paired = p.stack.column_tiles < p.staged.slices;
#pragma unroll 1
    for (int slice = 0; slice < p.staged.slices; ++slice) {
      Fragment weights[kSliceSteps];
      const char* tile = feed.weights();
      with_format<Formats>(p.stack.format, [&](auto tag) { unpack<tag.kFormat>(tile, slice & paired, weights); });
      multiply(weights, slice, paired, (slice & paired) == paired);
    }
  }
  if (RIDGE_HOPPER) feed.release_tokens(turn, p.staged.slices - 1);
}

template <class Formats, bool kLoopPerFormat>
RIDGE_INLINE void grouped_matmul(const GroupedParams& p) {
  start_next_kernel();
  JobFeed feed(p);
  list_jobs(p);
  __syncthreads();
  feed.start_weights();
  wait_for_inputs();
  feed.start_tokens();
#pragma unroll 1
  for (int turn = 0;; ++turn) {
    const int tokens = __shfl_sync(kAllLanes, feed.job(turn).tokens, 0);
    if (tokens == 0) return;
    Sums sums[kTileGroups] = {};
    multiply_job<Formats, kLoopPerFormat>(p, feed, turn, tokens, sums);
    const GroupedJob job = feed.job(turn);
    if (feed.warp() < job.row_tiles) store_job(p, job, feed.warp(), sums);
  }
}

#define RIDGE_GROUPED_MATMUL(name, ...)                                         \
  extern "C" __global__ void __launch_bounds__(kGroupedMaxWarps* kWarpLanes, 1) \
      name(const __grid_constant__ GroupedParams p) {                           \
    grouped_matmul<__VA_ARGS__>(p);                                             \
  }

}  // namespace ridge::backends::cuda
