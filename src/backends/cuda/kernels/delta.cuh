#pragma once

#include "delta_parameters.h"
#include "staging.cuh"

// What the kernels of a gated delta net share. A warp takes a whole head of a row, four columns to a lane.
namespace ridge::backends::cuda {

enum DeltaPart { kQueryPart, kKeyPart, kValuePart, kGatePart };

inline constexpr int kHistoryRows = kDeltaTaps - 1;

RIDGE_INLINE float4& quad_at(float* floats) { return *reinterpret_cast<float4*>(floats); }
RIDGE_INLINE float4 load_quad(const float* floats) { return *reinterpret_cast<const float4*>(floats); }

// Keeps the compiler from working out what follows from a value before a loop, in registers that it then lacks.
RIDGE_INLINE int opaque(int value) { return __shfl_xor_sync(kAllLanes, value, 0); }

RIDGE_INLINE float4 silu(float4 x) {
  return {times_sigmoid(x.x, x.x), times_sigmoid(x.y, x.y), times_sigmoid(x.z, x.z), times_sigmoid(x.w, x.w)};
}

RIDGE_INLINE uint32_t pack_saturated(float low, float high) {
#if RIDGE_AMPERE
  uint32_t pair;
  asm("cvt.rn.satfinite.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  return pack_halves(fminf(fmaxf(low, -kHalfMax), kHalfMax), fminf(fmaxf(high, -kHalfMax), kHalfMax));
#endif
}

RIDGE_INLINE float* head_memory(const DeltaParams& p, const QueryTile& span, int head) {
  return p.pool + p.page_tables[span.page_table] * p.page_floats + head * kDeltaHeadFloats;
}

// A warp's 16 value columns of a state. Rows g and g + 8 of the sums are its columns 2g and 2g + 1.
struct WarpState {
  static constexpr int kGroups = kDeltaDim / 8;
  Sums sums[kGroups] = {};
  float4* memory;

  // Earlier steps wrote it, so this need not wait for the inputs.
  RIDGE_INLINE WarpState(float* head, int warp, const QueryTile& span)
      : memory(reinterpret_cast<float4*>(head) + warp * kGroups * kWarpLanes + lane_index()) {
    if (span.position == 0) return;
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      const float4 x = __ldcg(memory + group * kWarpLanes);
      sums[group][0] = x.x, sums[group][1] = x.y, sums[group][2] = x.z, sums[group][3] = x.w;
    }
  }

  RIDGE_INLINE void store() const {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
      __stcg(memory + group * kWarpLanes, float4{sums[group][0], sums[group][1], sums[group][2], sums[group][3]});
    }
  }
};

// A lane's four channels of a head's q, k or v, along a span.
class Channels {
 public:
  // `history` is null for zeros.
  RIDGE_INLINE Channels(const DeltaParams& p, const QueryTile& span, int head, int part, const float* history)
      : p_(p), rows_(span.rows), unit_length_(part != kValuePart) {
    const int key_head = p.tiled ? head % p.key_heads : head * p.key_heads / p.value_heads;
    channel_ = part * p.key_heads * p.key_dim + (part == kValuePart ? head * p.value_dim : key_head * p.key_dim) +
               4 * lane_index();
    exists_ = 4 * lane_index() < (part == kValuePart ? p.value_dim : p.key_dim);
    inputs_ = p.qkv + int64_t{span.first_row} * p.qkv_stride + channel_;
    history_ = history == nullptr ? nullptr : history + place(part);
  }

  // Within one row of the history.
  RIDGE_INLINE static int place(int part) { return part * kDeltaDim + 4 * lane_index(); }

  RIDGE_INLINE float4 tap(int index) const {
    const int channels = 2 * p_.key_heads * p_.key_dim + p_.value_heads * p_.value_dim;
    return exists_ ? __ldg(reinterpret_cast<const float4*>(p_.taps + index * channels + channel_)) : float4{};
  }

  // Rows before the span's first come from the history.
  RIDGE_INLINE float4 input(int row, int stride) const {
    if (row < 0) return history_ != nullptr ? load_quad(history_ + (kHistoryRows + row) * kDeltaInputFloats) : float4{};
    if (row >= rows_ || !exists_) return {};
    return __ldcg(reinterpret_cast<const float4*>(inputs_ + int64_t{row} * stride));
  }

