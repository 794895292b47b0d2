// Nodes whose weights stay on the host. To a backend that is the host they are nodes like any other.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <deque>

#include "backends/check/cases.h"
#include "backends/check/inputs.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {
namespace {
namespace offload {  // the cases are compiled as one file

using graph::ValueId;
using quant::Type;

struct Shape {
  Type type;
  int width, inner, experts;
  std::vector<int> steps;  // their rows
};

// A gated feed-forward layer, a layer of experts, and two projections of one input whose widths fill no tile.
class HostLayers {
 public:
  HostLayers(Trial& trial, const Shape& shape) : trial_(trial), shape_(shape) {
    const int width = shape.width, inner = shape.inner, most_rows = std::ranges::max(shape.steps);
    ValueId x = append(graph, graph::Receive{}, {}, {width});
    const graph::Linear gate{
        {matrix(width, inner), matrix(width, inner)}, trial.weights.norm(width), graph::Activation::kSilu};
    const ValueId gated = on_host(gate, {x}, {inner});
    x = on_host(graph::Linear{.parts = {matrix(inner, width)}, .residual = true}, {gated, x}, {width});
    const ValueId logits =
        append_table(graph, trial.weights, trial.random.normals(int64_t{most_rows} * shape.experts), shape.experts);
    const graph::Experts experts{.routing = {.used = 2},
                                 .gate = stack(width, inner),
                                 .up = stack(width, inner),
                                 .down = stack(inner, width),
                                 .norm = trial.weights.norm(width),
                                 .residual = true};
    x = on_host(experts, {x, logits, x}, {width});
    const ValueId first = on_host(graph::Linear{{matrix(width, 83), matrix(width, 19)}}, {x}, {83, 19});
    graph.carry = append(graph, graph::Join{}, {first, first + 1}, {kResultWidth});
  }

  static constexpr int kResultWidth = 83 + 19;
  graph::Graph graph;

 private:
  graph::Projection matrix(int columns, int64_t rows) {
    return {trial_.weights.random(shape_.type, columns, rows, 1 / std::sqrt(static_cast<float>(columns)))};
  }

  graph::Projection stack(int columns, int rows) {
    format::Tensor& tensor = stacks_.emplace_back(*matrix(columns, int64_t{rows} * shape_.experts).matrix);
    tensor.shape = {columns, rows, shape_.experts};
    return {&tensor};
  }

  ValueId on_host(graph::Operation operation, std::vector<ValueId> inputs, const std::vector<int>& widths) {
    const ValueId first = append(graph, std::move(operation), std::move(inputs), widths);
    graph.nodes.back().on_host = true;
    return first;
  }

  Trial& trial_;
  const Shape& shape_;
  std::deque<format::Tensor> stacks_;
};

ProgramOptions options_for(const Shape& shape) {
  const int rows = std::ranges::max(shape.steps);
  return {.max_rows = rows, .max_spans = rows, .max_context = rows};
}

void check_steps(Trial& trial, const Shape& shape) {
  const float share = quant::is_float(shape.type) ? 0.03F : 0.12F;  // five roundings in series, at seven deviations
  const HostLayers layers(trial, shape);
  const auto tested = trial.tested.load(layers.graph, options_for(shape));
  const auto reference = trial.reference.load(layers.graph, options_for(shape));
  for (int index = 0; const int rows : shape.steps) {
    const Step step = row_step(rows, make_inputs(trial.random, Inputs::kOrdinary, rows, shape.width));
    trial.expect_near_rms(fmt::format("step {}", index++), HostLayers::kResultWidth, run_step(*tested, step).carry,
                          run_step(*reference, step).carry, share);
  }
}

// The steps' first row is the same, and must give the same bits in all of them.
void check_invariance(Trial& trial, const Shape& shape) {
  const HostLayers layers(trial, shape);
  ProgramOptions options = options_for(shape);
  options.batch_invariant = true;
  const auto program = trial.tested.load(layers.graph, options);
  const std::vector<float> x = make_inputs(trial.random, Inputs::kOrdinary, options.max_rows, shape.width);
  for (const bool generated : {false, true}) {
    std::vector<float> first;
    for (const int rows : shape.steps) {
      Step step = row_step(rows, {x.begin(), x.begin() + int64_t{rows} * shape.width});
      if (generated) step.spans.assign(rows, {.rows = 1});
      step.generated = generated;
      std::vector<float> result = run_step(*program, step).carry;
      result.resize(HostLayers::kResultWidth);
      if (first.empty()) first = result;
      trial.expect_near_rms(fmt::format("among {} rows", rows), HostLayers::kResultWidth, result, first, 0);
    }
  }
}

void add(std::vector<Case>& cases, std::string_view name, const Shape& shape, void (*check)(Trial&, const Shape&)) {
  cases.push_back({fmt::format("{}/{}", name, quant::info(shape.type).name),
                   [shape, check](Trial& trial) { check(trial, shape); }});
}

}  // namespace offload
}  // namespace

void add_offload_cases(std::vector<Case>& cases, Size size) {
  using namespace offload;  // NOLINT(google-build-using-namespace)
  // One type for each way in which a panel can hold a block's fields. A step that comes five times is replayed.
  for (const Type type : {Type::kF32, Type::kBF16}) add(cases, "offload/steps", {type, 70, 37, 3, {3, 1}}, check_steps);
  add(cases, "offload/pairs", {Type::kBF16, 64, 32, 2, {3}}, check_steps);
  add(cases, "offload/steps", {Type::kQ6_K, 256, 256, 2, {2}}, check_steps);
  add(cases, "offload/steps", {Type::kQ5_0, 96, 160, 3, {1, 1, 1, 1, 1, 1, 9, 1}}, check_steps);
  add(cases, "offload/invariance", {Type::kQ8_0, 64, 32, 3, {1, 11}}, check_invariance);
  if (size != Size::kLarge) return;
  for (const quant::TypeInfo& info : quant::all_types()) {
    add(cases, "large/offload/steps", {info.type, 512, 256, 5, {1, 1, 1, 1, 1, 1, 600, 3, 600}}, check_steps);
  }
  add(cases, "large/offload/ring", {Type::kQ8_0, 2048, 768, 48, {1, 700, 1, 1, 1, 1, 1, 1, 20}}, check_steps);
}

}  // namespace ridge::backends::check
