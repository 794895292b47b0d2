#pragma once

#include "backends/cpu/kernels/simd.h"

// The operations that pass once over a row. kernels.h gives their contracts.
namespace ridge::backends::cpu::RIDGE_ISA {

RIDGE_INLINE float sum_of_squares(const float* x, int64_t count) {
  Floats squares{};
  for_each_vector(count, [&](auto lanes) { squares = multiply_add(lanes.read(x), lanes.read(x), squares); });
  return sum_of_lanes(squares);
}

inline void rms_norm(const float* x, const float* gain, float epsilon, int64_t count, float* out) {
  const float factor = 1 / __builtin_sqrtf(sum_of_squares(x, count) / static_cast<float>(count) + epsilon);
  for_each_vector(count, [=](auto lanes) { lanes.write(out, lanes.read(x) * factor * lanes.read(gain)); });
}

inline void add(const float* a, const float* b, int64_t count, float* out) {
  for_each_vector(count, [=](auto lanes) { lanes.write(out, lanes.read(a) + lanes.read(b)); });
}

inline void scale(const float* x, float factor, int64_t count, float* out) {
  for_each_vector(count, [=](auto lanes) { lanes.write(out, lanes.read(x) * factor); });
}

inline void add_scaled(const float* x, float factor, int64_t count, float* sums) {
  for_each_vector(count,
                  [=](auto lanes) { lanes.write(sums, multiply_add(lanes.read(x), splat(factor), lanes.read(sums))); });
}

inline void to_length(const float* x, float length, int64_t count, float* out) {
  scale(x, length / __builtin_sqrtf(sum_of_squares(x, count) + 1e-6F), count, out);
}

inline void subtract_mean(const float* x, int64_t count, float* out) {
  Floats sums{};
  for_each_vector(count, [&](auto lanes) { sums += lanes.read(x); });
  const float mean = sum_of_lanes(sums) / static_cast<float>(count);
  for_each_vector(count, [=](auto lanes) { lanes.write(out, lanes.read(x) - mean); });
}

inline void layer_norm(const float* x, const float* gain, const float* bias, float epsilon, int64_t count, float* out) {
  subtract_mean(x, count, out);
  subtract_mean(out, count, out);  // the rounding error of a mean that is far larger than the deviation
  rms_norm(out, gain, epsilon, count, out);
  add(out, bias, count, out);
}

// Lanes past the end read as -infinity.
template <class Lanes>
RIDGE_INLINE Floats read_logits(Lanes lanes, const float* logits) {
  return lane_numbers() < static_cast<int>(lanes.count) ? lanes.read(logits) : splat(-__builtin_inff());
}

[[gnu::flatten]] inline LogitSummary summarise(const float* logits, int64_t count, float* peaks) {
  float largest = -__builtin_inff();
  for (int64_t first = 0; first < count; first += kPeakLogits) {
    Floats peak = splat(-__builtin_inff());
    for_each_vector(smaller<int64_t>(kPeakLogits, count - first),
                    [&](auto lanes) { peak = larger(peak, read_logits(lanes, logits + first)); });
    peaks[first / kPeakLogits] = largest_lane(peak);
    largest = larger(largest, peaks[first / kPeakLogits]);
  }
  const float finite = larger(largest, -__FLT_MAX__);
  Floats totals{};
  for_each_vector(count, [&](auto lanes) { totals += exponential(read_logits(lanes, logits) - finite); });
  const float total = sum_of_lanes(totals);
  return {__builtin_isnan(total) ? total : largest, total};
}

inline void to_halves(const float* x, int64_t count, uint16_t* out) {
  for_each_vector(count, [=](auto lanes) {
    uint16_t halves[kLanes];
    store_f16(halves, lanes.read(x));
    __builtin_memcpy(out + lanes.at, halves, lanes.count * sizeof(uint16_t));
  });
}

inline void store_panel(const float* sums, int tokens, int width, const float* residual, float* out, int64_t stride) {
  for (int token = 0; token < tokens; ++token) {
    for_each_vector(width, [=](auto lanes) {
      const Floats sum = lanes.read(sums + token * kPanelRows);
      lanes.write(out + token * stride, residual == nullptr ? sum : sum + lanes.read(residual + token * stride));
    });
  }
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
