#include "backends/cpu/rotations.h"

#include <cmath>

namespace ridge::backends::cpu {

void Rotations::compute(const Step& step, Workers& workers) {
  constexpr int64_t kCostOfAngle = 32;  // in plain values
  positions_.clear();
  for (const Span& span : step.spans) {
    for (int row = 0; row < span.rows; ++row) positions_.push_back(span.position + row);
  }
  const auto pairs = std::ssize(rope_->frequencies);
  cosines_.resize(positions_.size() * pairs);
  sines_.resize(cosines_.size());
  workers.for_each_row(std::ssize(positions_), pairs * kCostOfAngle, [&](int64_t row, int /*thread*/) {
    for (int64_t pair = 0; pair < pairs; ++pair) {
      const float angle = static_cast<float>(positions_[row]) * rope_->frequencies[pair];
      cosines_[row * pairs + pair] = std::cos(angle) * rope_->magnitude;
      sines_[row * pairs + pair] = std::sin(angle) * rope_->magnitude;
    }
  });
}

void Rotations::rotate(int row, float* head) const {
  const auto pairs = std::ssize(rope_->frequencies);
  const bool adjacent = rope_->pairs == graph::RopePairs::kAdjacent;
  const int64_t stride = adjacent ? 2 : 1;
  head += rope_->first_column;
  float* partner = head + (adjacent ? 1 : pairs);
  const float* cosines = cosines_.data() + row * pairs;
  const float* sines = sines_.data() + row * pairs;
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const float a = head[pair * stride];
    const float b = partner[pair * stride];
    const float cosine = cosines[pair];
    const float sine = sines[pair];
    head[pair * stride] = a * cosine - b * sine;
    partner[pair * stride] = a * sine + b * cosine;
  }
}

}  // namespace ridge::backends::cpu
