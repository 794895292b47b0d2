#pragma once

#include <vector>

#include "backends/cpu/kernels.h"

namespace ridge::backends::cpu {

// A graph::Norm with its gains decoded.
struct DecodedNorm {
  explicit DecodedNorm(const graph::Norm& norm) : gain(norm.gain->to_floats()), epsilon(norm.epsilon) {}

  // Normalises each run of a row. `out` may be `x`.
  void apply(const Kernels& kernels, const float* x, int64_t width, float* out) const {
    const auto run = std::ssize(gain);
    for (int64_t at = 0; at < width; at += run) kernels.rms_norm(x + at, gain.data(), epsilon, run, out + at);
  }

  std::vector<float> gain;
  float epsilon;
};

}  // namespace ridge::backends::cpu
