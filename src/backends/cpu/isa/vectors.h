#pragma once

#include <cstddef>
#include <cstdint>

// The build defines RIDGE_ISA as a namespace of this instruction set's own, and RIDGE_LANES as its 32-bit lanes.
// Code compiled for it calls no inline function from outside that namespace, not even std::min: the linker keeps one
// copy of each, and might hand this one to a processor that cannot run it. A test checks the objects' symbols.

#define RIDGE_INLINE [[gnu::always_inline]] inline
#define RIDGE_INLINE_LAMBDA __attribute__((always_inline))

// Register tiles are arrays that become registers only once their loops are unrolled.
#if defined(__SANITIZE_ADDRESS__) || defined(RIDGE_ROLLED_LOOPS)
#define RIDGE_UNROLL
#else
#define RIDGE_UNROLL _Pragma("GCC unroll 16")
#endif

namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr int kLanes = RIDGE_LANES;
using Floats = float __attribute__((vector_size(4 * kLanes), may_alias));
using Ints = int32_t __attribute__((vector_size(4 * kLanes)));
using Words = uint32_t __attribute__((vector_size(4 * kLanes)));

template <class To, class From>
RIDGE_INLINE To as(From value) {
  return __builtin_bit_cast(To, value);
}

template <class T>
RIDGE_INLINE T load(const void* source) {
  T value;
  __builtin_memcpy(&value, source, sizeof value);
  return value;
}

template <class T>
RIDGE_INLINE void store(void* target, T value) {
  __builtin_memcpy(target, &value, sizeof value);
}

// One group of a panel's codes, unpacked to meet many tokens. kernels/int8_groups.h gives the contract, and the plain
// form over a Dot. An instruction set that has a quicker way specialises it.
template <class Dot, int kGroup>
struct Tile;

}  // namespace ridge::backends::cpu::RIDGE_ISA
