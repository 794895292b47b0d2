#pragma once

#include "attention.cuh"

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

// A weighted sum of values that can take in another, made under a different peak score.
struct Blend {
  float4 values = {};
  float peak = -1e30F;
  float mass = 0;

  RIDGE_INLINE void add(float4 other_values, float2 other_peak_and_mass) {
    const float top = fmaxf(peak, other_peak_and_mass.x);
    const float own = exp2_fast(peak - top), other = exp2_fast(other_peak_and_mass.x - top);
    values = values * own + other_values * other;
    mass = mass * own + other_peak_and_mass.y * other;
    peak = top;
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
    if (p_.sinks != nullptr) blend.add({}, {sink_ * kLog2E, 1});
    float4 v = blend.values * __fdividef(1.F, blend.mass);
    if (p_.gated) {
      v = {times_sigmoid(v.x, gates_.x), times_sigmoid(v.y, gates_.y), times_sigmoid(v.z, gates_.z),
           times_sigmoid(v.w, gates_.w)};
    }
    store_output_pair(p_, row_, head_, 4 * quad_, v.x, v.y);
    store_output_pair(p_, row_, head_, 4 * quad_ + 2, v.z, v.w);
  }

  RIDGE_INLINE void store_partial(int split, const Blend& blend) const {
    float4* to = partials_ + split * stride_;
    __stcg(to + quad_, blend.values);
    if (quad_ == 0) __stcg(reinterpret_cast<float2*>(to + stride_ - 1), float2{blend.peak, blend.mass});
  }

  // Blends every `step`th split from `first` to `end`, in order.
  RIDGE_INLINE Blend blend_partials(int first, int step, int end) const {
    constexpr int kAtOnce = RIDGE_HOPPER ? 16 : 8;
    Blend blend;
#pragma unroll 1
    for (; first < end; first += kAtOnce * step) {
      float4 values[kAtOnce];
      float2 totals[kAtOnce];
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float4* from = partials_ + min(first + i * step, end - 1) * stride_;
        values[i] = __ldcg(from + quad_);
        totals[i] = __ldcg(reinterpret_cast<const float2*>(from + stride_ - 1));
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        if (first + i * step < end) blend.add(values[i], totals[i]);
      }
    }
    return blend;
  }

 private:
  const AttentionParams& p_;
  int row_, head_, quad_;
  int stride_;
  float4* partials_;
  float sink_ = 0;
  float4 gates_ = {};
};

}  // namespace ridge::backends::cuda
