#pragma once

#include "backends/cpu/isa/vectors.h"
#include "base/half.h"

// Any little-endian processor, through the compiler's vector extensions: SSE2 on x86-64 and NEON on Arm.
// It is compiled with no extra flags, so it alone may call inline functions from elsewhere.
namespace ridge::backends::cpu::RIDGE_ISA {

inline constexpr const char* kName = "portable";
// The tokens of a register tile, which is two vectors of rows high.
inline constexpr int kInt8TileTokens = 2;
inline constexpr int kFloatTileTokens = 4;
// Whether it is quick enough to gain from a copy of the code for each group of a block.
inline constexpr bool kUnrollsGroups = false;

// a * b + c, fused or not, but always the same way.
RIDGE_INLINE Floats multiply_add(Floats a, Floats b, Floats c) { return a * b + c; }

RIDGE_INLINE Words broadcast_word(const void* source) { return Words{} + load<uint32_t>(source); }

// Each of these moves kLanes narrow values.
RIDGE_INLINE Words load_u16(const void* source) {
  using Halves = uint16_t __attribute__((vector_size(2 * kLanes)));
  return __builtin_convertvector(load<Halves>(source), Words);
}

RIDGE_INLINE Ints load_i8(const void* source) {
  using Bytes = int8_t __attribute__((vector_size(kLanes)));
  return __builtin_convertvector(load<Bytes>(source), Ints);
}

RIDGE_INLINE Floats load_f16(const void* source) {
  const Words bits = load_u16(source);
  const Words magnitude = (bits & 0x7fffU) << 13;
  const Words special = as<Words>(as<Ints>(magnitude) >= 0x0f800000) & 0x7f800000U;
  return as<Floats>(as<Words>(as<Floats>(magnitude) * 0x1p112F) | special | (bits & 0x8000U) << 16);
}

RIDGE_INLINE void store_f16(void* target, Floats x) {
  for (int lane = 0; lane < kLanes; ++lane) store(static_cast<uint16_t*>(target) + lane, f32_to_f16(x[lane]));
}

RIDGE_INLINE void store_i8(void* target, Ints x) {
  for (int lane = 0; lane < kLanes; ++lane) static_cast<int8_t*>(target)[lane] = static_cast<int8_t>(x[lane]);
}

// Each byte of `indices`, which is under 16, gives way to that byte of the table.
[[gnu::noinline]] inline Words look_up(const uint8_t (&table)[16], Words indices) {
  using Bytes = uint8_t __attribute__((vector_size(4 * kLanes)));
  auto bytes = as<Bytes>(indices);
  for (int i = 0; i < 4 * kLanes; ++i) bytes[i] = table[bytes[i]];
  return as<Words>(bytes);
}

RIDGE_INLINE Words gather(const uint32_t* table, Words indices) {
  for (int lane = 0; lane < kLanes; ++lane) indices[lane] = table[indices[lane]];
  return indices;
}

// An exact sum in each lane. Step 0, 1, 2... adds four products of a code and an activation, which is a signed byte of
// at most 127 in magnitude. Codes are unsigned bytes if kCentre is 0. If it is 128, they come less 128, as signed
// bytes.
class Dot {
 public:
  static constexpr int kCentre = 0;

  RIDGE_INLINE void add(int /*step*/, Words codes, Words activations) {
    using Shorts = int16_t __attribute__((vector_size(4 * kLanes)));
    const auto even = as<Words>(as<Shorts>(codes & 0x00ff00ffU) * (as<Shorts>(activations << 8) >> 8));
    const auto odd = as<Words>(as<Shorts>(codes >> 8 & 0x00ff00ffU) * (as<Shorts>(activations) >> 8));
    sum_ += (as<Ints>(even << 16) >> 16) + (as<Ints>(even) >> 16) + (as<Ints>(odd << 16) >> 16) + (as<Ints>(odd) >> 16);
  }

  RIDGE_INLINE Ints total() const { return sum_; }

 private:
  Ints sum_{};
};

// The quickest Dot for codes up to kLargestCode.
template <int kLargestCode>
using DotFor = Dot;

}  // namespace ridge::backends::cpu::RIDGE_ISA
