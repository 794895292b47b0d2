// summarise_logits: one warp finds the peak and the mass of 256 logits.
// pick_token: one block samples one output. Greedy needs only the summaries. Otherwise they give a floor under the
// filters' threshold, so that only the few logits above it are gathered and searched. Latency bounds both.

#include "primitives.cuh"
#include "sample_parameters.h"

namespace ridge::backends::cuda {
namespace {

constexpr int kLaneLogits = kSampleChunk / kWarpLanes;
constexpr float kLowest = -3.4028235e38F;

RIDGE_INLINE float exp_fast(float x) { return exp2_fast(x * kLog2E); }

// A lane's logits in one chunk: token(i) ascends with the lane, then with i.
struct ChunkLogits {
  float all[kLaneLogits];
  float allowed[kLaneLogits];
  int first_token;

  RIDGE_INLINE ChunkLogits(const SampleParams& p, int output, const SteeringInfo& steering, int chunk)
      : first_token(chunk * kSampleChunk + lane_index()) {
    const auto* words = reinterpret_cast<const uint32_t*>(p.steering + steering.mask_offset);
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) {
      const bool exists = token(i) < p.vocabulary;
      all[i] = exists ? __ldcg(p.logits + int64_t{output} * p.stride + token(i)) : negative_infinity();
      const uint32_t mask = steering.mask_offset != 0 && exists ? words[token(i) / 32] : ~0U;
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
  RIDGE_INLINE int token(int i) const { return first_token + i * kWarpLanes; }

  RIDGE_INLINE void adjust(const LogitAdjustment& adjustment) {
    float logit = 0;
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) logit = token(i) == adjustment.token ? allowed[i] : logit;
    logit += adjustment.bias;
    logit =
        (logit > 0 ? __fdiv_rn(logit, adjustment.repeat) : __fmul_rn(logit, adjustment.repeat)) - adjustment.penalty;
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) allowed[i] = token(i) == adjustment.token ? logit : allowed[i];
  }
};

RIDGE_INLINE SteeringInfo steering_of(const SampleParams& p, int output) {
  return p.steering != nullptr ? reinterpret_cast<const SteeringInfo*>(p.steering)[output] : SteeringInfo{};
}

RIDGE_INLINE float2 peak_and_mass(const float (&logits)[kLaneLogits]) {
  float peak = kLowest, mass = 0;
#pragma unroll
  for (const float logit : logits) peak = fmaxf(peak, logit);
  peak = warp_max(peak);
#pragma unroll
  for (const float logit : logits) mass += exp_fast(logit - peak);
  return {peak, warp_sum(mass)};
}

// Integers that order as the floats do.
RIDGE_INLINE float from_ordered(uint32_t key) { return __uint_as_float(key >> 31 ? key ^ 0x80000000U : ~key); }

// The largest threshold at which the items' weights at or above it still sum to `wanted`; kLowest if none does.
// item(i) gives a value and its weight. A few items are each tried in turn, and many are bisected.
template <class Item>
RIDGE_INLINE float find_threshold(int count, float wanted, Item item) {
  const float2 kept = threadIdx.x < count ? item(threadIdx.x) : float2{kLowest, 0};
  if (count <= kPickThreads) {
    __shared__ float2 items[kPickThreads];
    items[threadIdx.x] = kept;
    __syncthreads();
    float sum = 0;
    if (threadIdx.x < count) {
#pragma unroll 8
      for (int i = 0; i < count; ++i) sum += items[i].x >= kept.x ? items[i].y : 0.F;
    }
    return block_max(sum >= wanted ? kept.x : kLowest);
  }
  uint32_t key = 0;
#pragma unroll 1
  for (uint32_t bit = 1U << 31; bit != 0; bit >>= 1) {
    const float threshold = from_ordered(key | bit);
    float sum = kept.x >= threshold ? kept.y : 0.F;
    for (int i = threadIdx.x + kPickThreads; i < count; i += kPickThreads) {
      const float2 other = item(i);
      if (other.x >= threshold) sum += other.y;
    }
    if (block_sum(sum) >= wanted) key |= bit;
  }
  return fmaxf(from_ordered(key), kLowest);
}

// The sum over the threads before this one, and over all.
template <class T>
struct Prefix {
  T before;
  T total;

