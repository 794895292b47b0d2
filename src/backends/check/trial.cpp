#include "backends/check/trial.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace ridge::backends::check {
namespace {

constexpr double kInfiniteRatio = std::numeric_limits<double>::infinity();

double error_ratio(float actual, float expected, float tolerance) {
  if (!std::isfinite(actual) || !std::isfinite(expected) || !std::isfinite(tolerance)) return kInfiniteRatio;
  return actual == expected ? 0 : std::abs(double{actual} - expected) / tolerance;
}

}  // namespace

void Trial::fail(double ratio, std::string message) {
  if (result_.passed() || ratio > result_.worst) result_.failure = std::move(message);
  result_.worst = std::max(result_.worst, ratio);
}

bool Trial::expect_count(std::string_view what, size_t actual, size_t expected) {
  if (actual == expected && expected > 0) return true;
  fail(kInfiniteRatio, fmt::format("{}: {} values where the reference has {}", what, actual, expected));
  return false;
}

void Trial::expect_near(std::string_view what, int64_t width, std::span<const float> actual,
                        std::span<const float> expected, std::span<const float> tolerance) {
  if (!expect_count(what, actual.size(), expected.size())) return;
  double worst = 0;
  int64_t at = 0;
  int64_t wrong = 0;
  for (int64_t i = 0; i < std::ssize(actual); ++i) {
    const double ratio = error_ratio(actual[i], expected[i], tolerance[i]);
    wrong += ratio > 1 ? 1 : 0;
    if (ratio > worst) {
      worst = ratio;
      at = i;
    }
  }
  if (wrong > 0) {
    fail(worst, fmt::format("{}: {} of {} values are off; [{}][{}] is {:g}, not {:g} within {:.3g}", what, wrong,
                            actual.size(), at / width, at % width, actual[at], expected[at], tolerance[at]));
  }
  result_.worst = std::max(result_.worst, worst);
}

void Trial::expect_near_rms(std::string_view what, int64_t run, std::span<const float> actual,
                            std::span<const float> expected, float share) {
  std::vector<float> tolerance(expected.size());
  for (int64_t first = 0; first + run <= std::ssize(expected); first += run) {
    double squares = 0;
    for (const double value : expected.subspan(first, run)) squares += value * value;
    std::fill_n(tolerance.begin() + first, run, static_cast<float>(share * std::sqrt(squares / run)));
  }
  expect_near(what, run, actual, expected, tolerance);
}

void Trial::expect_tokens(std::string_view what, std::span<const int32_t> actual, std::span<const int32_t> expected) {
  if (!expect_count(what, actual.size(), expected.size())) return;
  const auto [got, wanted] = std::ranges::mismatch(actual, expected);
  if (got == actual.end()) return;
  fail(kInfiniteRatio, fmt::format("{}: output {} is token {}, not {}", what, got - actual.begin(), *got, *wanted));
}

graph::ValueId append(graph::Graph& graph, graph::Operation operation, std::vector<graph::ValueId> inputs,
                      const std::vector<int>& widths) {
  graph::Rows rows = inputs.empty() ? graph::Rows::kTokens : graph.values[inputs.front()].rows;
  if (std::holds_alternative<graph::SelectRows>(operation)) rows = graph::Rows::kOutputs;
  const auto first = static_cast<graph::ValueId>(graph.values.size());
  graph::Node node{fmt::format("node.{}", graph.nodes.size()), std::move(operation), std::move(inputs), {}};
  for (const int width : widths) {
    node.outputs.push_back(static_cast<graph::ValueId>(graph.values.size()));
    graph.values.push_back({width, rows});
  }
  graph.nodes.push_back(std::move(node));
  return first;
}

graph::ValueId append_table(graph::Graph& graph, Weights& weights, std::span<const float> values, int width) {
  return append(graph, graph::Embed{weights.table({values.begin(), values.end()}, width)}, {}, {width});
}

Step row_step(int rows, std::vector<float> carry) {
  Step step{.tokens = std::vector<int32_t>(rows), .spans = {Span{0, rows, {}}}, .carry = std::move(carry)};
  std::iota(step.tokens.begin(), step.tokens.end(), 0);
  return step;
}

StepResult run_once(Backend& backend, const graph::Graph& graph, const Step& step) {
  const auto rows = static_cast<int>(step.tokens.size());
  const int outputs = std::max(1, static_cast<int>(step.outputs.size()));
  return run_step(*backend.load(graph, {.max_rows = rows, .max_outputs = outputs, .max_context = rows}), step);
}

StepResult run_step(Program& program, const Step& step) {
  program.submit(step);
  return program.collect();
}

std::vector<float> run_first_rows(Program& program, const Step& whole, int count, bool generated) {
  Step step = row_step(count, whole.carry);
  step.carry.resize(whole.carry.size() / whole.tokens.size() * count);
  if (generated) step.spans.assign(count, {.rows = 1});
  step.generated = generated;
  return run_step(program, step).carry;
}

}  // namespace ridge::backends::check
