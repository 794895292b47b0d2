#pragma once

#include "async_copy.cuh"
#include "attention_parameters.h"
#include "staging.cuh"

// What both attention kernels share. kHead is the padded head size.
namespace ridge::backends::cuda {

template <int kHead>
inline constexpr int kKeyGroupBytes = 8 * key_bytes(kHead);
template <int kHead>
inline constexpr int kValueOffset = kKeyGroupBytes<kHead> / 2;

// The cache from `position`, a multiple of 8, to the end of its page.
template <int kHead>
RIDGE_INLINE char* cache_at(const AttentionParams& p, int page_table, int kv_head, int position) {
  const int page = __ldg(p.page_tables + page_table + position / kPageKeys * p.caches);
  return p.pool + page * p.page_bytes + (kv_head * kPageKeys + position % kPageKeys) * key_bytes(kHead);
}

// A warp's share of the work on one head of q, k or v: each lane has kHead / 64 pairs of columns.
template <int kHead>
class HeadRotation {
 public:
  // Needs nothing that the step computes. `gain` may be null.
  RIDGE_INLINE HeadRotation(const AttentionParams& p, int position, bool rotates, const float* gain, float epsilon)
      : head_dim_(p.head_dim), normalises_(gain != nullptr), epsilon_(epsilon) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int index = lane_index() + i * kWarpLanes;
      const bool turns = rotates && index < p.rope_pairs;
      const bool halves = turns && !p.rope_adjacent;
      Pair& pair = pairs_[i];
      pair.first = halves ? index : 2 * index;
      pair.second = halves ? index + p.rope_pairs : 2 * index + 1;
      if (normalises_ && pair.first < head_dim_) pair.gain = {__ldg(gain + pair.first), __ldg(gain + pair.second)};
      if (!turns) continue;
      // The fast sine is accurate only near zero, so whole turns come off first, with 2 pi in two parts.
      const float angle = __fmul_rn(position, __ldg(p.frequencies + index));
      const float turns_made = rintf(angle * 0.15915494309189535F);
      const float rest = fmaf(turns_made, 1.7484555e-7F, fmaf(turns_made, -6.2831854820251465F, angle));
      pair.cosine = __cosf(rest) * p.rope_magnitude;
      pair.sine = __sinf(rest) * p.rope_magnitude;
    }
  }

  // Calls store(column, value) for every column up to kHead. Values are finite, even where the input is not: the
  // residual stream carries a NaN to the logits without the cache's help.
  template <class Store>
  RIDGE_INLINE void apply(const float* head, Store store) const {
    float2 x[kPairs] = {};
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (pairs_[i].first < head_dim_) x[i] = {__ldcg(head + pairs_[i].first), __ldcg(head + pairs_[i].second)};
      squares += x[i].x * x[i].x + x[i].y * x[i].y;
    }
    const float factor = normalises_ ? rsqrtf(warp_sum(squares) / head_dim_ + epsilon_) : 1.F;
    const auto finite = [](float value) { return __float2half_rn(fminf(fmaxf(value, -kHalfMax), kHalfMax)); };
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const Pair& pair = pairs_[i];
      const float a = x[i].x * factor * pair.gain.x, b = x[i].y * factor * pair.gain.y;
      store(pair.first, finite(a * pair.cosine - b * pair.sine));
      store(pair.second, finite(a * pair.sine + b * pair.cosine));
    }
  }

 private:
  static constexpr int kPairs = kHead / 2 / kWarpLanes;
  struct Pair {
    int first, second;
    float2 gain = {1, 1};
    float cosine = 1, sine = 0;
  };

  Pair pairs_[kPairs];
  int head_dim_;
  bool normalises_;
  float epsilon_;
};

// Heads are numbered: `queries` of q, then one of k, then one of v.
template <int kHead>
RIDGE_INLINE HeadRotation<kHead> rotation_for(const AttentionParams& p, int position, int head, int queries) {
  const float* gain = head < queries ? p.q_gain : head == queries ? p.k_gain : nullptr;
  return {p, position, head <= queries, gain, head < queries ? p.q_epsilon : p.k_epsilon};
}

RIDGE_INLINE const float* head_input(const AttentionParams& p, int row, int kv_head, int head, int queries) {
  if (head < queries) return p.q + int64_t{row} * p.q_stride + (kv_head * queries + head) * p.head_dim;
  return (head == queries ? p.k : p.v) + int64_t{row} * p.kv_stride + kv_head * p.head_dim;
}

// `column` is even.
RIDGE_INLINE void store_output_pair(const AttentionParams& p, int row, int head, int column, float first,
                                    float second) {
  if (column >= p.head_dim) return;
  column += head * p.head_dim;
  if (p.staged.data != nullptr) {
    staged_pair(p.staged, row, column) = pack_halves(first, second);
  } else {
    *reinterpret_cast<float2*>(p.output + int64_t{row} * p.q_stride + column) = {first, second};
  }
}

// Softmax over keys that come a tile at a time, for a warp's 16 queries. A lane has rows g and g + 8. A tile whose
// keys are all hidden changes no bit, so a query's result does not depend on its neighbours.
template <int kHead>
struct RunningAttention {
  Sums values[kHead / 8] = {};
  float peak[2] = {-1e30F, -1e30F};  // of the scores, times scale_log2
  float mass[2] = {};                // of this lane's keys only

  // Hides the keys outside (position - window, position].
  template <int kGroups>
  RIDGE_INLINE static void hide(Sums (&scores)[kGroups], int first_key, const int (&position)[2], int window) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t age = position[i / 2] - (first_key + 8 * group + lane_index() % 4 * 2 + i % 2);
        if (age >= static_cast<uint32_t>(window)) scores[group][i] = negative_infinity();
      }
    }
  }

  // Turns scores into weights for the tile's values, and shrinks what is summed so far to match.
  template <int kGroups>
  RIDGE_INLINE void weigh(const Sums (&scores)[kGroups], float scale_log2, Fragment (&weights)[kGroups / 2]) {
    float shrink[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float top = negative_infinity();
#pragma unroll
      for (const Sums& s : scores) top = fmaxf(top, fmaxf(s[2 * row], s[2 * row + 1]));
      top = fmaxf(peak[row], __fmul_rn(warp_max<4>(top), scale_log2));
      shrink[row] = exp2_fast(peak[row] - top);
      peak[row] = top;
      float added = 0;
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const float first = exp2_fast(fmaf(scores[group][2 * row], scale_log2, -top));
        const float second = exp2_fast(fmaf(scores[group][2 * row + 1], scale_log2, -top));
        added += first + second;
        weights[group / 2][group % 2 * 2 + row] = pack_halves(first, second);
      }
      mass[row] = fmaf(mass[row], shrink[row], added);
    }
    if (__all_sync(kAllLanes, shrink[0] == 1.F && shrink[1] == 1.F)) return;
#pragma unroll
    for (Sums& v : values) v[0] *= shrink[0], v[1] *= shrink[0], v[2] *= shrink[1], v[3] *= shrink[1];
  }
};

}  // namespace ridge::backends::cuda
