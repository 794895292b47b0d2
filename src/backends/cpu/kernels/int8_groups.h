#pragma once

#include "backends/cpu/kernels/unpack.h"

// One group of a panel's weights times int8 activations. It adds
//   activation scale * (scale * (codes . activation codes) + offset * (sum of activation codes))
// to each row's sum. The dot product is exact, so every way to compute it gives the same bits.
namespace ridge::backends::cpu::RIDGE_ISA {

using PanelSums = Floats[kPanelVectors];
using PanelDots = Ints[kPanelVectors];

inline constexpr int kTokenBytes = kChunkGroups * sizeof(Int8Group);  // of a chunk's activations

// `codes_of(vector, step)` gives the weights, and tokens lie kStride bytes apart in `x`.
template <class Dot, int kGroup, int kStride, int kTokens, class Codes>
RIDGE_INLINE void dot_by_steps(const Codes& codes_of, const int8_t* x, PanelDots (&dots)[kTokens]) {
  Dot sums[kTokens][kPanelVectors];
  RIDGE_UNROLL
  for (int step = 0; step < kGroup / 4; ++step) {
    const Words codes[] = {codes_of(0, step), codes_of(1, step)};
    RIDGE_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Words four = broadcast_word(x + token * kStride + step * 4);
      sums[token][0].add(step, codes[0], four);
      sums[token][1].add(step, codes[1], four);
    }
  }
  RIDGE_UNROLL
  for (int token = 0; token < kTokens; ++token) {
    dots[token][0] = sums[token][0].total();
    dots[token][1] = sums[token][1].total();
  }
}

template <class Dot, int kGroup>
struct Tile {
  // Takes the codes of one vector of rows, as the Dot would.
  RIDGE_INLINE void set(int vector, const Words (&codes)[kGroup / 4]) {
    RIDGE_UNROLL
    for (int step = 0; step < kGroup / 4; ++step) steps[step][vector] = codes[step];
  }

  // Gives what the Dot would for each token.
  template <int kStride, int kTokens>
  RIDGE_INLINE void multiply(const int8_t* x, PanelDots (&dots)[kTokens]) const {
    dot_by_steps<Dot, kGroup, kStride>([&](int vector, int step) RIDGE_INLINE_LAMBDA { return steps[step][vector]; }, x,
                                       dots);
  }

  Words steps[kGroup / 4][kPanelVectors];
};

template <class Dot, int kGroup>
struct UnpackedGroup {
  Tile<Dot, kGroup> tile;
  Affine affines[kPanelVectors];
};

// The activations that meet a group of weights. `chunk` is the first token's, and `group` counts within it.
template <int kGroup>
class GroupInput {
 public:
  RIDGE_INLINE GroupInput(const Int8Group* chunk, int group)
      : first_(chunk + (kHalved ? group >> 1 : group)), half_(kHalved ? group & 1 : 0) {}

  RIDGE_INLINE const int8_t* codes() const { return first_->codes + half_ * kGroup; }

  // Only the types of eight-bit codes meet a Dot that centres them, and their offset is that centre.
  template <int kCentre, int kTokens>
  RIDGE_INLINE void add(const PanelDots (&dots)[kTokens], const Affine (&weights)[kPanelVectors],
                        PanelSums* sums) const {
    const Affine affines[] = {weights[0], weights[1]};
    RIDGE_UNROLL
    for (int token = 0; token < kTokens; ++token) {
      const Int8Group& own = first_[token * kChunkGroups];
      const Floats scale = splat(own.scale);
      const Floats sum = splat(kHalved ? own.half_sums[half_] : own.sum);
      RIDGE_UNROLL
      for (int vector = 0; vector < kPanelVectors; ++vector) {
        const Affine& affine = affines[vector];
        const Floats dot = to_floats(dots[token][vector]);
        const Floats term = kCentre == 0 ? multiply_add(dot, affine.scale, affine.offset * sum) : dot * affine.scale;
        sums[token][vector] = multiply_add(term, scale, sums[token][vector]);
      }
    }
  }

 private:
  static constexpr bool kHalved = kGroup < Int8Group::kValues;

  const Int8Group* first_;
  int half_;
};

}  // namespace ridge::backends::cpu::RIDGE_ISA
