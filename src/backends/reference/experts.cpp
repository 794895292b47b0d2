#include "backends/reference/experts.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace ridge::backends::reference {
namespace {

// The indices of the `count` largest; among equals, the lowest. NaN counts as smallest.
std::vector<int> best_of(std::span<const double> values, int count) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(),
                           [&](int index) { return std::isnan(values[index]) ? -INFINITY : values[index]; });
  order.resize(count);
  return order;
}

std::vector<double> scores_of(std::span<const float> logits, graph::Scoring scoring) {
  std::vector<double> scores(logits.size());
  if (scoring == graph::Scoring::kSigmoid) {
    std::ranges::transform(logits, scores.begin(), [](float x) { return activate(x, graph::Activation::kSigmoid); });
    return scores;
  }
  const double largest = std::ranges::max(logits);
  std::ranges::transform(logits, scores.begin(), [=](float x) { return std::exp(x - largest); });
  const double total = std::accumulate(scores.begin(), scores.end(), 0.0);
  for (double& score : scores) score /= total;
  return scores;
}

void keep_best_groups(std::span<double> merits, const graph::Routing& routing) {
  const size_t size = merits.size() / routing.groups;
  std::vector<double> sums(routing.groups);
  for (int group = 0; group < routing.groups; ++group) {
    const std::span<const double> members = merits.subspan(group * size, size);
    for (const int member : best_of(members, routing.group_terms)) sums[group] += members[member];
  }
  const std::vector<int> kept = best_of(sums, routing.groups_used);
  for (int group = 0; group < routing.groups; ++group) {
    if (std::ranges::count(kept, group) == 0) std::ranges::fill(merits.subspan(group * size, size), -INFINITY);
  }
}

Matrix project_expert(const Matrix& x, const graph::Projection& stack, int expert, ThreadPool& pool) {
  const format::Tensor matrix = stack.matrix->slice(expert);
  if (stack.bias == nullptr) return project(x, {&matrix}, pool);
  const format::Tensor bias{stack.bias->name, stack.bias->type, {stack.bias->columns()}, stack.bias->row(expert)};
  return project(x, {&matrix, &bias}, pool);
}

}  // namespace

std::vector<Pick> route(std::span<const float> logits, const graph::Routing& routing) {
  const std::vector<double> scores = scores_of(logits, routing.scoring);
  std::vector<double> merits = scores;
  if (routing.choice_bias != nullptr) {
    std::ranges::transform(merits, routing.choice_bias->to_floats(), merits.begin(), std::plus<>());
  }
  keep_best_groups(merits, routing);
  std::vector<Pick> picks;
  double total = 1e-20;
  for (const int expert : best_of(merits, routing.used)) {
    picks.push_back({expert, scores[expert]});
    total += scores[expert];
  }
  const std::vector<float> scales =
      routing.expert_scales != nullptr ? routing.expert_scales->to_floats() : std::vector<float>(logits.size(), 1);
  for (Pick& pick : picks)
    pick.score *= double{routing.scale} * scales[pick.expert] / (routing.renormalise ? total : 1);
  return picks;
}

Matrix mix_experts(const Matrix& x, const Matrix& logits, const graph::Experts& experts, ThreadPool& pool) {
  std::vector<std::vector<Output>> rows(logits.width);  // that picked each expert
  std::vector<std::vector<double>> scores(logits.width);
  for (int32_t row = 0; row < x.rows; ++row) {
    for (const Pick& pick : route(logits.row(row), experts.routing)) {
      rows[pick.expert].push_back({.row = row});
      scores[pick.expert].push_back(pick.score);
    }
  }
  std::vector<double> sums(x.values.size());
  for (int expert = 0; expert < logits.width; ++expert) {
    const int held = expert - experts.first_expert;
    if (rows[expert].empty() || held < 0 || held >= experts.down.matrix->shape[2]) continue;
    const Matrix picked = select_rows(x, rows[expert]);
    const Matrix inner = gate(project_expert(picked, experts.gate, held, pool),
                              project_expert(picked, experts.up, held, pool), experts.activation);
    const Matrix y = project_expert(inner, experts.down, held, pool);
    for (int64_t i = 0; i < std::ssize(y.values); ++i) {
      sums[rows[expert][i / y.width].row * y.width + i % y.width] += scores[expert][i / y.width] * y.values[i];
    }
  }
  Matrix result(x.rows, x.width);
  std::ranges::transform(sums, result.values.begin(), [](double sum) { return static_cast<float>(sum); });
  return result;
}

}  // namespace ridge::backends::reference