  RIDGE_INLINE explicit Prefix(T value) {
    __shared__ T warp_totals[kPickThreads / kWarpLanes];
    T running = value;
    for (int distance = 1; distance < kWarpLanes; distance *= 2) {
      const T lower = __shfl_up_sync(kAllLanes, running, distance);
      if (lane_index() >= distance) running += lower;
    }
    if (lane_index() == kWarpLanes - 1) warp_totals[threadIdx.x / kWarpLanes] = running;
    const T previous = __shfl_up_sync(kAllLanes, running, 1);
    __syncthreads();
    before = total = 0;
    for (int warp = 0; warp < kPickThreads / kWarpLanes; ++warp) {
      if (warp == threadIdx.x / kWarpLanes) before = total;
      total += warp_totals[warp];
    }
    if (lane_index() > 0) before += previous;
    __syncthreads();
  }
};

RIDGE_INLINE int block_max_index(int index) {
  return block_reduce(index, INT32_MIN, [](int x) { return warp_max(x); });
}

class Picker {
 public:
  RIDGE_INLINE explicit Picker(const SampleParams& p)
      : p_(p),
        info_(p.outputs[blockIdx.x]),
        steering_(steering_of(p, blockIdx.x)),
        summaries_(p.summaries + int64_t{blockIdx.x} * p.chunks),
        candidates_(p.candidates + int64_t{blockIdx.x} * p.vocabulary) {}

  RIDGE_INLINE SampledToken pick() {
    float peak = kLowest, mass = 0;
    for (int c = threadIdx.x; c < p_.chunks; c += kPickThreads) {
      peak = fmaxf(peak, summaries_[c].peak);
      allowed_peak_ = fmaxf(allowed_peak_, summaries_[c].allowed_peak);
    }
    peak = block_max(peak);
    allowed_peak_ = block_max(allowed_peak_);
    int best = INT32_MIN;  // negated, so that the lowest id is the largest
    for (int c = threadIdx.x; c < p_.chunks; c += kPickThreads) {
      const ChunkSummary summary = summaries_[c];
      mass += summary.mass * exp_fast(summary.peak - peak);
      allowed_mass_ += summary.allowed_mass * exp_fast(summary.allowed_peak - allowed_peak_);
      if (summary.allowed_peak == allowed_peak_) best = max(best, -summary.allowed_token);
    }
    mass = block_sum(mass);
    if (isnan(mass) || allowed_peak_ == kLowest) return {-1, 0};
    const auto picked = [&](int token, float logit) -> SampledToken {
      if (steering_.adjustments > 0) logit = __ldcg(p_.logits + int64_t{blockIdx.x} * p_.stride + token);
      return {token, logit - peak - logf(mass)};
    };
    if (info_.temperature <= 0) return picked(-block_max_index(best), allowed_peak_);
    allowed_mass_ = block_sum(allowed_mass_);
    const int count = gather(lowest_needed());
    const Candidate drawn = draw(count, threshold(count));
    return picked(drawn.token, drawn.logit);
  }

 private:
  RIDGE_INLINE bool has_top_k() const { return info_.top_k > 0 && info_.top_k < p_.vocabulary; }
  RIDGE_INLINE float min_p_threshold() const { return info_.min_p > 0 ? allowed_peak_ + logf(info_.min_p) : kLowest; }

  // No logit below this can be kept, or change what is kept.
  RIDGE_INLINE float lowest_needed() const {
    if (has_top_k()) {
      // The k-th largest of any disjoint groups' peaks is at most the k-th largest logit.
      const int groups = min(p_.chunks, 3 * min(info_.top_k, p_.chunks) + 8);
      return find_threshold(groups, info_.top_k, [&](int group) {
        float peak = kLowest;
#pragma unroll 4
        for (int c = group; c < p_.chunks; c += groups) peak = fmaxf(peak, summaries_[c].allowed_peak);
        return float2{peak, 1};
      });
    }
    // All the tokens below this together have less than the mass that top-p drops.
    const float tail = info_.top_p < 1 ? allowed_peak_ + logf((1 - info_.top_p) / p_.vocabulary) : kLowest;
    return fminf(fmaxf(tail, min_p_threshold()), allowed_peak_);
  }

  // Calls visit(chunk, logits) from one warp for each chunk that reaches `floor`.
  template <class Visit>
  RIDGE_INLINE void for_live_chunks(float floor, Visit visit) const {
    for (int first = warp_index() * kWarpLanes; first < p_.chunks; first += kPickThreads) {
      const int own = first + lane_index();
      uint32_t live = __ballot_sync(kAllLanes, own < p_.chunks && summaries_[own].allowed_peak >= floor);
      for (; live != 0; live &= live - 1) {
        const int chunk = first + __ffs(live) - 1;
        visit(chunk, ChunkLogits(p_, blockIdx.x, steering_, chunk));
      }
    }
  }

