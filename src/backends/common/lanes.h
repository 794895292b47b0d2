#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstring>
#include <limits>
#include <span>

// Vectors of 8 lanes pass only between functions that are compiled alike, or inlined.
#pragma GCC diagnostic ignored "-Wpsabi"

// Vector loops over logits, written once for any number of lanes.
namespace ridge::backends::lanes {

inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr size_t kRun = 64;

using Floats4 = float __attribute__((vector_size(16)));  // what every x86-64 and Arm processor has
using Floats8 = float __attribute__((vector_size(32)));

template <class Floats>
using Ints = decltype(Floats{} < 0);
template <class Floats>
inline constexpr size_t kLanes = sizeof(Floats) / sizeof(float);

inline void add_product(Floats4& sum, const Floats4& a, const Floats4& b) { sum += a * b; }

#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] inline void add_product(Floats8& sum, const Floats8& a, const Floats8& b) {
  sum = __builtin_ia32_vfmaddps256(a, b, sum);
}

template <class Pass>
[[gnu::target("avx2,fma"), gnu::flatten]] void run_with_avx2(const Pass& pass) {
  pass.template operator()<Floats8>();
}
#endif

// Calls pass<Floats>() with the widest vectors that it may.
template <class Pass>
[[gnu::flatten]] void run([[maybe_unused]] bool avx2, const Pass& pass) {
#if defined(__x86_64__)
  if (avx2) return run_with_avx2(pass);
#endif
  pass.template operator()<Floats4>();
}

// Calls visit(index, values) with each kRun values. The last run is filled up with -infinity.
template <class Visit>
void for_each_run(std::span<const float> values, const Visit& visit) {
  std::array<float, kRun> last;
  for (size_t index = 0; index < values.size(); index += kRun) {
    const float* run = &values[index];
    if (values.size() - index < kRun) {
      last.fill(-kInfinity);
      std::ranges::copy(values.subspan(index), last.begin());
      run = last.data();
    }
    visit(index, run);
  }
}

// Calls visit(index, lanes) with each vector of a run.
template <class Floats, class Visit>
void for_each_vector(const float* run, const Visit& visit) {
#pragma GCC unroll 2
  for (size_t index = 0; index < kRun; index += kLanes<Floats>) {
    Floats lanes;
    std::memcpy(&lanes, run + index, sizeof lanes);
    visit(index, lanes);
  }
}

template <class Floats, class Combine>
float fold(const Floats& lanes, const Combine& combine) {
  if constexpr (kLanes<Floats> == 8) {
    const Floats4 low{lanes[0], lanes[1], lanes[2], lanes[3]}, high{lanes[4], lanes[5], lanes[6], lanes[7]};
    return fold(combine(low, high), combine);
  } else {
    return combine(combine(lanes[0], lanes[1]), combine(lanes[2], lanes[3]));
  }
}

inline constexpr auto kSum = [](const auto& a, const auto& b) { return a + b; };
inline constexpr auto kLarger = [](const auto& a, const auto& b) { return a > b ? a : b; };

// Bit i is lane i of a comparison.
inline unsigned bits_of(const Ints<Floats4>& mask) {
  const Ints<Floats4> bits = mask & Ints<Floats4>{1, 2, 4, 8};
  return (bits[0] | bits[1]) | (bits[2] | bits[3]);
}
#if defined(__x86_64__)
[[gnu::target("avx2,fma")]] inline unsigned bits_of(const Ints<Floats8>& mask) {
  return __builtin_ia32_movmskps256(__builtin_bit_cast(Floats8, mask));
}
#endif

// exp(x) in the `wanted` lanes, where x <= 0, to a few units in the last place, and 0 in the others. Results below
// 1e-30 become 0, which keeps subnormals out of the sums.
template <class Floats>
Floats exp(const Floats& any_x, const Ints<Floats>& wanted) {
  constexpr float kLeast = -69;
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  const Ints<Floats> in_range = wanted & (any_x >= kLeast);
  const Floats x = in_range ? any_x : Floats{};
  const auto all = [](float value) { return value - Floats{}; };
  const auto multiply_add = [](const Floats& a, const Floats& b, const Floats& c) {
    Floats sum = c;
    add_product(sum, a, b);
    return sum;
  };
  const Floats rounded = multiply_add(x, all(0x1.715476p0F), all(kRounder));
  const Floats exponent = rounded - kRounder;
  const Floats r = multiply_add(exponent, all(-kLn2Low), multiply_add(exponent, all(-kLn2High), x)), r2 = r * r;
  const Floats high = multiply_add(r2, all(1.0F / 720), multiply_add(r, all(1.0F / 120), all(1.0F / 24)));
  const Floats series = multiply_add(r2, multiply_add(r2, high, multiply_add(r, all(1.0F / 6), all(0.5F))), 1 + r);
  const auto bits = __builtin_bit_cast(Ints<Floats>, series) + (__builtin_bit_cast(Ints<Floats>, rounded) << 23);
  return __builtin_bit_cast(Floats, bits & in_range);
}

}  // namespace ridge::backends::lanes
