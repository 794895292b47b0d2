#pragma once

#include "expert_parameters.h"
#include "primitives.cuh"

// A warp picks one token's experts, with the logits in its registers.
namespace ridge::backends::cuda {

RIDGE_INLINE uint32_t warp_largest(uint32_t value) {
#if RIDGE_AMPERE
  return __reduce_max_sync(kAllLanes, value);
#else
  return warp_max(value);
#endif
}

// Keys order as their numbers do, with a NaN as the smallest. No key is 0.
RIDGE_INLINE uint32_t key_of(float number) {
  const uint32_t bits = __float_as_uint(__fadd_rn(fmaxf(number, negative_infinity()), 0.F));
  return bits ^ (static_cast<int32_t>(bits) >> 31 | 0x80000000U);
}

RIDGE_INLINE float number_of(uint32_t key) { return __uint_as_float(key >> 31 ? key ^ 0x80000000U : ~key); }

// An expert's member of the stacks, or -1 if they lack it.
RIDGE_INLINE int member_of(const RoutingParams& p, int expert) {
  const int member = expert - p.first_held;
  return static_cast<uint32_t>(member) < static_cast<uint32_t>(p.held) ? member : -1;
}

// Candidate 32i + lane is the lane's i-th, and bit i of a lane's mask stands for it.
template <int kCount>
struct Candidates {
  uint32_t keys[kCount];

  struct Best {
    int index;
    uint32_t key;
  };

  // Those from `first` to before `end`.
  RIDGE_INLINE static uint32_t mask_of(int first, int end) {
    const auto below = [](int limit) { return __funnelshift_lc(~0U, 0, (limit + 31 - lane_index()) / kWarpLanes); };
    return below(end) & ~below(first);
  }

  // The best of the open ones, which it closes; among equals, the lowest.
  RIDGE_INLINE Best take(uint32_t& open) const {
    uint32_t own = 0;
    int at = 0;
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      if ((open >> i & 1) != 0 && keys[i] > own) own = keys[i], at = i;
    }
    const uint32_t best = warp_largest(own);
    const int index = ~warp_largest(own == best ? ~(at * kWarpLanes + lane_index()) : 0);
    if (index % kWarpLanes == lane_index()) open &= ~(1U << at);
    return {index, best};
  }

  RIDGE_INLINE uint32_t in_best_groups(const RoutingParams& p) const {
    const int size = p.experts / p.groups;
    Candidates<1> groups = {};
#pragma unroll 1
    for (int group = 0; group < p.groups; ++group) {
      uint32_t members = mask_of(group * size, (group + 1) * size);
      float sum = 0;
#pragma unroll 1
      for (int term = 0; term < p.group_terms; ++term) sum += number_of(take(members).key);
      if (group == lane_index()) groups.keys[0] = key_of(sum);
    }
    uint32_t open = groups.mask_of(0, p.groups), kept = 0;
#pragma unroll 1
    for (int round = 0; round < p.groups_used; ++round) {
      const int group = groups.take(open).index;
      kept |= mask_of(group * size, (group + 1) * size);
    }
    return kept;
  }
};

// A choice bias and groups take more registers, and are for up to kMostRanked experts.
template <int kMostExperts, int kMostRanked>
class Router {
 public:
  RIDGE_INLINE Router(const RoutingParams& p, int token) : p_(p), logits_(p.logits + int64_t{token} * p.stride) {}

  // Returns pick i's expert in lane i, for the first `picks`. Other lanes get expert 0.
  RIDGE_INLINE int pick(int picks, bool for_scores) {
    if (p_.experts <= 4 * kWarpLanes) return pick_among<4>(picks, for_scores);
    if (p_.experts <= 8 * kWarpLanes) return pick_among<8>(picks, for_scores);
    return pick_among<kMostExperts / kWarpLanes>(picks, for_scores);
  }

  // The whole warp calls this with what pick(used, true) gave.
  RIDGE_INLINE float final_score(int expert) const {
    const float own = lane_index() < p_.used ? score(__ldcg(logits_ + expert)) : 0.F;
    const float scale = p_.expert_scales != nullptr ? p_.scale * __ldg(p_.expert_scales + expert) : p_.scale;
    const float total = warp_sum(own) + 1e-20F;
    return (p_.renormalise ? __fdividef(own, total) : own) * scale;
  }

 private:
  RIDGE_INLINE float score(float logit) const {
    return p_.sigmoid ? times_sigmoid(1.F, logit) : exp2_fast((logit - largest_) * kLog2E) * inverse_total_;
  }

  template <int kCount>
  RIDGE_INLINE int pick_among(int picks, bool for_scores) {
    float merits[kCount];
#pragma unroll
    for (int i = 0; i < kCount; ++i) {
      const int expert = i * kWarpLanes + lane_index();
      merits[i] = expert < p_.experts ? __ldcg(logits_ + expert) : negative_infinity();
    }
    // Until scores are added to anything, the logits have the same order.
    constexpr bool kPlain = kCount * kWarpLanes > kMostRanked;
    const bool by_score = !kPlain && (p_.choice_bias != nullptr || p_.group_terms > 1);
    if (!p_.sigmoid && (for_scores || by_score)) find_softmax(merits);
    if (by_score) {
#pragma unroll
      for (int i = 0; i < kCount; ++i) {
        const int expert = i * kWarpLanes + lane_index();
        const bool biased = p_.choice_bias != nullptr && expert < p_.experts;
        merits[i] = __fadd_rn(score(merits[i]), biased ? __ldg(p_.choice_bias + expert) : 0.F);
      }
    }
    Candidates<kCount> candidates;
#pragma unroll
    for (int i = 0; i < kCount; ++i) candidates.keys[i] = key_of(merits[i]);
    uint32_t open = !kPlain && p_.groups > 1 ? candidates.in_best_groups(p_) : candidates.mask_of(0, p_.experts);
    int own = 0;
#pragma unroll 1
    for (int round = 0; round < picks; ++round) {
      const int expert = candidates.take(open).index;
      if (round == lane_index()) own = expert;
    }
    return own;
  }

  template <int kCount>
  RIDGE_INLINE void find_softmax(const float (&logits)[kCount]) {
    float largest = logits[0], total = 0;
#pragma unroll
    for (const float logit : logits) largest = fmaxf(largest, logit);
    largest_ = number_of(warp_largest(key_of(largest)));
#pragma unroll
    for (const float logit : logits) total += exp2_fast((logit - largest_) * kLog2E);
    inverse_total_ = __fdividef(1.F, warp_sum(total));
  }

  const RoutingParams& p_;
  const float* logits_;
  float largest_ = 0, inverse_total_ = 0;
};

}  // namespace ridge::backends::cuda
