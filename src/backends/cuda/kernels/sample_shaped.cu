// pick_token_shaped: samples the outputs that have more samplers than pick_token, or no short top-k. The chunks'
// summaries give a floor under which no logit matters. If few chunks reach it, one block does the rest; if not, a team
// of blocks shares the vocabulary. Every filter is a few passes over the survivors, so latency bounds it: that of the
// team's rounds through L2, and that of fetching code that runs once.

#include "survivors.cuh"

namespace ridge::backends::cuda {
namespace {

constexpr int kZipfSamples = 100;  // as backends::kMirostatSamples
constexpr int kFewChunks = 160;
constexpr float kLn2 = 0.6931471805599453F;

// What a team copies to its lists. Unless that is only the kept tokens, a logit's place is its token.
enum class Listing { kKept, kAll, kNone };

// Which of 32 tokens in a row are listed, and where. A token beside each logit would double what a list writes.
struct __align__(16) ListedTokens {
  uint32_t lanes;
  int32_t first_token;
  int32_t first_place;
};

// Where one output's logits and tokens are listed.
struct Lists {
  float* logits;
  ListedTokens* tokens;  // kLaneLogits for each marked chunk

  RIDGE_INLINE Lists(const SampleParams& p, int output)
      : logits(reinterpret_cast<float*>(p.candidates + int64_t{output} * p.chunks * kSampleChunk)),
        tokens(reinterpret_cast<ListedTokens*>(logits + p.chunks * kSampleChunk)) {}
};

RIDGE_INLINE uint32_t without_first_bits(uint32_t bits, int count) {
#pragma unroll 1
  for (; count > 0; --count) bits &= bits - 1;
  return bits;
}

// Marks the chunks that reach `floor`, 32 in each of the tally's bins, and counts them.
RIDGE_INLINE int mark_live_chunks(const ChunkSummary* summaries, int chunks, float floor) {
  int live = 0;
  __syncthreads();
#pragma unroll 1
  for (int first = 0; first < chunks; first += kPickThreads) {
    const int chunk = first + threadIdx.x;
    const bool reaches = chunk < chunks && summaries[chunk].allowed_peak >= floor;
    const uint32_t marks = __ballot_sync(kAllLanes, reaches);
    if (lane_index() == 0) tally::bins[chunk / kWarpLanes] = marks;
    live += __syncthreads_count(reaches);
  }
  return live;
}

// A warp lists the allowed logits from `floor` up of the marked chunks number `begin` to before `end`, and counts them.
__device__ __noinline__ int list_from(const SampleParams& p, int output, int begin, int end, float floor) {
  if (begin >= end) return 0;
  const Lists lists(p, output);
  const SteeringInfo steering = steering_of(p, output);
  int word = 0, skipped = begin;
  auto live = static_cast<uint32_t>(tally::bins[0]);
#pragma unroll 1
  for (; __popc(live) <= skipped; live = tally::bins[++word]) skipped -= __popc(live);
  live = without_first_bits(live, skipped);
  const int start = begin * kSampleChunk;
  const auto load_next = [&] {
    while (live == 0) live = tally::bins[++word];
    const int chunk = word * kWarpLanes + __ffs(live) - 1;
    live &= live - 1;
    return RawLogits(p, output, chunk);
  };
  int count = 0;
  RawLogits next = load_next();
#pragma unroll 1
  for (int number = begin; number < end; ++number) {
    const RawLogits raw = next;
    if (number + 1 < end) next = load_next();
    const ChunkLogits chunk(p, steering, raw);
    ListedTokens listed{};
#pragma unroll
    for (int i = 0; i < kLaneLogits; ++i) {
      const bool kept = chunk.allowed[i] >= floor;
      const uint32_t lanes = __ballot_sync(kAllLanes, kept);
      const int place = start + count + __popc(lanes & ((1U << lane_index()) - 1));
      if (kept) lists.logits[place] = chunk.allowed[i];
      if (lane_index() == i) listed = {lanes, chunk.token(i) - i, start + count};
      count += __popc(lanes);
    }
    if (lane_index() < kLaneLogits) lists.tokens[number * kLaneLogits + lane_index()] = listed;
  }
  if (lane_index() < (-count & 3)) lists.logits[start + count + lane_index()] = negative_infinity();
  __syncwarp();
  return count;
}

// A warp lists every logit of `count` tokens from `first`, which are whole quads and have no mask.
__device__ __noinline__ void list_all(const SampleParams& p, int output, int first, int count) {
  const float* logits = p.logits + int64_t{output} * p.stride;
  float* list = Lists(p, output).logits;
  constexpr int kAtOnce = 5;
#pragma unroll 1
  for (int start = 4 * lane_index(); start < count; start += 4 * kWarpLanes * kAtOnce) {
    float4 quads[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int place = start + 4 * kWarpLanes * i;
      if (place < count) quads[i] = __ldcg(reinterpret_cast<const float4*>(logits + first + place));
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int place = start + 4 * kWarpLanes * i;
      if (place < count) *reinterpret_cast<float4*>(list + first + place) = quads[i];
    }
  }
  __syncwarp();
  const SteeringInfo steering = steering_of(p, output);
  const auto* adjustments = reinterpret_cast<const LogitAdjustment*>(p.steering + steering.adjustments_offset);
#pragma unroll 1
  for (int i = lane_index(); i < steering.adjustments; i += kWarpLanes) {
    const int token = adjustments[i].token;
    if (token >= first && token < first + count) list[token] = adjusted(__ldcg(logits + token), adjustments[i]);
  }
  __syncwarp();
}

class Shaper {
 public:
  RIDGE_INLINE Shaper(const SampleParams& p, int output, const MoreInfo& more, Team team)
      : p_(p),
        output_(output),
        info_(p.outputs[output]),
        more_(more),
        team_(team),
        summaries_(p.summaries + int64_t{output} * p.chunks),
        overview_(summaries_, p.chunks) {}

