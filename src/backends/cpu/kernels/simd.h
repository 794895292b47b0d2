#pragma once

#include <type_traits>
#include <utility>

#include RIDGE_ISA_HEADER
#include "backends/cpu/kernels.h"

// What is built the same way on every instruction set.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr int kPanelVectors = 2;
inline constexpr int kPanelRows = kPanelVectors * kLanes;
inline constexpr int kCacheLine = 64;
// How far ahead of their use weights are requested from memory. It must exceed a panel's largest block, whose fields
// are not read in order.
inline constexpr int kPrefetchBytes = 384 * kPanelRows;
inline constexpr int kStreamLeadBytes = 80 * kPanelRows;  // the same for each of several streams
inline constexpr int kWeightLocality = 3;  // of those requests: 3 is for the first-level cache, and 2 for the second

// For scalars and vectors. If either is NaN, the result is `a`.
template <class T>
RIDGE_INLINE T larger(T a, T b) {
  return b > a ? b : a;
}

template <class T>
RIDGE_INLINE T smaller(T a, T b) {
  return b < a ? b : a;
}

RIDGE_INLINE Floats splat(float value) { return value - Floats{}; }
RIDGE_INLINE Floats to_floats(Ints x) { return __builtin_convertvector(x, Floats); }
RIDGE_INLINE Floats to_floats(Words x) { return to_floats(as<Ints>(x)); }

template <int... kLane>
RIDGE_INLINE Ints lane_numbers(std::integer_sequence<int, kLane...> /*lanes*/) {
  return Ints{kLane...};
}

RIDGE_INLINE Ints lane_numbers() { return lane_numbers(std::make_integer_sequence<int, kLanes>{}); }

template <int kDistance, class Vector, int... kLane>
RIDGE_INLINE Vector swap_lanes(Vector x, std::integer_sequence<int, kLane...> /*lanes*/) {
  return __builtin_shufflevector(x, x, (kLane ^ kDistance)...);
}

template <int kDistance = kLanes / 2, class Vector>
RIDGE_INLINE auto sum_of_lanes(Vector x) {
  x += swap_lanes<kDistance>(x, std::make_integer_sequence<int, kLanes>{});
  if constexpr (kDistance > 1) return sum_of_lanes<kDistance / 2>(x);
  return +x[0];
}

template <int kDistance = kLanes / 2, class Vector>
RIDGE_INLINE auto largest_lane(Vector x) {
  x = larger(x, swap_lanes<kDistance>(x, std::make_integer_sequence<int, kLanes>{}));
  if constexpr (kDistance > 1) return largest_lane<kDistance / 2>(x);
  return +x[0];
}

template <int kDistance, int... kLane>
RIDGE_INLINE void swap_corners(Floats& upper, Floats& lower, std::integer_sequence<int, kLane...> /*lanes*/) {
  const Floats a = upper;
  upper = __builtin_shufflevector(a, lower, ((kLane & kDistance) == 0 ? kLane : kLanes + kLane - kDistance)...);
  lower = __builtin_shufflevector(a, lower, ((kLane & kDistance) == 0 ? kLane + kDistance : kLanes + kLane)...);
}

template <int kDistance = kLanes / 2>
RIDGE_INLINE void transpose(Floats (&rows)[kLanes]) {
  RIDGE_UNROLL
  for (int row = 0; row < kLanes; ++row) {
    if ((row & kDistance) != 0) continue;
    swap_corners<kDistance>(rows[row], rows[row | kDistance], std::make_integer_sequence<int, kLanes>{});
  }
  if constexpr (kDistance > 1) transpose<kDistance / 2>(rows);
}

// Adding it to a small float leaves the nearest integer in the low bits.
inline constexpr float kRounder = 0x1.8p23F;

