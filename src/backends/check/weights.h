#pragma once

#include <deque>
#include <span>
#include <vector>

#include "backends/check/random.h"
#include "graph/graph.h"

namespace ridge::backends::check {

// The types of four bits and more with even levels, and floats, which come first in quant::all_types().
inline constexpr size_t kCommonTypes = 11;

// Makes and owns a case's tensors. Their bytes lie at odd addresses, since a backend may assume no alignment.
class Weights {
 public:
  explicit Weights(Random& random) : random_(random) {}

  // Random valid blocks, whose values have a deviation near `deviation`.
  graph::Weight random(quant::Type type, int64_t columns, int64_t rows, float deviation);

  // Each row holds one extreme of the type's integers throughout, so that products add up without cancelling.
  graph::Weight full_range(quant::Type type, int64_t columns, int64_t rows);

  // An F32 matrix, or a vector if it has one row.
  graph::Weight floats(std::span<const float> values, int64_t columns);

  // An F32 matrix for Embed, of the values rounded to sixty-fourths: f16 holds those exactly, up to 32.
  graph::Weight table(std::vector<float> values, int64_t columns);

  // Gains between 0.5 and 1.5.
  graph::Norm norm(int64_t columns);

 private:
  std::byte* allocate(quant::Type type, int64_t columns, int64_t rows);

  Random& random_;
  std::deque<std::vector<std::byte>> storage_;
  std::deque<format::Tensor> tensors_;
};

}  // namespace ridge::backends::check
