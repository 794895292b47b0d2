// The operations that treat each row alone and in f32.
#include <fmt/core.h>

#include <cmath>

#include "backends/check/cases.h"
#include "backends/check/inputs.h"
#include "backends/check/tolerance.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {
namespace {

void check_embed(Trial& trial, quant::Type type, int rows, int width) {
  constexpr int kVocabulary = 77;
  graph::Graph graph;
  graph.carry = append(graph, graph::Embed{trial.weights.random(type, width, kVocabulary, 1)}, {}, {width});
  Step step = row_step(rows, {});
  for (int32_t& token : step.tokens) token = trial.random.below(kVocabulary);
  step.tokens.front() = 0;
  step.tokens.back() = kVocabulary - 1;
  constexpr float kF16Decoding = 0x1p-7F;  // two roundings, in a block whose values reach eight times the typical one
  trial.expect_near_rms("rows", width, run_once(trial.tested, graph, step).carry,
                        run_once(trial.reference, graph, step).carry, kF16Decoding);
}

void check_rms_norm(Trial& trial, Inputs inputs, int rows, int width, int run) {
  graph::Graph graph;
  const graph::ValueId x = append(graph, graph::Receive{}, {}, {width});
  graph.carry = append(graph, graph::RmsNorm{trial.weights.norm(run)}, {x}, {width});
  const Step step = row_step(rows, make_inputs(trial.random, inputs, rows, width));
  const std::vector<float> expected = run_once(trial.reference, graph, step).carry;
  std::vector<float> tolerance;
  tolerance.reserve(expected.size());
  for (const float value : expected) tolerance.push_back(std::abs(value) * 0x1p-16F + 1e-30F);
  trial.expect_near("rows", width, run_once(trial.tested, graph, step).carry, expected, tolerance);
}

graph::Graph binary_graph(Trial& trial, graph::Operation operation, std::span<const float> second, int width) {
  graph::Graph graph;
  const graph::ValueId a = append(graph, graph::Receive{}, {}, {width});
  const graph::ValueId b = append_table(graph, trial.weights, second, width);
  graph.carry = append(graph, std::move(operation), {a, b}, {width});
  return graph;
}

void check_add(Trial& trial, int rows, int width) {
  const graph::Graph graph = binary_graph(trial, graph::Add{}, trial.random.normals(rows * width), width);
  const Step step = row_step(rows, make_inputs(trial.random, Inputs::kOutliers, rows, width));
  trial.expect_near_rms("sum", width, run_once(trial.tested, graph, step).carry,
                        run_once(trial.reference, graph, step).carry, 0);
}

void check_gate(Trial& trial, graph::Activation activation, int rows, int width, float deviation) {
  const std::vector<float> exact(int64_t{rows} * width);
  const Bounded gate{trial.random.normals(std::ssize(exact), deviation), exact};
  const graph::Graph graph =
      binary_graph(trial, graph::Gate{activation}, trial.random.normals(std::ssize(exact)), width);
  const Bounded up{std::get<graph::Embed>(graph.nodes[1].operation).table->to_floats(), exact};
  const Step step = row_step(rows, gate.values);
  trial.expect_near("product", width, run_once(trial.tested, graph, step).carry,
                    run_once(trial.reference, graph, step).carry, gated(activation, gate, up).tolerance);
}

void check_select_rows(Trial& trial, int rows, int width, const std::vector<int32_t>& wanted) {
  graph::Graph graph;
  graph.hidden = append(graph, graph::SelectRows{}, {append(graph, graph::Receive{}, {}, {width})}, {width});
  Step step = row_step(rows, trial.random.normals(rows * width));
  for (const int32_t row : wanted) step.outputs.push_back({.row = row});
  step.want_hidden = true;
  trial.expect_near_rms("hidden", width, run_once(trial.tested, graph, step).hidden,
                        run_once(trial.reference, graph, step).hidden, 0);
}

void add_gate_cases(std::vector<Case>& cases, std::string_view name, graph::Activation activation) {
  for (const float deviation : {2.0F, 100.0F, 70'000.0F}) {
    cases.push_back({fmt::format("gate/{}/deviation-{}", name, deviation),
                     [=](Trial& trial) { check_gate(trial, activation, 5, 1003, deviation); }});
  }
}

}  // namespace

void add_row_cases(std::vector<Case>& cases) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    for (const int rows : {1, 70}) {
      const int width = info.block_values > 32 ? 768 : 576;
      cases.push_back({fmt::format("embed/{}/{}x{}", info.name, rows, width),
                       [=](Trial& trial) { check_embed(trial, info.type, rows, width); }});
    }
  }
  for (const Inputs inputs : {Inputs::kOrdinary, Inputs::kOutliers, Inputs::kTiny}) {
    for (const int run : {96, 2400}) {
      cases.push_back({fmt::format("rms_norm/{}/9x2400/run-{}", name_of(inputs), run),
                       [=](Trial& trial) { check_rms_norm(trial, inputs, 9, 2400, run); }});
    }
  }
  cases.push_back({"add/1x96", [](Trial& trial) { check_add(trial, 1, 96); }});
  cases.push_back({"add/33x1003", [](Trial& trial) { check_add(trial, 33, 1003); }});
  add_gate_cases(cases, "silu", graph::Activation::kSilu);
  add_gate_cases(cases, "gelu", graph::Activation::kGeluTanh);
  cases.push_back({"select_rows/last", [](Trial& trial) { check_select_rows(trial, 70, 576, {69}); }});
  cases.push_back({"select_rows/several", [](Trial& trial) { check_select_rows(trial, 33, 1003, {0, 1, 17, 30}); }});
}

}  // namespace ridge::backends::check
