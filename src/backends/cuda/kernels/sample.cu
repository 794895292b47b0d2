// summarise_logits: one warp finds the peak and the mass of 256 logits.
// pick_token: one block samples one output that is greedy or has a short top-k. Greedy needs only the summaries.
// Otherwise they give a floor under top-k's threshold, so that only the few logits above it are gathered and searched.
// Latency bounds both.

#include "sample.cuh"

namespace ridge::backends::cuda {
namespace {

RIDGE_INLINE float2 peak_and_mass(const float (&logits)[kLaneLogits], float scale = 1) {
  float peak = kLowest, mass = 0;
#pragma unroll
  for (const float logit : logits) peak = fmaxf(peak, logit);
  peak = warp_max(peak);
#pragma unroll
  for (const float logit : logits) mass += exp_fast((logit - peak) * scale);
  return {peak, warp_sum(mass)};
}

RIDGE_INLINE void add_moments(const float (&logits)[kLaneLogits], ChunkSummary& summary) {
  float count = 0, sum = 0, squares = 0;
#pragma unroll
  for (const float logit : logits) {
    count += logit >= kLowest ? 1.F : 0.F;
    sum += logit >= kLowest ? logit : 0.F;
  }
  count = warp_sum(count);
  summary.candidates = static_cast<int>(count);
  summary.mean = warp_sum(sum) / fmaxf(count, 1);
#pragma unroll
  for (const float logit : logits) squares += logit >= kLowest ? (logit - summary.mean) * (logit - summary.mean) : 0.F;
  summary.squares = warp_sum(squares);
}

// As threshold_among_threads(), where item(i) gives a value and its weight. More items than threads are bisected.
template <class Item>
RIDGE_INLINE float find_threshold(int count, float wanted, Item item) {
  const float2 kept = threadIdx.x < count ? item(threadIdx.x) : float2{kLowest, 0};
  if (count <= kPickThreads) return threshold_among_threads(count, wanted, kept);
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
        candidates_(p.candidates + int64_t{blockIdx.x} * p.chunks * kSampleChunk) {}

  RIDGE_INLINE bool has_work() const { return is_plain(info_.temperature, info_.top_k, more_of(p_, blockIdx.x).given); }

  RIDGE_INLINE SampledToken pick(float& probability) {
    const Overview overview(summaries_, p_.chunks);
    if (!overview.has_token()) return {-1, 0};
    allowed_peak_ = overview.allowed_peak;
    Candidate picked;
    if (info_.temperature <= 0) {
      picked = {allowed_peak_, likeliest()};
    } else {
      const int count = gather(floor_of_top_k(summaries_, p_.chunks, info_.top_k));
      picked = draw(count, threshold(count), probability);
    }
    if (steering_.adjustments > 0) picked.logit = __ldcg(p_.logits + int64_t{blockIdx.x} * p_.stride + picked.token);
    return {picked.token, overview.logprob(picked.logit)};
  }

 private:
  RIDGE_INLINE int likeliest() const {
    int best = INT32_MIN;  // negated, so that the lowest id is the largest
    for (int c = threadIdx.x; c < p_.chunks; c += kPickThreads) {
      if (summaries_[c].allowed_peak == allowed_peak_) best = max(best, -summaries_[c].allowed_token);
    }
    return -block_max_index(best);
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
    float lowest = find_threshold(count, info_.top_k, [&](int i) { return float2{candidates_[i].logit, 1}; });
    if (info_.top_p < 1) {
      float mass = 0;
      for (int i = threadIdx.x; i < count; i += kPickThreads) mass += weighted(i).x >= lowest ? weighted(i).y : 0.F;
      lowest = fmaxf(lowest, find_threshold(count, fmaxf(info_.top_p * block_sum(mass), 1e-30F), weighted));
    }
    if (info_.min_p > 0) lowest = fmaxf(lowest, allowed_peak_ + logf(info_.min_p));
    return fminf(lowest, allowed_peak_);
  }

  // Each thread takes a run of candidates. The pick is the last kept one that starts at or before the draw.
  RIDGE_INLINE Candidate draw(int count, float lowest, float& probability) const {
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
    chosen = block_max_index(chosen);
    if (p_.probabilities != nullptr) probability = weight(chosen) / prefix.total;
    return candidates_[chosen];
  }

  const SampleParams& p_;
  OutputInfo info_;
  SteeringInfo steering_;
  ChunkSummary* summaries_;
  Candidate* candidates_;
  float allowed_peak_ = kLowest;
};

RIDGE_INLINE void clear(TeamMemory& team) {
  const int first = blockIdx.x * blockDim.x + threadIdx.x;
  for (int bin = first; bin < kTallyBins; bin += gridDim.x * blockDim.x) team.tallies[0][bin] = 0;
  if (first == 0) team.arrivals = 0;
}

}  // namespace

// The grid is [a few chunks][output].
extern "C" __global__ void __launch_bounds__(kRowThreads) summarise_logits(const __grid_constant__ SampleParams p) {
  start_next_kernel();
  const int chunk = blockIdx.x * warp_count() + warp_index(), output = blockIdx.y;
  const SteeringInfo steering = steering_of(p, output);
  const MoreInfo more = more_of(p, output);
  const float scale = more.mirostat == 2 ? scale_of(p.outputs[output].temperature) : 1;
  wait_for_inputs();
  if (p.teams != nullptr) clear(p.teams[output]);
  if (chunk >= p.chunks) return;
  const ChunkLogits logits(p, output, steering, chunk);
  const float2 all = peak_and_mass(logits.all);
  const bool differs = steering.mask_offset != 0 || steering.adjustments > 0 || scale != 1;
  const float2 allowed = differs ? peak_and_mass(logits.allowed, scale) : all;
  int best = -INT32_MAX;
#pragma unroll
  for (int i = 0; i < kLaneLogits; ++i) {
    if (logits.allowed[i] == allowed.x) best = max(best, -logits.token(i));
  }
  ChunkSummary summary{all.x, all.y, allowed.x, allowed.y, -warp_max(best), 0, 0, 0};
  if (more.top_n_sigma > 0) add_moments(logits.allowed, summary);
  if (lane_index() == 0) p.summaries[int64_t{output} * p.chunks + chunk] = summary;
}

extern "C" __global__ void __launch_bounds__(kPickThreads, 1) pick_token(const __grid_constant__ SampleParams p) {
  start_next_kernel();
  Picker picker(p);
  const bool has_work = picker.has_work();
  wait_for_inputs();
  if (!has_work) return;
  float probability = 1;
  const SampledToken result = picker.pick(probability);
  if (threadIdx.x == 0) report(p, blockIdx.x, result, probability);
}

}  // namespace ridge::backends::cuda