  // One thread of the team reports the token, and returns its probability. The others return 0.
  RIDGE_INLINE float pick() {
    if (!overview_.has_token()) return report_none();
    if (more_.mirostat != 0) take_mirostat();
    if (listed_ ? team_.rank != 0 : !gather(lowest_needed(), false)) return 0;
    filter();
    return draw();
  }

 private:
  RIDGE_INLINE float report_none() const {
    if (team_.rank == 0 && threadIdx.x == 0) report(p_, output_, {-1, 0}, 1);
    return 1;
  }

  template <class Term>
  RIDGE_INLINE float sum_chunks(Term term) const {
    float sum = 0;
#pragma unroll 2
    for (int c = threadIdx.x; c < p_.chunks; c += kPickThreads) sum += term(summaries_[c]);
    return block_sum(sum);
  }

  RIDGE_INLINE float allowed_mass(float scale) const {
    return sum_chunks([&](const ChunkSummary& chunk) {
      return chunk.allowed_mass * exp_fast((chunk.allowed_peak - overview_.allowed_peak) * scale);
    });
  }

  RIDGE_INLINE float standard_deviation() const {
    const float count = sum_chunks([](const ChunkSummary& chunk) { return chunk.candidates; });
    const float mean = sum_chunks([](const ChunkSummary& chunk) { return chunk.candidates * chunk.mean; }) / count;
    const float squares = sum_chunks([&](const ChunkSummary& chunk) {
      return chunk.squares + chunk.candidates * (chunk.mean - mean) * (chunk.mean - mean);
    });
    return sqrtf(squares / count);
  }

  RIDGE_INLINE bool has_top_k() const { return info_.top_k > 0 && info_.top_k < p_.vocabulary; }

