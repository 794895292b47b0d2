#pragma once

#include "attention_parameters.h"
#include "primitives.cuh"

// How a warp turns heads of q, k and v into f16: the norm, the rope and the query's growth. Every rounding is spelt
// out, so that all kernels give a key the same bits.
namespace ridge::backends::cuda {

// Blocks of 8 warps that an SM's registers must hold. Only Hopper, which paces, needs two for wide heads.
RIDGE_ANYWHERE constexpr int rotating_blocks(int head) { return RIDGE_HOPPER || head <= 128 ? 2 : 1; }

struct HeadTask {
  HeadRole role;
  int row, position, head;

  RIDGE_INLINE const float* input(const AttentionParams& p) const {
    const HeadSource& source = p.sources[role];
    return source.values + int64_t{row} * source.row_stride + head * source.head_stride;
  }
};

// Each lane has kHead / 64 pairs of columns. The warp's first pairs are those that the rope turns.
template <int kHead>
class HeadRotation {
 public:
  static constexpr int kPairs = kHead / 2 / kWarpLanes;
  struct Values {
    float2 pairs[kPairs];
  };

  RIDGE_INLINE explicit HeadRotation(const AttentionParams& p) : p_(p) {
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int index = lane_index() + i * kWarpLanes, before = 2 * (index - p.rope_pairs);
      const bool turns = index < p.rope_pairs, halves = turns && !p.rope_adjacent;
      Pair& pair = pairs_[i];
      pair.first = turns ? p.rope_first + (halves ? index : 2 * index) : before < p.rope_first ? before : 2 * index;
      pair.second = pair.first + (halves ? p.rope_pairs : 1);
    }
  }

  // Needs nothing that the step computes.
  RIDGE_INLINE void prepare(const HeadTask& task) {
    const HeadSource& source = p_.sources[task.role];
    norm_columns_ = source.norm_columns;
    epsilon_ = source.epsilon;
    float growth = 1;
    if (p_.growth != 0 && task.role == kQueryHead) {
      growth = fmaf(p_.growth, __logf(1 + task.position / p_.growth_period), 1.F);
    }
    const auto gain = [&](int column) {
      return column < norm_columns_ ? __fmul_rn(__ldg(source.gain + column), growth) : growth;
    };
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const int index = lane_index() + i * kWarpLanes;
      Pair& pair = pairs_[i];
      pair.gain = {gain(pair.first), gain(pair.second)};
      pair.cosine = 1, pair.sine = 0;
      if (task.role == kValueHead || index >= p_.rope_pairs) continue;
      // The fast sine is accurate only near zero, so whole turns come off first, with 2 pi in two parts.
      const float angle = __fmul_rn(task.position, __ldg(p_.frequencies + index));
      const float turns_made = rintf(angle * 0.15915494309189535F);
      const float rest = fmaf(turns_made, 1.7484555e-7F, fmaf(turns_made, -6.2831854820251465F, angle));
      pair.cosine = __cosf(rest) * p_.rope_magnitude;
      pair.sine = __sinf(rest) * p_.rope_magnitude;
    }
  }

  // Zeros if `head` is null.
  RIDGE_INLINE Values load(const float* head) const {
    Values x = {};
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const Pair& pair = pairs_[i];
      if (head == nullptr || pair.first >= p_.head_dim) continue;
      x.pairs[i] = {__ldcg(head + pair.first), __ldcg(head + pair.second)};
    }
    return x;
  }

  // Writes kHead halves. They are finite, even where the input is not: the residual stream carries a NaN to the logits
  // without the cache's help.
  RIDGE_INLINE void apply(Values x, char* to) const {
    if (norm_columns_ > 0) normalise(x);
    const auto finite = [](float value) { return __float2half_rn(fminf(fmaxf(value, -kHalfMax), kHalfMax)); };
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      const Pair& pair = pairs_[i];
      const float a = x.pairs[i].x * pair.gain.x, b = x.pairs[i].y * pair.gain.y;
      at<half>(to, 2 * pair.first) = finite(fmaf(a, pair.cosine, -__fmul_rn(b, pair.sine)));
      at<half>(to, 2 * pair.second) = finite(fmaf(a, pair.sine, __fmul_rn(b, pair.cosine)));
    }
  }

 private:
  struct Pair {
    int first, second;
    float2 gain;
    float cosine, sine;
  };

  // Only a latent key has columns outside its norm, but for the zeros that pad a head.
  RIDGE_INLINE bool in_norm(int column) const { return kHead != kLatentHead || column < norm_columns_; }

  RIDGE_INLINE void normalise(Values& x) const {
    float squares = 0;
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (in_norm(pairs_[i].first)) squares = fmaf(x.pairs[i].x, x.pairs[i].x, squares);
      if (in_norm(pairs_[i].second)) squares = fmaf(x.pairs[i].y, x.pairs[i].y, squares);
    }
    const float factor = rsqrtf(fmaf(warp_sum(squares), __fdividef(1.F, norm_columns_), epsilon_));
#pragma unroll
    for (int i = 0; i < kPairs; ++i) {
      if (in_norm(pairs_[i].first)) x.pairs[i].x *= factor;
      if (in_norm(pairs_[i].second)) x.pairs[i].y *= factor;
    }
  }

  const AttentionParams& p_;
  Pair pairs_[kPairs];
  int norm_columns_;
  float epsilon_;
};

// A warp waits for the kernel's inputs, and takes every `step`th of the heads from `first` to `end`. `Work` has:
//   task(index);
//   ready():       what follows the wait at once;
//   place(index):  where in shared memory the head's halves go;
//   finish(index): what follows each head.
template <int kHead, class Work>
RIDGE_INLINE void rotate_heads(const AttentionParams& p, int first, int step, int end, Work&& work) {
  constexpr int kInFlight = kHead <= 128 ? 4 : kHead < kLatentHead ? 2 : 1;
  const auto input = [&](int index) { return index < end ? work.task(index).input(p) : nullptr; };
  HeadRotation<kHead> rotation(p);
  HeadTask task = work.task(first < end ? first : 0);
  rotation.prepare(task);
  const float* inputs[kInFlight];
  const auto find_inputs = [&](int index) {
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) inputs[i] = input(index + i * step);
  };
  find_inputs(first);

  wait_for_inputs();
  work.ready();
  if (first >= end) return;
#pragma unroll 1
  for (int index = first;; find_inputs(index)) {
    typename HeadRotation<kHead>::Values values[kInFlight];
#pragma unroll
    for (int i = 0; i < kInFlight; ++i) values[i] = rotation.load(inputs[i]);
#pragma unroll 1
    for (int left = kInFlight; left > 0; --left) {
      rotation.apply(values[0], work.place(index));
      work.finish(index);
      if ((index += step) >= end) return;
#pragma unroll
      for (int i = 1; i < kInFlight; ++i) values[i - 1] = values[i];
      const HeadTask next = work.task(index);
      if (next.role != task.role || next.position != task.position) rotation.prepare(task = next);
    }
  }
}

}  // namespace ridge::backends::cuda
