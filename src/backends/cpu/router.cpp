#include "backends/cpu/router.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>

namespace ridge::backends::cpu {
namespace {

// A merit is never NaN, and only one that has been taken is less than kUnwanted.
constexpr double kUnwanted = -1e300;
constexpr double kTaken = -std::numeric_limits<double>::infinity();

// Among equals, the lowest.
size_t take_best(std::span<double> merits) {
  size_t best = 0;
  double largest = kTaken;
  for (size_t index = 0; index < merits.size(); ++index) {
    if (merits[index] <= largest) [[likely]] {
      continue;
    }
    largest = merits[index];
    best = index;
  }
  merits[best] = kTaken;
  return best;
}

}  // namespace

Router::Router(const graph::Routing& routing, int64_t experts) : routing_(routing), experts_(experts) {
  if (routing.choice_bias != nullptr) choice_bias_ = routing.choice_bias->to_floats();
  if (routing.expert_scales != nullptr) expert_scales_ = routing.expert_scales->to_floats();
}

void Router::route(const float* logits, std::byte* scratch, Pick* picks) const {
  const std::span scores(reinterpret_cast<double*>(scratch), experts_);
  const std::span merits(scores.data() + experts_, experts_);
  score(logits, scores);
  for (size_t expert = 0; expert < experts_; ++expert) {
    const double merit = scores[expert] + (choice_bias_.empty() ? 0 : choice_bias_[expert]);
    merits[expert] = merit > kUnwanted ? merit : kUnwanted;
  }
  if (routing_.groups_used < routing_.groups) keep_best_groups(merits, merits.data() + experts_);
  double total = 1e-20;
  for (Pick& pick : std::span(picks, used())) {
    pick.expert = static_cast<int>(take_best(merits));
    total += scores[pick.expert];
  }
  const double factor = routing_.scale / (routing_.renormalise ? total : 1);
  for (Pick& pick : std::span(picks, used())) {
    const double own = expert_scales_.empty() ? 1 : expert_scales_[pick.expert];
    pick.score = static_cast<float>(scores[pick.expert] * factor * own);
  }
}

void Router::score(const float* logits, std::span<double> scores) const {
  if (routing_.scoring == graph::Scoring::kSigmoid) {
    std::transform(logits, logits + experts_, scores.begin(), [](double x) { return 1 / (1 + std::exp(-x)); });
    return;
  }
  const double largest = *std::max_element(logits, logits + experts_);
  std::transform(logits, logits + experts_, scores.begin(), [=](double x) { return std::exp(x - largest); });
  const double share = 1 / std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& value : scores) value *= share;
}

void Router::keep_best_groups(std::span<double> merits, double* scratch) const {
  const size_t size = experts_ / routing_.groups;
  const std::span sums(scratch, routing_.groups);
  const std::span terms(scratch + sums.size(), routing_.group_terms);
  for (size_t group = 0; group < sums.size(); ++group) {
    std::ranges::partial_sort_copy(merits.subspan(group * size, size), terms, std::greater<>());
    sums[group] = std::accumulate(terms.begin(), terms.end(), 0.0);
  }
  for (int kept = 0; kept < routing_.groups_used; ++kept) take_best(sums);
  for (size_t group = 0; group < sums.size(); ++group) {
    if (sums[group] != kTaken) std::ranges::fill(merits.subspan(group * size, size), kUnwanted);
  }
}

}  // namespace ridge::backends::cpu