  // No logit below this can be kept, or change what is kept.
  RIDGE_INLINE float lowest_needed() {
    const float top = overview_.allowed_peak;
    float floor = floor_;
    if (more_.top_n_sigma > 0) floor = fmaxf(floor, top - more_.top_n_sigma * standard_deviation());
    if (has_top_k() && info_.top_k <= kShortTopK)
      floor = fmaxf(floor, floor_of_top_k(summaries_, p_.chunks, info_.top_k));
    if (more_.typical_p < 1) return floor;
    if (info_.top_p < 1) {
      if (has_top_k() || more_.top_n_sigma > 0) return floor;
      // Top-p comes first, so the summaries have its total. The tokens below this floor have less than it drops.
      whole_mass_ = allowed_mass(1);
      floor = fmaxf(floor, top + __logf((1 - info_.top_p) / p_.vocabulary));
    }
    return fminf(fmaxf(floor, top + logf(info_.min_p)), top);
  }

  // Deals the chunks that reach `floor` out to the warps. Returns whether this block has a part in it.
  RIDGE_INLINE bool gather(float floor, bool alone) {
    live_ = mark_live_chunks(summaries_, p_.chunks, floor);
    alone = alone || live_ <= min(kFewChunks, p_.chunks / 2);
    if (alone && team_.rank != 0) return false;
    const Team team = alone ? Team{nullptr, 0, 1} : team_;
    warp_chunks_ = (live_ + team.size * kPickWarps - 1) / (team.size * kPickWarps);
    const int begin = team.warp() * warp_chunks_;
    const int end = min(begin + warp_chunks_, live_);
    listing_ = listing_for(floor);
    const int first = begin * kSampleChunk;
    const int count = listing_ == Listing::kKept ? list_from(p_, output_, begin, end, floor)
                                                 : max(min(end * kSampleChunk, p_.vocabulary) - first, 0);
    if (listing_ == Listing::kAll) list_all(p_, output_, first, count);
    kept_ = {team, listed_logits() + first, count, floor, overview_.allowed_peak};
    return true;
  }

  RIDGE_INLINE Listing listing_for(float floor) const {
    const SteeringInfo steering = steering_of(p_, output_);
    const bool in_quads = p_.vocabulary % 4 == 0 && reinterpret_cast<uintptr_t>(own_logits()) % sizeof(float4) == 0;
    if (floor != kLowest || live_ < p_.chunks || !in_quads || steering.mask_offset != 0) return Listing::kKept;
    return steering.adjustments == 0 ? Listing::kNone : Listing::kAll;
  }

  RIDGE_INLINE const float* own_logits() const { return p_.logits + int64_t{output_} * p_.stride; }
  RIDGE_INLINE const float* listed_logits() const {
    return listing_ == Listing::kNone ? own_logits() : Lists(p_, output_).logits;
  }

  // Turns Mirostat into a floor or a top-k, and turns every other filter off.
  RIDGE_INLINE void take_mirostat() {
    const int version = more_.mirostat;
    const float limit = more_.surprise_limit * kLn2;
    more_ = {};
    info_.top_k = 0;
    info_.top_p = 1;
    info_.min_p = 0;
    if (info_.temperature <= 0) return;
    if (version == 2) {
      const float log_total = logf(allowed_mass(scale_of(info_.temperature)));
      floor_ = fmaxf(overview_.allowed_peak + info_.temperature * (log_total - limit), kLowest);
      return;
    }
    float count = 0;
    if (gather(floor_of_top_k(summaries_, p_.chunks, kZipfSamples), true)) {
      const float excess = zipf_exponent() - 1;
      count = expf((logf(-excess / expm1f(-excess * logf(p_.vocabulary))) + limit) / (excess + 1));
      count = count >= 1 ? fminf(count, p_.vocabulary) : 1;
    }
    info_.top_k = static_cast<int>(tally::largest(team_, count));
    listed_ = info_.top_k <= kZipfSamples;
  }

