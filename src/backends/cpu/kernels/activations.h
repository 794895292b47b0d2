#pragma once

#include "backends/cpu/kernels/simd.h"

// The functions of graph::Activation, each to within a few units in the last place of its argument or of 1.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr float kSwishLimit = 7;

RIDGE_INLINE Floats magnitude(Floats x) { return as<Floats>(as<Ints>(x) & INT32_MAX); }
RIDGE_INLINE Floats times_sigmoid(Floats factor, Floats x) { return factor / (1.0F + exponential(-x)); }

RIDGE_INLINE Floats gelu_tanh(Floats x) {
  constexpr float kSlope = 1.59576912F;  // 2 * sqrt(2 / pi)
  return times_sigmoid(x, x * multiply_add(kSlope * 0.044715F * x, x, splat(kSlope)));
}

// The normal distribution's tail is that of Abramowitz and Stegun's formula 26.2.17.
RIDGE_INLINE Floats gelu(Floats x) {
  const Floats t = 1.0F / multiply_add(magnitude(x), splat(0.2316419F), splat(1));
  Floats series = multiply_add(t, splat(1.330274429F), splat(-1.821255978F));
  series = multiply_add(t, multiply_add(t, series, splat(1.781477937F)), splat(-0.356563782F));
  const Floats tail = multiply_add(t, series, splat(0.319381530F)) * t * 0.398942280F * exponential(x * x * -0.5F);
  return x * (x < 0.0F ? tail : 1.0F - tail);
}

// Near 0 the closed form would cancel.
RIDGE_INLINE Floats hyperbolic_tangent(Floats x) {
  const Floats square = x * x;
  const Floats series =
      multiply_add(square, multiply_add(square, splat(-17.0F / 315), splat(2.0F / 15)), splat(-1.0F / 3));
  return magnitude(x) < 0.2F ? multiply_add(x * square, series, x) : times_sigmoid(splat(2), x + x) - 1.0F;
}

RIDGE_INLINE Floats activated(graph::Activation activation, Floats x) {
  switch (activation) {
    case graph::Activation::kSilu:
      return times_sigmoid(x, x);
    case graph::Activation::kGeluTanh:
      return gelu_tanh(x);
    case graph::Activation::kGelu:
      return gelu(x);
    case graph::Activation::kSigmoid:
      return times_sigmoid(splat(1), x);
    case graph::Activation::kTanh:
      return hyperbolic_tangent(x);
    case graph::Activation::kClampedSwish:
      break;
  }
  x = smaller(x, splat(kSwishLimit));
  return times_sigmoid(x, x * 1.702F);
}

[[gnu::flatten]] inline void activate(graph::Activation activation, const float* x, int64_t count, float* out) {
  for_each_vector(count, [=](auto lanes) { lanes.write(out, activated(activation, lanes.read(x))); });
}

[[gnu::flatten]] inline void gate(graph::Activation activation, const float* gate, const float* up, int64_t count,
                                  float* out) {
  for_each_vector(count, [=](auto lanes) {
    Floats factor = lanes.read(up);
    if (activation == graph::Activation::kClampedSwish) {
      factor = larger(smaller(factor, splat(kSwishLimit)), splat(-kSwishLimit)) + 1.0F;
    }
    lanes.write(out, activated(activation, lanes.read(gate)) * factor);
  });
}

}  // namespace ridge::backends::cpu::RIDGE_ISA