  // Lists the allowed tokens at or above `floor` in id order, and counts them.
  RIDGE_INLINE int gather(float floor) const {
    for_live_chunks(floor, [&](int chunk, const ChunkLogits& logits) {
      int count = 0;
#pragma unroll
      for (const float logit : logits.allowed) count += __popc(__ballot_sync(kAllLanes, logit >= floor));
      if (lane_index() == 0) summaries_[chunk].candidates = count;
    });
    __syncthreads();
    int total = 0;
    for (int first = 0; first < p_.chunks; first += kPickThreads) {
      const int chunk = first + threadIdx.x;
      const Prefix<int> prefix(chunk < p_.chunks ? summaries_[chunk].candidates : 0);
      if (chunk < p_.chunks) summaries_[chunk].candidates = total + prefix.before;
      total += prefix.total;
    }
    __syncthreads();
    for_live_chunks(floor, [&](int chunk, const ChunkLogits& logits) {
      int place = summaries_[chunk].candidates;
#pragma unroll
      for (int i = 0; i < kLaneLogits; ++i) {
        const bool kept = logits.allowed[i] >= floor;
        const uint32_t lanes = __ballot_sync(kAllLanes, kept);
        if (kept)
          candidates_[place + __popc(lanes & ((1U << lane_index()) - 1))] = {logits.allowed[i], logits.token(i)};
        place += __popc(lanes);
      }
    });
    __syncthreads();
    return total;
  }

  RIDGE_INLINE float threshold(int count) const {
    const auto weighted = [&](int i) {
      return float2{candidates_[i].logit, exp_fast(candidates_[i].logit - allowed_peak_)};
    };
    float lowest = kLowest, mass = allowed_mass_;
    if (has_top_k()) {
      lowest = find_threshold(count, info_.top_k, [&](int i) { return float2{candidates_[i].logit, 1}; });
      mass = 0;
      for (int i = threadIdx.x; i < count; i += kPickThreads) mass += weighted(i).x >= lowest ? weighted(i).y : 0.F;
      mass = block_sum(mass);
    }
    if (info_.top_p < 1) lowest = fmaxf(lowest, find_threshold(count, fmaxf(info_.top_p * mass, 1e-30F), weighted));
    return fminf(fmaxf(lowest, min_p_threshold()), allowed_peak_);
  }

  // Each thread takes a run of candidates. The pick is the last kept one that starts at or before the draw.
  RIDGE_INLINE Candidate draw(int count, float lowest) const {
    const int share = (count + kPickThreads - 1) / kPickThreads;
    const int begin = threadIdx.x * share, end = min(begin + share, count);
    const auto weight = [&](int i) {
      const float logit = candidates_[i].logit;
      return logit >= lowest ? exp_fast((logit - allowed_peak_) / info_.temperature) : 0.F;
    };
    float own = 0;
    for (int i = begin; i < end; ++i) own += weight(i);
    const Prefix<float> prefix(own);
    const float target = info_.draw * prefix.total;
    float running = prefix.before;
    int chosen = 0;
    for (int i = begin; i < end && running <= target; ++i) {
      const float w = weight(i);
      if (w > 0) chosen = i;
      running += w;
    }
    return candidates_[block_max_index(chosen)];
  }

  const SampleParams& p_;
  OutputInfo info_;
  SteeringInfo steering_;
  ChunkSummary* summaries_;
  Candidate* candidates_;
  float allowed_peak_ = kLowest;
  float allowed_mass_ = 0;
};

}  // namespace

// The grid is [a few chunks][output].
extern "C" __global__ void __launch_bounds__(kRowThreads) summarise_logits(const __grid_constant__ SampleParams p) {
  start_next_kernel();
  const int chunk = blockIdx.x * warp_count() + warp_index(), output = blockIdx.y;
  const SteeringInfo steering = steering_of(p, output);
  wait_for_inputs();
  if (chunk >= p.chunks) return;
  const ChunkLogits logits(p, output, steering, chunk);
  const float2 all = peak_and_mass(logits.all);
  const float2 allowed = steering.mask_offset != 0 || steering.adjustments > 0 ? peak_and_mass(logits.allowed) : all;
  int best = -INT32_MAX;
#pragma unroll
  for (int i = 0; i < kLaneLogits; ++i) {
    if (logits.allowed[i] == allowed.x) best = max(best, -logits.token(i));
  }
  best = -warp_max(best);
  if (lane_index() == 0)
    p.summaries[int64_t{output} * p.chunks + chunk] = {all.x, all.y, allowed.x, allowed.y, best, 0};
}

extern "C" __global__ void __launch_bounds__(kPickThreads, 1) pick_token(const __grid_constant__ SampleParams p) {
  start_next_kernel();
  Picker picker(p);
  wait_for_inputs();
  const SampledToken result = picker.pick();
  if (threadIdx.x != 0) return;
  p.sampled[blockIdx.x] = result.token;
  p.results[blockIdx.x] = result;
}

}  // namespace ridge::backends::cuda
