#include "engine/speculation/step_costs.h"

#include <algorithm>
#include <cstdlib>

namespace ridge::engine {
namespace {

constexpr int64_t kSamples = 7;
constexpr int64_t kLeastSamples = 3;
constexpr int kMostStepsWithoutPlain = 48;

}  // namespace

void RecentMedian::add(double sample) {
  samples_.resize(std::min(count_ + 1, kSamples));
  samples_[count_++ % kSamples] = sample;
  if (count_ < kLeastSamples) return;
  std::vector<double> sorted = samples_;
  std::ranges::sort(sorted);
  median_ = sorted[(sorted.size() - 1) / 2];
}

double StepCosts::expected_excess(int sequences, int rows) const {
  return options_.expected[rows - 1] / options_.expected[sequences - 1] - 1;
}

double StepCosts::ratio(int sequences, int rows) const {
  const auto shape = shapes_.find({sequences, rows});
  const double expected = 1 + scale_.value().value_or(1) * expected_excess(sequences, rows);
  return shape == shapes_.end() ? expected : shape->second.ratio.value().value_or(expected);
}

bool StepCosts::is_like_plain(int sequences, int64_t depth) const {
  constexpr int64_t kNearTokens = 512;
  return sequences == plain_sequences_ && std::abs(depth - plain_depth_) <= kNearTokens * sequences + plain_depth_ / 8;
}

std::optional<double> StepCosts::plain_seconds(int sequences, int64_t depth) const {
  if (!is_like_plain(sequences, depth) || steps_since_plain_ > kMostStepsWithoutPlain) return std::nullopt;
  return plain_.value();
}

void StepCosts::record(int sequences, int rows, int64_t depth, double seconds) {
  if (rows == sequences) {
    if (!is_like_plain(sequences, depth)) plain_ = {};
    plain_.add(seconds);
    plain_sequences_ = sequences;
    plain_depth_ = depth;
    steps_since_plain_ = 0;
    if (++plain_steps_in_a_row_ != kStepsToForgetCosts) return;
    scale_ = {};
    for (auto& [key, shape] : shapes_) shape.ratio = {};
    return;
  }
  const std::optional<double> plain = plain_seconds(sequences, depth);
  ++steps_since_plain_;
  plain_steps_in_a_row_ = 0;
  Shape& shape = shapes_[{sequences, rows}];
  shape.seen = std::min(shape.seen, options_.warm_ups) + 1;
  if (!plain || *plain <= 0 || shape.seen <= options_.warm_ups) return;
  const double ratio = std::max(seconds / *plain, 1.0);
  shape.ratio.add(ratio);
  scale_.add((ratio - 1) / expected_excess(sequences, rows));
}

}  // namespace ridge::engine