  // Fits the likeliest logits, which this block alone has listed.
  RIDGE_INLINE float zipf_exponent() const {
    __shared__ float found[kZipfSamples], sorted[kZipfSamples];
    __shared__ int placed, reached;
    if (threadIdx.x == 0) placed = reached = 0;
    __syncthreads();
    const float last = cut_by_count(kept_, kZipfSamples);
    if (threadIdx.x < kZipfSamples) found[threadIdx.x] = last;
    __syncthreads();
    kept_.for_each([&](float logit) {
      if (logit >= last) atomicAdd(&reached, 1);
      if (logit > last) found[atomicAdd(&placed, 1)] = logit;
    });
    __syncthreads();
    const int count = min(reached, kZipfSamples), own = threadIdx.x;
    if (own < count) {
      int rank = 0;
#pragma unroll 4
      for (int i = 0; i < count; ++i) rank += found[i] > found[own] || (found[i] == found[own] && i < own) ? 1 : 0;
      sorted[rank] = found[own];
    }
    __syncthreads();
    const bool has_pair = own > 0 && own < count;
    const float step = has_pair ? log1pf(1.F / own) : 0;
    const float products = block_sum(has_pair ? step * (sorted[own - 1] - sorted[own]) : 0);
    return products / (info_.temperature * block_sum(step * step));
  }

  // The chunks' peaks are some of the survivors. Where those alone leave the best under XTC's threshold, as among many
  // alike, it has nothing to drop.
  RIDGE_INLINE bool may_have_top_choices() const {
    const float mass = sum_chunks([&](const ChunkSummary& chunk) {
      return chunk.allowed_peak > kLowest && kept_.has(chunk.allowed_peak) ? kept_.weight(chunk.allowed_peak) : 0.F;
    });
    return mass * more_.xtc_threshold < 1.001F;
  }

  RIDGE_INLINE void filter() {
    if (has_top_k()) kept_.low = cut_by_count(kept_, info_.top_k);
    if (more_.typical_p < 1) {
      // A token's surprise differs from the entropy by as much as its logit does from the expected logit.
      const ulonglong2 moments = kept_.moments();
      const float centre = kept_.top - static_cast<float>(moments.y) / static_cast<float>(moments.x);
      const float radius = cut_by_mass(kept_, centre, more_.typical_p, 1), beyond = __fadd_ru(centre, radius);
      kept_.low = fmaxf(kept_.low, above(__fsub_rd(centre, radius)));
      if (kept_.top >= beyond) kept_.top = kept_.largest([&](float logit) { return logit < beyond ? logit : kLowest; });
    }
    if (info_.top_p < 1) {
      const float depth =
          cut_by_mass(kept_, kept_.top, whole_mass_ > 0 ? 0 : info_.top_p, to_mass(info_.top_p * whole_mass_));
      kept_.low = fmaxf(kept_.low, above(__fsub_rd(kept_.top, depth)));
    }
    kept_.low = fmaxf(kept_.low, kept_.top + logf(info_.min_p));
    if (more_.xtc_threshold <= 0.5F && may_have_top_choices()) {
      const float least = more_.xtc_threshold * (static_cast<float>(kept_.moments().x) / kWholeMass);
      const float negated = kept_.largest([&](float logit) { return kept_.weight(logit) >= least ? -logit : kLowest; });
      kept_.top = fminf(kept_.top, -negated);
    }
  }

