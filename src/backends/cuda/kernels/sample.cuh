#pragma once

#include "primitives.cuh"
#include "sample_parameters.h"

// What the kernels that sample have in common.
namespace ridge::backends::cuda {

inline constexpr int kLaneLogits = kSampleChunk / kWarpLanes;
inline constexpr float kLowest = -3.4028235e38F;

RIDGE_INLINE float exp_fast(float x) { return exp2_fast(x * kLog2E); }
// The factor of logits at a temperature. At 0 it leaves weight only to the largest.
RIDGE_INLINE float scale_of(float temperature) { return fminf(1 / fabsf(temperature), -kLowest); }

// Integers that order as the floats do.
RIDGE_INLINE uint32_t to_ordered(float x) {
  const uint32_t bits = __float_as_uint(__fadd_rn(x, 0.F));  // -0 becomes 0
  return bits >> 31 ? ~bits : bits ^ 0x80000000U;
}
RIDGE_INLINE float from_ordered(uint32_t key) { return __uint_as_float(key >> 31 ? key ^ 0x80000000U : ~key); }

RIDGE_INLINE float adjusted(float logit, const LogitAdjustment& adjustment) {
  logit += adjustment.bias;
  return (logit > 0 ? __fdiv_rn(logit, adjustment.repeat) : __fmul_rn(logit, adjustment.repeat)) - adjustment.penalty;
}

// A lane's logits in one chunk: token(i) ascends with the lane, then with i.
struct RawLogits {
  float all[kLaneLogits];
  int first_token;

  RIDGE_INLINE RawLogits(const SampleParams& p, int output, int chunk)
      : first_token(chunk * kSampleChunk + lane_index()) {
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i)
      all[i] = token(i) < p.vocabulary ? __ldcg(p.logits + int64_t{output} * p.stride + token(i)) : negative_infinity();
  }
  RIDGE_INLINE int token(int i) const { return first_token + i * kWarpLanes; }
};

// The same, and as the mask and the adjustments leave them.
struct ChunkLogits : RawLogits {
  float allowed[kLaneLogits];

  RIDGE_INLINE ChunkLogits(const SampleParams& p, int output, const SteeringInfo& steering, int chunk)
      : ChunkLogits(p, steering, RawLogits(p, output, chunk)) {}

  RIDGE_INLINE ChunkLogits(const SampleParams& p, const SteeringInfo& steering, const RawLogits& raw) : RawLogits(raw) {
    const int chunk = first_token / kSampleChunk;
    const auto* words = reinterpret_cast<const uint32_t*>(p.steering + steering.mask_offset);
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) {
      const uint32_t mask = steering.mask_offset != 0 && token(i) < p.vocabulary ? words[token(i) / 32] : ~0U;
      allowed[i] = mask >> lane_index() & 1 ? all[i] : negative_infinity();
    }
    const auto* adjustments = reinterpret_cast<const LogitAdjustment*>(p.steering + steering.adjustments_offset);
#pragma unroll 1
    for (int first = 0; first < steering.adjustments; first += kWarpLanes) {
      const int own = first + lane_index();
      uint32_t here =
          __ballot_sync(kAllLanes, own < steering.adjustments && adjustments[own].token / kSampleChunk == chunk);
      for (; here != 0; here &= here - 1) adjust(adjustments[first + __ffs(here) - 1]);
    }
  }

  RIDGE_INLINE void adjust(const LogitAdjustment& adjustment) {
    float logit = 0;
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) logit = token(i) == adjustment.token ? allowed[i] : logit;
    logit = adjusted(logit, adjustment);
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) allowed[i] = token(i) == adjustment.token ? logit : allowed[i];
  }
};

RIDGE_INLINE SteeringInfo steering_of(const SampleParams& p, int output) {
  return p.steering != nullptr ? reinterpret_cast<const SteeringInfo*>(p.steering)[output] : SteeringInfo{};
}

RIDGE_INLINE MoreInfo more_of(const SampleParams& p, int output) {
  return p.more != nullptr ? p.more[output] : MoreInfo{};
}

// The largest threshold at which the items' weights at or above it still sum to `wanted`; kLowest if none does. Each of
// the first `count` threads brings a value and its weight, and tries that value.
RIDGE_INLINE float threshold_among_threads(int count, float wanted, float2 own) {
  __shared__ float2 items[kPickThreads];
  items[threadIdx.x] = own;
  __syncthreads();
  float sum = 0;
  if (threadIdx.x < count) {
#pragma unroll 8
    for (int i = 0; i < count; ++i) sum += items[i].x >= own.x ? items[i].y : 0.F;
  }
  return block_max(sum >= wanted ? own.x : kLowest);
}

// The k-th largest of any disjoint groups' peaks is at most the k-th largest logit. k is at most kShortTopK.
RIDGE_INLINE float floor_of_top_k(const ChunkSummary* summaries, int chunks, int k) {
  static_assert(3 * kShortTopK + 8 <= kPickThreads);
  const int groups = min(chunks, 3 * k + 8);
  float peak = kLowest;
  if (threadIdx.x < groups) {
#pragma unroll 4
    for (int c = threadIdx.x; c < chunks; c += groups) peak = fmaxf(peak, summaries[c].allowed_peak);
  }
  return threshold_among_threads(groups, k, {peak, 1});
}

// The sum over the threads before this one, and over all.
template <class T>
struct Prefix {
  T before;
  T total;

  RIDGE_INLINE explicit Prefix(T value) {
    __shared__ T warp_totals[kPickWarps];
    T running = value;
    for (int distance = 1; distance < kWarpLanes; distance *= 2) {
      const T lower = __shfl_up_sync(kAllLanes, running, distance);
      if (lane_index() >= distance) running += lower;
    }
    if (lane_index() == kWarpLanes - 1) warp_totals[threadIdx.x / kWarpLanes] = running;
    const T previous = __shfl_up_sync(kAllLanes, running, 1);
    __syncthreads();
    before = total = 0;
    for (int warp = 0; warp < kPickWarps; ++warp) {
      if (warp == threadIdx.x / kWarpLanes) before = total;
      total += warp_totals[warp];
    }
    if (lane_index() > 0) before += previous;
    __syncthreads();
  }
};

// Of all of one output's logits, from their summaries. Every thread of the block gets the same bits.
struct Overview {
  float peak = kLowest, mass = 0, allowed_peak = kLowest;

  RIDGE_INLINE Overview(const ChunkSummary* summaries, int chunks) {
    for (int c = threadIdx.x; c < chunks; c += kPickThreads) {
      peak = fmaxf(peak, summaries[c].peak);
      allowed_peak = fmaxf(allowed_peak, summaries[c].allowed_peak);
    }
    peak = block_max(peak);
    allowed_peak = block_max(allowed_peak);
    for (int c = threadIdx.x; c < chunks; c += kPickThreads)
      mass += summaries[c].mass * exp_fast(summaries[c].peak - peak);
    mass = block_sum(mass);
  }

  RIDGE_INLINE bool has_token() const { return !isnan(mass) && allowed_peak != kLowest; }
  RIDGE_INLINE float logprob(float logit) const { return logit - peak - logf(mass); }
};

// One thread calls it.
RIDGE_INLINE void report(const SampleParams& p, int output, SampledToken result, float probability) {
  p.sampled[output] = result.token;
  p.results[output] = result;
  if (p.probabilities != nullptr) p.probabilities[output] = probability;
}

}  // namespace ridge::backends::cuda