  // Calls store(row, columns) for those of kRows rows that the span has. Heads of q and k get unit length.
  template <int kRows, class Tap, class Store>
  RIDGE_INLINE void convolve(int first, Tap tap_of, Store store) const {
    const int stride = opaque(p_.qkv_stride);
    float4 x[kRows + kHistoryRows];
#pragma unroll
    for (int i = 0; i < kRows + kHistoryRows; ++i) {
      __builtin_assume(first >= 0);
      x[i] = input(first + i - kHistoryRows, stride);
    }
    // No branch parts the rows, so that their chains of shuffles overlap.
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      float4 sum = {};
#pragma unroll
      for (int index = 0; index < kDeltaTaps; ++index) {
        const float4 w = tap_of(index), in = x[i + index];
        sum = {fmaf(w.x, in.x, sum.x), fmaf(w.y, in.y, sum.y), fmaf(w.z, in.z, sum.z), fmaf(w.w, in.w, sum.w)};
      }
      x[i] = silu(sum);
    }
    if (unit_length_) {
#pragma unroll
      for (int i = 0; i < kRows; ++i) x[i] = x[i] * rsqrtf(warp_sum(squares_of(x[i])) + 1e-6F);
    }
#pragma unroll
    for (int i = 0; i < kRows; ++i) {
      if (first + i < rows_) store(first + i, x[i]);
    }
  }

  // Writes the inputs that the next span needs. `to` may be the old history.
  RIDGE_INLINE void store_history(float* to, int part) const {
    float4 x[kHistoryRows];
#pragma unroll
    for (int i = 0; i < kHistoryRows; ++i) x[i] = input(rows_ - kHistoryRows + i, p_.qkv_stride);
#pragma unroll
    for (int i = 0; i < kHistoryRows; ++i) quad_at(to + i * kDeltaInputFloats + place(part)) = x[i];
  }

 private:
  const DeltaParams& p_;
  const float* inputs_;
  const float* history_;
  int channel_, rows_;
  bool exists_, unit_length_;
};

// A head's decay, to base 2, and its bias.
RIDGE_INLINE float2 load_rates(const DeltaParams& p, int head) {
  return {__ldg(p.decay + head) * kLog2E, __ldg(p.alpha_bias + head)};
}

// How a head's state changes at a row.
struct Change {
  float log_decay, beta;

  RIDGE_INLINE Change(const DeltaParams& p, float2 rates, int row, int head) {
    constexpr float kFloor = -32;  // it forgets as well as any lower one, and keeps a chunk's sum precise
    const int64_t index = int64_t{row} * p.gate_stride + head;
    const float x = __ldcg(p.alpha + index) + rates.y;
    beta = times_sigmoid(1.F, __ldcg(p.beta + index));
    log_decay = fmaxf(__fmul_rn(rates.x, fmaxf(x, 0.F) + log1pf(exp2_fast(-kLog2E * fabsf(x)))), kFloor);
  }
};

// A lane's columns of a value that has the output's shape.
RIDGE_INLINE float4 load_head(const DeltaParams& p, const float* value, int row, int head) {
  if (4 * lane_index() >= p.value_dim) return {};
  return __ldcg(reinterpret_cast<const float4*>(value + int64_t{row} * p.stride + head * p.value_dim) + lane_index());
}

RIDGE_INLINE float4 load_gain(const DeltaParams& p) {
  return 4 * lane_index() < p.value_dim ? __ldg(reinterpret_cast<const float4*>(p.gain) + lane_index()) : float4{};
}

// `result` is S^T q for a q of unit length, and `gate` is silu(z) times the norm's gain.
RIDGE_INLINE void store_head(const DeltaParams& p, int row, int head, float4 result, float4 gate) {
  result = result * p.query_scale;
  const float4 y = result * rsqrtf(__fdividef(warp_sum(squares_of(result)), p.value_dim) + p.epsilon) * gate;
  if (4 * lane_index() >= p.value_dim) return;
  const int column = head * p.value_dim + 4 * lane_index();
  if (p.staged.data == nullptr) {
    __stcg(reinterpret_cast<float4*>(p.output + int64_t{row} * p.stride + column), y);
  } else {
    staged_pair(p.staged, row, column) = pack_saturated(y.x, y.y);
    staged_pair(p.staged, row, column + 2) = pack_saturated(y.z, y.w);
  }
}

}  // namespace ridge::backends::cuda
