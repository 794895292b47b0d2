#pragma once

#include "handoff_parameters.h"
#include "primitives.cuh"

// How a warp writes and reads a handoff.
namespace ridge::backends::cuda {

// Over the eight lanes that share lane % 4, and so a token of a row tile's sums.
template <class Combine>
RIDGE_INLINE float across_rows(float value, Combine combine) {
#pragma unroll
  for (int distance = 4; distance < kWarpLanes; distance *= 2) {
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// A whole warp hands on a row tile. Lane 4g + t has kColumns columns from `column` on, of tokens 2t and 2t + 1.
template <int kColumns>
RIDGE_INLINE void hand_on(const HandoffTarget& to, int tokens, int column, const float2 (&values)[2], float2 gain) {
  float squares[2], peaks[2];
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const float2 x = values[i];
    squares[i] = across_rows(fmaf(x.x, x.x, x.y * x.y), [](float a, float b) { return a + b; });
    peaks[i] =
        across_rows(fmaxf(fabsf(x.x * gain.x), fabsf(x.y * gain.y)), [](float a, float b) { return fmaxf(a, b); });
  }
#pragma unroll
  for (int i = 0; i < 2; ++i) {
    const int token = lane_index() % 4 * 2 + i;
    if (token >= tokens) continue;
    // The peak goes to [1, 2), which leaves the reader 29 powers of two to tell groups apart.
    const HalfRange range(peaks[i]);
    const HandoffPlace place(token, column);
    at<std::conditional_t<kColumns == 1, uint16_t, uint32_t>>(to.records, place.half()) =
        pack_halves(values[i].x * gain.x * range.scale * 0x1p-14F, values[i].y * gain.y * range.scale * 0x1p-14F);
    if (column % kGroupColumns == 0) {
      at<uint8_t>(to.records, place.exponent()) = (__float_as_uint(range.unscale) >> 23) + 14;
    }
    if (kColumns == 2 && to.gain != nullptr && column % kTileRows == 0) {
      at<float>(to.records, place.squares()) = squares[i];
    }
  }
}

// A lane's part of a record, as it is stored. It stays zero for a token that does not exist.
struct SpanRecord {
  uint4 halves[kSpanGroups] = {};
  uint2 exponents = {};
  float4 squares = {};

  RIDGE_INLINE void load(const ChainedParams& p, int span) {
    const int lane = lane_index();
    if (lane / 4 >= p.input.tokens) return;
    const char* record = p.records + span * kSpanRecordBytes;
    if (p.scaled) exponents = __ldcg(reinterpret_cast<const uint2*>(record + kSpanExponentsOffset) + lane);
#pragma unroll
    for (int group = 0; group < kSpanGroups; ++group) {
      halves[group] = __ldcg(reinterpret_cast<const uint4*>(record) + group * kWarpLanes + lane);
    }
    if (p.input.gain != nullptr) squares = __ldcg(reinterpret_cast<const float4*>(record + kSpanSquaresOffset) + lane);
  }

  RIDGE_INLINE int exponent(int group) const {
    return __byte_perm(group < 4 ? exponents.x : exponents.y, 0, 0x4440 + group % 4);
  }
};

// The same as the tensor cores take it, with each token under one scale.
struct SpanInput {
  uint4 halves[kSpanGroups];
  float2 unscale;  // of tokens 2t and 2t + 1, whose sums lane 4g + t gets

  RIDGE_INLINE SpanInput(const SpanRecord& record, bool scaled) {
    const int top_factor = scaled ? 15 + 14 : 15;  // the exponent of 2^14 or of 1, in an f16
    int top = 0;
#pragma unroll
    for (int group = 0; group < kSpanGroups; ++group) top = max(top, record.exponent(group));
    top = warp_max<4>(top);
#pragma unroll
    for (int group = 0; group < kSpanGroups; ++group) {
      const half2 factor = halves_of(max(record.exponent(group) - top + top_factor, 0) * 0x04000400U);
      const auto scale = [&](uint32_t pair) { return bits_of(__hmul2(halves_of(pair), factor)); };
      const uint4& x = record.halves[group];
      halves[group] = {scale(x.x), scale(x.y), scale(x.z), scale(x.w)};
    }
    const float own = scaled ? HalfRange(__int_as_float(top << 23)).unscale : 1.F;
    const int first = lane_index() % 4 * 8;
    unscale = {__shfl_sync(kAllLanes, own, first), __shfl_sync(kAllLanes, own, first + 4)};
  }
};

}  // namespace ridge::backends::cuda
