#pragma once

#include "backends/cpu/kernels/activations.h"

// A lane is a column of the state, so nothing is summed across lanes. A strip of the state stays in the first-level
// cache for a whole span, and each row passes over it once: the pass that updates it also reads it with this row's
// query and the next row's key. A prompt is bound by the multipliers, and a single token by memory.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr int kStateVectors = kStateColumns / kLanes;
using StateRow = Floats[kStateVectors];

[[gnu::flatten]] inline void convolve(const float* const* inputs, const float* weights, int64_t stride, int taps,
                                      int count, float* out) {
  for_each_vector(count, [=](auto lanes) {
    Floats sum{};
    for (int tap = 0; tap < taps; ++tap) {
      sum = multiply_add(lanes.read(inputs[tap]), lanes.read(weights + tap * stride), sum);
    }
    lanes.write(out, times_sigmoid(sum, sum));
  });
}

// S^T k, for the first row.
RIDGE_INLINE void recall(const DeltaStrip& strip, StateRow& recalled) {
  for (int i = 0; i < strip.key_dim; ++i) {
    const float* state = strip.state + i * kStateColumns;
    prefetch<sizeof(StateRow)>(state + kPrefetchBytes / sizeof(float));
    RIDGE_UNROLL
    for (int vector = 0; vector < kStateVectors; ++vector) {
      recalled[vector] = multiply_add(load<Floats>(state + vector * kLanes), splat(strip.keys[i]), recalled[vector]);
    }
  }
}

// Leaves the next row's S^T k in `recalled`.
RIDGE_INLINE void update(const DeltaStrip& strip, int row, StateRow& recalled) {
  const float* query = strip.queries + row * strip.key_dim;
  const float* key = strip.keys + row * strip.key_dim;
  const float* next_key = row + 1 < strip.rows ? key + strip.key_dim : key;
  float* values = strip.values + row * strip.value_stride;
  const Floats decay = splat(strip.decays[row]);
  StateRow change;
  StateRow result = {};
  RIDGE_UNROLL
  for (int vector = 0; vector < kStateVectors; ++vector) {
    change[vector] = multiply_add(-decay, recalled[vector], load<Floats>(values + vector * kLanes)) * strip.betas[row];
    recalled[vector] = Floats{};
  }
  float* state = strip.state;
  for (int i = 0, count = strip.key_dim; i < count; ++i, state += kStateColumns) {
    const Floats factors[] = {splat(key[i]), splat(query[i]), splat(next_key[i])};
    RIDGE_UNROLL
    for (int vector = 0; vector < kStateVectors; ++vector) {
      const Floats updated = multiply_add(change[vector], factors[0], load<Floats>(state + vector * kLanes) * decay);
      store(state + vector * kLanes, updated);
      result[vector] = multiply_add(updated, factors[1], result[vector]);
      recalled[vector] = multiply_add(updated, factors[2], recalled[vector]);
    }
  }
  RIDGE_UNROLL
  for (int vector = 0; vector < kStateVectors; ++vector) store(values + vector * kLanes, result[vector]);
}

inline void delta_rule(const DeltaStrip& strip) {
  StateRow recalled = {};
  recall(strip, recalled);
  for (int row = 0; row < strip.rows; ++row) update(strip, row, recalled);
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
