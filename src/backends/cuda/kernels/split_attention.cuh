#pragma once

#include "attention.cuh"
#include "handoff_parameters.h"

// How a short tile's keys are split over blocks, and how their results come together again.
namespace ridge::backends::cuda {

// It depends only on the chunk of the tile's rows, if they lie in one. Such rows get the bits that each would alone.
struct KeySplits {
  int first, end;  // chunks; a window may have left the first behind
  int share;       // chunks of a split
  int count;

  RIDGE_INLINE KeySplits(const AttentionParams& p, const AttentionTile& tile)
      : first(max(tile.position / kChunkKeys * kChunkKeys - p.window + 1, 0) / kChunkKeys),
        end((tile.position + tile.rows - 1) / kChunkKeys + 1),
        share(max((end - first + p.splits - 1) / p.splits, p.chunks_per_split)),
        count((end - first + share - 1) / share) {}
};

// A weighted sum of values, with the peak score under which it was made and the sum of its weights.
struct Term {
  float4 values;
  float2 peak_and_mass;
};

// Such a sum that can take in others.
struct Blend {
  float4 values = {};
  float peak = -1e30F;
  float mass = 0;

  // Takes in term_at(0) to term_at(count - 1). No load waits for a sum.
  template <int kMost, class TermAt>
  RIDGE_INLINE void add(int count, TermAt term_at) {
    Term terms[kMost];
    float top = peak;
#pragma unroll
    for (int i = 0; i < kMost; ++i) terms[i] = term_at(min(i, count - 1));
#pragma unroll
    for (int i = 0; i < kMost; ++i) top = fmaxf(top, terms[i].peak_and_mass.x);
    const float shrink = exp2_fast(peak - top);
    values = values * shrink, mass *= shrink, peak = top;
#pragma unroll
    for (int i = 0; i < kMost; ++i) {
      const float weight = i < count ? exp2_fast(terms[i].peak_and_mass.x - top) : 0.F;
      values = values + terms[i].values * weight;
      mass += terms[i].peak_and_mass.y * weight;
    }
  }
};

// Four columns of one head of a row. `short_row` counts only the rows of short tiles.
class OutputQuad {
 public:
  RIDGE_INLINE OutputQuad(const AttentionParams& p, int row, int short_row, int head, int quad, int partial_floats)
      : p_(p),
        row_(row),
        head_(head),
        quad_(quad),
        stride_(partial_floats / 4),
        partials_(reinterpret_cast<float4*>(p.partials) + (int64_t{short_row} * p.heads + head) * p.splits * stride_) {}

  RIDGE_INLINE bool is_padding() const { return 4 * quad_ >= p_.value_dim; }

  // Starts the loads that store() needs.
  RIDGE_INLINE void prepare() {
    if (p_.sinks != nullptr) sink_ = __ldg(p_.sinks + head_);
    if (p_.gated) gates_ = __ldcg(reinterpret_cast<const float4*>(gates_of(p_, row_, head_)) + quad_);
  }

  RIDGE_INLINE void store(Blend blend) const {
    if (p_.sinks != nullptr) blend.add<1>(1, [&](int) { return Term{{}, {sink_ * kLog2E, 1}}; });
    float4 v = blend.values * __fdividef(1.F, blend.mass);
    if (p_.gated) {
      v = {times_sigmoid(v.x, gates_.x), times_sigmoid(v.y, gates_.y), times_sigmoid(v.z, gates_.z),
           times_sigmoid(v.w, gates_.w)};
    }
    if (p_.staged.data == nullptr) return store_plain(v);
    if (p_.hands_on) {
      const HandoffPlace place(row_, head_ * p_.value_dim + 4 * quad_);
      at<uint2>(p_.staged.data, place.half()) = {pack_halves(v.x, v.y), pack_halves(v.z, v.w)};
      return store_plain(v);
    }
    *staged_output(p_, row_, head_, 4 * quad_) = pack_halves(v.x, v.y);
    *staged_output(p_, row_, head_, 4 * quad_ + 2) = pack_halves(v.z, v.w);
  }

  RIDGE_INLINE void store_partial(int split, const Blend& blend) const {
    float4* to = partials_ + split * stride_;
    __stcg(to + quad_, blend.values);
    if (quad_ == 0) __stcg(reinterpret_cast<float2*>(to + stride_ - 1), float2{blend.peak, blend.mass});
  }

  // Blends every kStep-th split from `first` to `end`.
  template <int kStep>
  RIDGE_INLINE Blend blend_partials(int first, int end) const {
    constexpr int kAtOnce = RIDGE_HOPPER ? 16 : 8;
    Blend blend;
#pragma unroll 1
    for (; first < end; first += kAtOnce * kStep) {
      blend.add<kAtOnce>((end - first + kStep - 1) / kStep, [&](int i) {
        const float4* from = partials_ + (first + i * kStep) * stride_;
        return Term{__ldcg(from + quad_), __ldcg(reinterpret_cast<const float2*>(from + stride_ - 1))};
      });
    }
    return blend;
  }

 private:
  RIDGE_INLINE void store_plain(float4 v) const {
    *reinterpret_cast<float4*>(plain_output(p_, row_, head_, 4 * quad_)) = v;
  }

  const AttentionParams& p_;
  int row_, head_, quad_;
  int stride_;
  float4* partials_;
  float sink_ = 0;
  float4 gates_ = {};
};

}  // namespace ridge::backends::cuda