// To a few units in the last place. exp(0) is exactly 1, NaN stays NaN, and large arguments give 6e37. Results under
// 1e-26 become 0, which keeps slow subnormal numbers out of what they multiply.
RIDGE_INLINE Floats exponential(Floats x) {
  const Ints vanishes = x < -60.0F;
  x = smaller(x, splat(87));
  const Floats rounded = multiply_add(x, splat(1.44269504F), splat(kRounder));
  const Floats power = rounded - kRounder;
  const Floats r = multiply_add(power, splat(2.12194440e-4F), multiply_add(power, splat(-0.693359375F), x));
  Floats series = multiply_add(r, splat(1.0F / 720), splat(1.0F / 120));
  series = multiply_add(r, multiply_add(r, series, splat(1.0F / 24)), splat(1.0F / 6));
  series = multiply_add(r, multiply_add(r, multiply_add(r, series, splat(0.5F)), splat(1)), splat(1));
  return as<Floats>(as<Ints>(series * as<Floats>((as<Words>(rounded) + 127) << 23)) & ~vanishes);
}

// The lanes of a vector that lie within an array. The others read as 0.
struct SomeLanes {
  int64_t at;
  int64_t count;

  RIDGE_INLINE Floats read(const float* array) const {
    Floats x{};
    __builtin_memcpy(&x, array + at, count * sizeof(float));
    return x;
  }
  RIDGE_INLINE void write(float* array, Floats x) const { __builtin_memcpy(array + at, &x, count * sizeof(float)); }
};

struct AllLanes {
  int64_t at;
  static constexpr int64_t count = kLanes;

  RIDGE_INLINE Floats read(const float* array) const { return load<Floats>(array + at); }
  RIDGE_INLINE void write(float* array, Floats x) const { store(array + at, x); }
};

template <class Visit>
RIDGE_INLINE void for_each_vector(int64_t count, const Visit& visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(AllLanes{at});
  if (at < count) visit(SomeLanes{at, count - at});
}

// Covers [0, count) with calls of visit.operator()<size>(first): tiles of kSize, then one smaller tile.
template <int kSize, class Visit>
RIDGE_INLINE void for_each_tile(int count, const Visit& visit, int first = 0) {
  for (; first + kSize <= count; first += kSize) visit.template operator()<kSize>(first);
  if constexpr (kSize > 1) {
    if (first < count) for_each_tile<kSize - 1>(count, visit, first);
  }
}

// The compiler must assume that the object is read and changed here.
RIDGE_INLINE void escape(const void* object) { asm volatile("" : : "r"(object) : "memory"); }

// Keeps GCC from moving work across this point of an unrolled loop. It would issue all the prefetches in one burst,
// which stalls, and put off the sums until their terms have been spilled.
RIDGE_INLINE void finish_here([[maybe_unused]] Floats& a, [[maybe_unused]] Floats& b) {
#ifdef __AVX2__
  asm volatile("" : "+v"(a), "+v"(b));
#elif defined(__ARM_FEATURE_DOTPROD)
  asm volatile("" : "+w"(a), "+w"(b));
#endif
}

// Hides a constant factor from GCC, which would turn one multiplication into a longer run of shifts and additions.
RIDGE_INLINE Words opaque(Words x) {
#ifdef __AVX2__
  asm("" : "+v"(x));
#endif
  return x;
}

template <int kBytes, int kLocality = 3>
RIDGE_INLINE void prefetch(const void* first) {
  RIDGE_UNROLL
  for (int at = 0; at < kBytes; at += kCacheLine)
    __builtin_prefetch(static_cast<const char*>(first) + at, 0, kLocality);
}

// Requests a product's weights from memory a little at a time, from each of its panels in turn. Most processors keep
// more lines in flight for several streams than for one.
class Streams {
 public:
  RIDGE_INLINE Streams(const PanelProduct& product, int64_t lead)
      : first_(product.panel + lead), stride_(product.panel_stride), span_(product.panels * stride_) {}

  template <int kBytes, int kLocality = kWeightLocality>
  RIDGE_INLINE void request() {
    prefetch<kBytes, kLocality>(first_ + offset_);
    offset_ += stride_;
    if (offset_ != span_) return;
    offset_ = 0;
    first_ += kBytes;
  }

 private:
  const std::byte* first_;
  int64_t stride_;
  int64_t span_;
  int64_t offset_ = 0;
};

}  // namespace ridge::backends::cpu::RIDGE_ISA