  // Finds the warp whose list holds the draw. Each thread of that warp's block then takes a run of the list.
  RIDGE_INLINE float draw() const {
    __shared__ int counts[kPickWarps], chosen;
    __shared__ float probability;
    const float scale = scale_of(info_.temperature);
    const auto mass_of = [&](float logit) { return kept_.has(logit) ? to_mass(kept_.weight(logit, scale)) : 0; };
    const Team team = kept_.team;
    const int own_warp = team.warp();
    tally::clear();
    Mass own = 0;
    kept_.for_each_weight(scale, [&](float, float weight) { own += to_mass(weight); });
    own = warp_sum(own);
    if (lane_index() == 0) {
      tally::bins[own_warp] = own;
      counts[own_warp % kPickWarps] = kept_.count;
    }
    tally::merge(team, team.size * kPickWarps);
    const tally::Place place = tally::locate(info_.temperature > 0 ? info_.draw : 0, 1);
    if (place.bin < 0) return report_none();
    if (place.bin / kPickWarps != team.rank) return 0;

    const float* logits = listed_logits();
    const int start = place.bin * warp_chunks_ * kSampleChunk, count = counts[place.bin % kPickWarps];
    const int share = (count + kPickThreads - 1) / kPickThreads;
    const int begin = start + threadIdx.x * share, end = min(begin + share, start + count);
    own = 0;
#pragma unroll 1
    for (int i = begin; i < end; ++i) own += mass_of(logits[i]);
    const Mass before = Prefix<Mass>(own).before;
    if (place.rest > before && place.rest - before <= own) {
      int at = begin - 1;
      Mass mass = 0;
#pragma unroll 1
      for (Mass running = before; running < place.rest; running += mass) mass = mass_of(logits[++at]);
      chosen = at;
      probability = info_.temperature > 0 ? static_cast<float>(mass) / static_cast<float>(place.total) : 1;
    }
    __syncthreads();
    const int token = token_at(chosen, place.bin);
    if (token < 0) return 0;
    report(p_, output_, {token, overview_.logprob(__ldcg(own_logits() + token))}, probability);
    return probability;
  }

  // One thread of the block gets the token at this place of a warp's list, and the others -1.
  RIDGE_INLINE int token_at(int place, int warp) const {
    if (listing_ != Listing::kKept) return threadIdx.x == 0 ? place : -1;
    const int begin = warp * warp_chunks_, end = min(begin + warp_chunks_, live_);
#pragma unroll 1
    for (int i = begin * kLaneLogits + threadIdx.x; i < end * kLaneLogits; i += kPickThreads) {
      const ListedTokens listed = Lists(p_, output_).tokens[i];
      const int skipped = place - listed.first_place;
      if (skipped >= 0 && skipped < __popc(listed.lanes))
        return listed.first_token + __ffs(without_first_bits(listed.lanes, skipped)) - 1;
    }
    return -1;
  }

  const SampleParams& p_;
  int output_;
  OutputInfo info_;
  MoreInfo more_;
  Team team_;
  const ChunkSummary* summaries_;
  Overview overview_;
  float floor_ = kLowest;  // Mirostat's
  bool listed_ = false;    // whether the team's first block already has every token that matters
  Listing listing_ = Listing::kKept;
  float whole_mass_ = 0;  // of all allowed tokens, where top-p needs it and they are not all listed
  int live_ = 0;          // chunks that reach the floor
  int warp_chunks_ = 0;   // that each warp lists
  Survivors kept_{};
};

// As backends::next_surprise_limit().
RIDGE_INLINE float next_surprise_limit(const MoreInfo& more, float probability) {
  const auto surprise = static_cast<float>(-log2(static_cast<double>(probability)));
  return fmaf(more.mirostat_eta, more.mirostat_tau - surprise, more.surprise_limit);
}

}  // namespace

// The grid is [the blocks of a team][output]. A team goes on to the outputs that follow its own.
extern "C" __global__ void __launch_bounds__(kPickThreads, 1)
    pick_token_shaped(const __grid_constant__ SampleParams p) {
  start_next_kernel();
  int output = blockIdx.y;
  MoreInfo more = more_of(p, output);
  const bool has_work = !is_plain(p.outputs[output].temperature, p.outputs[output].top_k, more.given) && !more.follows;
  const Team team{p.teams + output, static_cast<int>(blockIdx.x), static_cast<int>(gridDim.x)};
  tally::start();
  wait_for_inputs();
  if (!has_work) return;
#pragma unroll 1
  while (true) {
    const float probability = Shaper(p, output, more, team).pick();
    if (more.mirostat == 0 || ++output == gridDim.y || !p.more[output].follows) return;
    const float limit = next_surprise_limit(more, tally::largest(team, probability));
    more = p.more[output];
    more.surprise_limit = limit;
  }
}

}  // namespace ridge::backends::cuda
