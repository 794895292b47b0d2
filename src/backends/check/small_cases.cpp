// The small operations that only some architectures have, and the ways in which their graphs begin and end.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "backends/check/cases.h"
#include "backends/check/inputs.h"
#include "backends/check/tolerance.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {
namespace {

using graph::Activation;
using graph::ValueId;

constexpr float kFewRoundings = 0x1p-16F;
constexpr float kFastExponential = 0x1p-10F;

struct Shape {
  int rows, width;
};

// Each element of the carry must lie within relative * |expected| + absolute.
void expect_carry(Trial& trial, const graph::Graph& graph, const Step& step, float relative, float absolute) {
  const std::vector<float> expected = run_once(trial.reference, graph, step).carry;
  std::vector<float> tolerance(expected.size());
  std::ranges::transform(expected, tolerance.begin(), [&](float x) { return relative * std::abs(x) + absolute; });
  trial.expect_near("rows", graph.values[*graph.carry].width, run_once(trial.tested, graph, step).carry, expected,
                    tolerance);
}

graph::Graph unary_graph(graph::Operation operation, int width, int result_width) {
  graph::Graph graph;
  graph.carry = append(graph, std::move(operation), {append(graph, graph::Receive{}, {}, {width})}, {result_width});
  return graph;
}

// The second input comes from a table.
graph::Graph graph_with_table(Trial& trial, graph::Operation operation, int width, Shape second, int result_width) {
  graph::Graph graph;
  const ValueId a = append(graph, graph::Receive{}, {}, {width});
  const ValueId b =
      append_table(graph, trial.weights, trial.random.normals(second.rows * second.width, 4), second.width);
  graph.carry = append(graph, std::move(operation), {a, b}, {result_width});
  return graph;
}

Step normal_step(Trial& trial, Shape shape, float deviation = 1) {
  return row_step(shape.rows, trial.random.normals(shape.rows * shape.width, deviation));
}

// A large mean shows a variance that is taken as the difference of two large numbers.
void check_layer_norm(Trial& trial, Shape shape, bool bias, float mean) {
  const graph::LayerNorm norm{trial.weights.norm(shape.width),
                              bias ? trial.weights.floats(trial.random.normals(shape.width), shape.width) : nullptr};
  Step step = normal_step(trial, shape);
  for (float& value : step.carry) value += mean;
  expect_carry(trial, unary_graph(norm, shape.width, shape.width), step, kFewRoundings, kFewRoundings * (1 + mean / 8));
}

void check_residual_norm(Trial& trial, Shape shape, int run) {
  const graph::RmsNorm norm{trial.weights.norm(run), true, 0.37F};
  const Step step = row_step(shape.rows, make_inputs(trial.random, Inputs::kOutliers, shape.rows, shape.width));
  expect_carry(trial, graph_with_table(trial, norm, shape.width, shape, shape.width), step, kFewRoundings,
               kFewRoundings);
}

void check_unary(Trial& trial, const graph::Operation& operation, float deviation, float relative, float absolute) {
  constexpr Shape kShape{5, 1003};
  expect_carry(trial, unary_graph(operation, kShape.width, kShape.width), normal_step(trial, kShape, deviation),
               relative, absolute);
}

void check_any_gate(Trial& trial, Activation activation, int gate_width) {
  constexpr Shape kShape{11, 1051};
  expect_carry(trial, graph_with_table(trial, graph::Gate{activation}, gate_width, kShape, kShape.width),
               normal_step(trial, {kShape.rows, gate_width}, 5), kFastExponential, 4 * kFastExponential);
}

// The projection after them would show what they leave past an odd width.
void check_cut_and_join(Trial& trial, Shape shape, int first, int count) {
  expect_carry(trial, unary_graph(graph::Columns{first}, shape.width, count), normal_step(trial, shape), 0, 0);
  graph::Graph graph = graph_with_table(trial, graph::Join{}, shape.width, {shape.rows, count}, shape.width + count);
  const Step step = normal_step(trial, shape);
  expect_carry(trial, graph, step, 0, 0);
  const ValueId cut = append(graph, graph::Columns{first}, {*graph.carry}, {shape.width - 2});
  const graph::Linear linear{{{trial.weights.random(quant::Type::kF16, shape.width - 2, 32, 0.03F)}},
                             trial.weights.norm(shape.width - 2)};
  graph.carry = append(graph, linear, {cut}, {32});
  expect_carry(trial, graph, step, 0, 0.02F);
}

ValueId append_positions(Trial& trial, graph::Graph& graph, int rows, int width, bool by_segment) {
  const graph::Weight table = trial.weights.table(trial.random.normals(rows * width), width);
  return append(graph, graph::EmbedPosition{table, by_segment}, {}, {width});
}

// As an encoder begins and ends: two tables of tokens, positions and segments, and no logits.
void check_encoder_ends(Trial& trial, int width) {
  constexpr int kContext = 90, kTokens = 50;
  graph::Graph graph;
  ValueId x = append_table(graph, trial.weights, trial.random.normals(kTokens * width), width);
  for (const ValueId term :
       {append_table(graph, trial.weights, trial.random.normals(kTokens * width), width),
        append_positions(trial, graph, kContext, width, false), append_positions(trial, graph, 2, width, true)}) {
    x = append(graph, graph::Add{}, {x, term}, {width});
  }
  graph.hidden = append(graph, graph::SelectRows{}, {x}, {width});
  const ProgramOptions options{.max_rows = 64, .max_spans = 3, .max_outputs = 64, .max_context = kContext};
  const auto tested = trial.tested.load(graph, options), reference = trial.reference.load(graph, options);
  const std::vector<std::vector<Span>> schedule{
      {{0, 40, {}, 17}, {0, 5, {}}, {83, 7, {}, 85}}, {{5, 1, {}, 6}}, {{6, 1, {}, 6}}, {{89, 1, {}, 0}}, {{0, 1, {}}}};
  for (const std::vector<Span>& spans : schedule) {
    Step step{.spans = spans, .want_hidden = true};
    for (const Span& span : spans) {
      for (int row = 0; row < span.rows; ++row) step.tokens.push_back(trial.random.below(kTokens));
    }
    for (int row = 0; row < std::ssize(step.tokens); ++row) step.outputs.push_back({row});
    if (spans.size() > 1) step.outputs.pop_back();
    trial.expect_near_rms("hidden", width, run_step(*tested, step).hidden, run_step(*reference, step).hidden, 0);
  }
}

// A negative factor shows a sampler that reads the logits before they are scaled.
void check_capped_logits(Trial& trial) {
  constexpr Shape kShape{3, 2051};
  graph::Graph graph;
  const ValueId x =
      append(graph, graph::SelectRows{}, {append(graph, graph::Receive{}, {}, {kShape.width})}, {kShape.width});
  graph.logits = append(graph, graph::Scale{-2, 30}, {x}, {kShape.width});
  append(graph, graph::Sample{}, {*graph.logits}, {});
  Step step = normal_step(trial, kShape, 6);
  step.outputs = {{.row = 0, .sampling = {.temperature = 0}}, {.row = 2, .sampling = {.temperature = 0}}};
  step.want_logits = true;
  const StepResult actual = run_once(trial.tested, graph, step), expected = run_once(trial.reference, graph, step);
  trial.expect_near_rms("logits", kShape.width, actual.logits, expected.logits, kFewRoundings);
  trial.expect_tokens("tokens", actual.tokens, expected.tokens);
  trial.expect_near_rms("logprobs", 1, actual.logprobs, expected.logprobs, kFastExponential);
}

// As before a delta net: two wide parts, and two with a row for each head.
void check_four_parts(Trial& trial, int rows, quant::Type narrow) {
  constexpr int kColumns = 512;
  const std::vector widths{200, 96, 16, 32};
  const std::array types{quant::Type::kQ6_K, quant::Type::kQ4_K, narrow, narrow};
  graph::Linear linear;
  for (size_t i = 0; i < widths.size(); ++i)
    linear.parts.push_back({trial.weights.random(types[i], kColumns, widths[i], 0.05F)});
  graph::Graph graph;
  const ValueId first = append(graph, linear, {append(graph, graph::Receive{}, {}, {kColumns})}, widths);
  const Step step = normal_step(trial, {rows, kColumns});
  for (int part = 0; part < std::ssize(widths); ++part) {
    graph.carry = first + part;
    const std::vector<float> expected = run_once(trial.reference, graph, step).carry;
    trial.expect_near(fmt::format("part {}", part), widths[part], run_once(trial.tested, graph, step).carry, expected,
                      projection_tolerance(*linear.parts[part].matrix, step.carry, expected));
  }
}

void add_activation_cases(std::vector<Case>& cases) {
  constexpr std::array kNames{"silu", "gelu-tanh", "gelu", "sigmoid", "tanh", "clamped-swish"};
  for (size_t index = 0; index < kNames.size(); ++index) {
    const auto activation = static_cast<Activation>(index);
    cases.push_back({fmt::format("small/gate/{}", kNames[index]), [=](Trial& trial) {
                       for (const int gate_width : {1, 1051}) check_any_gate(trial, activation, gate_width);
                     }});
    if (activation == Activation::kClampedSwish) continue;
    cases.push_back({fmt::format("small/activate/{}", kNames[index]), [=](Trial& trial) {
                       for (const float deviation : {2.0F, 70'000.0F}) {
                         check_unary(trial, graph::Activate{activation}, deviation, kFewRoundings, 4 * kFewRoundings);
                       }
                     }});
  }
}

}  // namespace

void add_small_cases(std::vector<Case>& cases) {
  const auto add = [&](const std::string& name, std::function<void(Trial&)> run) {
    cases.push_back({"small/" + name, std::move(run)});
  };
  for (const Shape shape : {Shape{1, 768}, {4, 6403}, {19, 37}}) {
    const std::string size = fmt::format("{}-by-{}", shape.rows, shape.width);
    add("layer_norm/" + size, [=](Trial& trial) { check_layer_norm(trial, shape, true, 0); });
    add("layer_norm/large-mean/" + size, [=](Trial& trial) { check_layer_norm(trial, shape, false, 300); });
    add("residual_norm/" + size, [=](Trial& trial) { check_residual_norm(trial, shape, shape.width); });
  }
  add("residual_norm/runs", [](Trial& trial) { check_residual_norm(trial, {7, 21 * 33}, 33); });
  add("scale", [](Trial& trial) { check_unary(trial, graph::Scale{45.25F}, 1, kFewRoundings, 0); });
  add("scale/capped",
      [](Trial& trial) { check_unary(trial, graph::Scale{0.5F, 30}, 100, kFewRoundings, kFewRoundings); });
  add("scale/logits", check_capped_logits);
  add_activation_cases(cases);
  add("columns-and-join/one-row", [](Trial& trial) { check_cut_and_join(trial, {1, 576}, 64, 512); });
  add("columns-and-join/odd", [](Trial& trial) { check_cut_and_join(trial, {13, 1031}, 3, 1025); });
  for (const int width : {384, 1051}) {
    add(fmt::format("embed_position/{}", width), [=](Trial& trial) { check_encoder_ends(trial, width); });
  }
  for (const quant::Type narrow : {quant::Type::kQ8_0, quant::Type::kF32}) {
    add(fmt::format("four-parts/{}", quant::info(narrow).name), [=](Trial& trial) {
      for (const int rows : {1, 5, 40}) check_four_parts(trial, rows, narrow);
    });
  }
}

}  // namespace ridge::backends::check
