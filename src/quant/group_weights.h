#pragma once

#include <cmath>
#include <cstring>

namespace ridge::quant {

// Explicit lanes fix the order of every sum, so all machines write the same bytes.
using Lanes = float __attribute__((vector_size(16)));
inline constexpr int kLanes = 4;

inline float total(Lanes lanes) { return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]); }

// How much each squared error of a group counts. Large values count more, since a model suffers more from losing them
// than the plain error shows. `importance` may be null.
template <int kVectors>
void weigh_group(const Lanes (&x)[kVectors], const float* importance, Lanes (&w)[kVectors]) {
  Lanes squares = {};
  for (const Lanes each : x) squares += each * each;
  const float rms = std::sqrt(total(squares) / (kLanes * kVectors));
  for (int i = 0; i < kVectors; ++i) w[i] = rms + (x[i] < 0 ? -x[i] : x[i]);
  if (importance == nullptr) return;

  constexpr float kFloor = 1e-4F;  // so that a column which the sample never used is not thrown away
  Lanes factors[kVectors];
  std::memcpy(factors, importance, sizeof factors);
  Lanes sums = {};
  for (const Lanes factor : factors) sums += factor;
  const float mean = total(sums) / (kLanes * kVectors);
  if (!std::isnormal(mean)) return;
  for (int i = 0; i < kVectors; ++i) w[i] *= factors[i] / mean + kFloor;
}

}  // namespace ridge::quant
