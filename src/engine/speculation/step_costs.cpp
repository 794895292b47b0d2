#include "engine/speculation/step_costs.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>

namespace ridge::engine {
namespace {

constexpr int64_t kSamples = 7;
constexpr int64_t kLeastSamples = 3;
constexpr int kMostStepsWithoutPlain = 48;
// In plain steps. It keeps a busy server to a few shapes, where each would have to be warmed up.
constexpr double kColdShape = 0.1;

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

// Between two measured shapes it follows the cost model. Past the last it is no more hopeful than that, since the first
// few rows may have been free only because the arithmetic was idle.
double StepCosts::warm_ratio(int sequences, int rows) const {
  double known = 1, known_excess = 0;
  const double excess = expected_excess(sequences, rows);
  for (auto shape = shapes_.lower_bound({sequences, 0}); shape != shapes_.end() && shape->first.first == sequences;
       ++shape) {
    const std::optional<double> measured = shape->second.ratio.value();
    if (!measured) continue;
    const double its_excess = expected_excess(sequences, shape->first.second);
    if (its_excess >= excess) return std::lerp(known, *measured, (excess - known_excess) / (its_excess - known_excess));
    known = *measured;
    known_excess = its_excess;
  }
  return known + (excess - known_excess) * (known_excess > 0 ? std::max((known - 1) / known_excess, 1.0) : 1);
}

double StepCosts::ratio(int sequences, int rows) const {
  if (rows == sequences) return 1;
  const auto shape = shapes_.find({sequences, rows});
  const bool is_cold = (shape == shapes_.end() ? 0 : shape->second.seen) < options_.warm_ups;
  return warm_ratio(sequences, rows) + (is_cold ? kColdShape : 0);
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
    for (auto& [key, shape] : shapes_) shape.ratio = {};
    return;
  }
  const std::optional<double> plain = plain_seconds(sequences, depth);
  ++steps_since_plain_;
  plain_steps_in_a_row_ = 0;
  Shape& shape = shapes_[{sequences, rows}];
  shape.seen = std::min(shape.seen, options_.warm_ups) + 1;
  if (!options_.timed || !plain || *plain <= 0 || shape.seen <= options_.warm_ups) return;
  shape.ratio.add(std::max(seconds / *plain, 1.0));
}

}  // namespace ridge::engine
