#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "backends/check/check.h"
#include "backends/check/random.h"
#include "backends/check/weights.h"

namespace ridge::backends::check {

// One run of one case: its backends, its random numbers and weights, and the worst error so far.
class Trial {
 public:
  Trial(const std::string& name, Backend& tested_backend, Backend& reference_backend)
      : tested(tested_backend), reference(reference_backend), random(name), weights(random), result_{name} {}

  // Each is [rows][width]. A NaN or an infinity in `actual` never passes.
  void expect_near(std::string_view what, int64_t width, std::span<const float> actual, std::span<const float> expected,
                   std::span<const float> tolerance);

  // The tolerance is `share` of the root mean square of each run of `run` expected values. 0 asks for equality.
  void expect_near_rms(std::string_view what, int64_t run, std::span<const float> actual,
                       std::span<const float> expected, float share);

  void expect_tokens(std::string_view what, std::span<const int32_t> actual, std::span<const int32_t> expected);

  // Keeps the failure with the largest `ratio` of error to tolerance.
  void fail(double ratio, std::string message);

  const Result& result() const { return result_; }

  Backend& tested;
  Backend& reference;
  Random random;
  Weights weights;

 private:
  bool expect_count(std::string_view what, size_t actual, size_t expected);

  Result result_;
};

// Appends a node with one new value for each of `widths`, and returns the first. The others follow it.
graph::ValueId append(graph::Graph& graph, graph::Operation operation, std::vector<graph::ValueId> inputs,
                      const std::vector<int>& widths);

// A step has one carry, so further inputs come from F32 tables in which row_step() finds each row's own values.
graph::ValueId append_table(graph::Graph& graph, Weights& weights, std::span<const float> values, int width);

// One span for a graph without a cache. Row i holds token i.
Step row_step(int rows, std::vector<float> carry);

// Loads a graph that has no cache, with room for just this step, and runs the step.
StepResult run_once(Backend& backend, const graph::Graph& graph, const Step& step);

StepResult run_step(Program& program, const Step& step);

// The carry that the first `count` rows of a row_step() give: as a prompt, or as a generated token of as many
// sequences.
std::vector<float> run_first_rows(Program& program, const Step& whole, int count, bool generated);

}  // namespace ridge::backends::check
