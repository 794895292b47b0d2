#include <fmt/core.h>

#include <array>
#include <cmath>
#include <map>

#include "backends/check/cases.h"
#include "backends/check/inputs.h"
#include "backends/check/tolerance.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {
namespace {

using quant::Type;

// The fields of graph::Linear that a case sets.
struct Form {
  std::string_view name;
  bool bias = false;
  bool norm = false;
  int parts = 1;
  std::optional<graph::Activation> gate;
  bool residual = false;
};

constexpr Form kPlain{"plain"};
constexpr Form kNormed{.name = "norm", .norm = true};
constexpr Form kThreeParts{.name = "parts", .bias = true, .norm = true, .parts = 3};
constexpr Form kGated{.name = "gate", .norm = true, .parts = 2, .gate = graph::Activation::kSilu};
constexpr Form kResidual{.name = "residual", .residual = true};
constexpr std::array<Form, 6> kForms{kPlain, Form{"bias", true}, kNormed, kThreeParts, kGated, kResidual};
constexpr Form kMixedGate{.name = "mixed-gelu-gate", .bias = true, .parts = 2, .gate = graph::Activation::kGeluTanh};
constexpr Form kBiasedResidual{.name = "bias-norm-residual", .bias = true, .norm = true, .residual = true};

struct LinearCase {
  Type type;
  Form form;
  int rows;
  int columns;
  int outputs;
  Inputs inputs = Inputs::kOrdinary;
  bool generated = false;  // whether its rows are generated tokens of a batch-invariant program
};

bool is_common(Type type) { return &quant::info(type) < &quant::all_types()[kCommonTypes]; }

// The type `distance` places after `type` among those that can have this many columns. Common types stay among
// themselves, since they may have kernels of their own.
Type other_type(Type type, int columns, size_t distance) {
  std::vector<Type> fitting;
  for (const quant::TypeInfo& info : is_common(type) ? quant::all_types().first(kCommonTypes) : quant::all_types()) {
    if (info.type == type) distance += fitting.size();
    if (columns % info.block_values == 0) fitting.push_back(info.type);
  }
  return fitting[distance % fitting.size()];
}

graph::Linear make_linear(Trial& trial, const LinearCase& spec) {
  const Form& form = spec.form;
  graph::Linear linear{.gate = form.gate, .residual = form.residual};
  if (form.norm) linear.norm = trial.weights.norm(spec.columns);
  for (int part = 0; part < form.parts; ++part) {
    const Type type = form.name == kGated.name ? spec.type : other_type(spec.type, spec.columns, size_t{2} * part);
    const int outputs = part == 0 || form.gate ? spec.outputs : spec.outputs / 4 + part;
    const float deviation = 1 / std::sqrt(static_cast<float>(spec.columns));
    linear.parts.push_back({spec.inputs == Inputs::kFullRange
                                ? trial.weights.full_range(type, spec.columns, outputs)
                                : trial.weights.random(type, spec.columns, outputs, deviation)});
    if (form.bias) linear.parts.back().bias = trial.weights.floats(trial.random.normals(outputs), outputs);
  }
  return linear;
}

// Receive -> linear, whose output `carried` is the graph's carry.
graph::Graph linear_graph(const graph::Linear& linear, graph::Weight residual, int carried) {
  std::vector<int> widths;
  widths.reserve(linear.parts.size());
  for (const graph::Projection& part : linear.parts) widths.push_back(static_cast<int>(part.matrix->rows()));
  if (linear.gate) widths.pop_back();
  graph::Graph graph;
  std::vector inputs{append(graph, graph::Receive{}, {}, {static_cast<int>(linear.parts[0].matrix->columns())})};
  if (linear.residual) inputs.push_back(append(graph, graph::Embed{residual}, {}, {widths[0]}));
  graph.carry = append(graph, linear, inputs, widths) + carried;
  return graph;
}

// What the matrices multiply.
std::vector<float> multiplied_rows(Trial& trial, const graph::Linear& linear, const Step& step) {
  if (!linear.norm) return step.carry;
  const auto width = static_cast<int>(linear.norm->gain->columns());
  graph::Graph graph;
  graph.carry = append(graph, graph::RmsNorm{*linear.norm}, {append(graph, graph::Receive{}, {}, {width})}, {width});
  return run_once(trial.reference, graph, step).carry;
}

// Runs the step's first rows as generated tokens. Fewer must give the same bits as all, whichever kernel takes them.
std::vector<float> run_generated(Trial& trial, const graph::Graph& graph, const Step& whole) {
  const auto rows = static_cast<int>(whole.tokens.size());
  const auto program = trial.tested.load(graph, {.max_rows = rows, .max_spans = rows, .batch_invariant = true});
  const auto run_first = [&](int count) { return run_first_rows(*program, whole, count, true); };
  const std::vector<float> all = run_first(rows);
  const size_t width = all.size() / rows;
  for (const int count : {1, 3, 7, 9, 40}) {
    if (count >= rows) break;
    trial.expect_near_rms(fmt::format("{} of {} rows", count, rows), static_cast<int64_t>(width), run_first(count),
                          std::span(all).first(count * width), 0);
  }
  return all;
}

// For each output of the linear, when the step's carry is its input.
std::vector<Bounded> expected_outputs(Trial& trial, const graph::Linear& linear, graph::Weight residual,
                                      const Step& step) {
  const std::vector<float> x = multiplied_rows(trial, linear, step);
  // A gate's tolerance depends on both of its factors, so the reference computes each part alone.
  std::vector<Bounded> expected;
  for (const graph::Projection& part : linear.parts) {
    const graph::Linear alone{.parts = {part}, .norm = linear.norm, .residual = residual != nullptr};
    std::vector<float> values = run_once(trial.reference, linear_graph(alone, residual, 0), step).carry;
    std::vector<float> tolerance = projection_tolerance(*part.matrix, x, values);
    expected.push_back({std::move(values), std::move(tolerance)});
  }
  if (linear.gate) expected = {gated(*linear.gate, expected[0], expected[1])};
  return expected;
}

void check_linear(Trial& trial, const LinearCase& spec) {
  const graph::Linear linear = make_linear(trial, spec);
  const graph::Weight residual =
      linear.residual ? trial.weights.table(trial.random.normals(int64_t{spec.rows} * spec.outputs), spec.outputs)
                      : nullptr;
  const Step step = row_step(spec.rows, make_inputs(trial.random, spec.inputs, spec.rows, spec.columns));
  const std::vector<Bounded> expected = expected_outputs(trial, linear, residual, step);
  for (int output = 0; output < std::ssize(expected); ++output) {
    const format::Tensor& matrix = *linear.parts[output].matrix;
    const graph::Graph graph = linear_graph(linear, residual, output);
    trial.expect_near(fmt::format("part {} ({})", output, quant::info(matrix.type).name), matrix.rows(),
                      spec.generated ? run_generated(trial, graph, step) : run_once(trial.tested, graph, step).carry,
                      expected[output].values, expected[output].tolerance);
  }
}

// Receive, and then linears that each read the one before: a gate of `outputs` columns and the way back, with and
// without a norm, and last three parts.
graph::Graph chain_graph(Trial& trial, const LinearCase& spec) {
  const auto matrix = [&](Type type, int columns, int rows) {
    return graph::Projection{trial.weights.random(type, columns, rows, 1 / std::sqrt(static_cast<float>(columns)))};
  };
  const int width = spec.columns, inner = spec.outputs;
  graph::Graph graph;
  graph::ValueId x = append(graph, graph::Receive{}, {}, {width});
  for (const bool normed : {true, false}) {
    graph::Linear gate{{matrix(spec.type, width, inner), matrix(spec.type, width, inner)}, {}, kGated.gate};
    if (normed) gate.norm = trial.weights.norm(width);
    const graph::Linear back{.parts = {matrix(normed ? Type::kQ6_K : spec.type, inner, width)}, .residual = true};
    x = append(graph, back, {append(graph, gate, {x}, {inner}), x}, {width});
  }
  const std::vector widths{203, 51, 37};
  graph::Linear parts{{matrix(spec.type, width, widths[0]), matrix(Type::kQ8_0, width, widths[1]),
                       matrix(Type::kQ4_K, width, widths[2])},
                      trial.weights.norm(width)};
  parts.parts[1].bias = trial.weights.floats(trial.random.normals(widths[1]), widths[1]);
  graph.carry = append(graph, parts, {x}, widths);
  return graph;
}

void add_exactly(std::span<const float> terms, Bounded& sums) {
  for (size_t i = 0; i < std::min(terms.size(), sums.values.size()); ++i) {
    sums.values[i] += terms[i];
    sums.tolerance[i] += std::abs(sums.values[i]) * 0x1p-22F;
  }
}

// A backend may pass a value from one linear to the next in a form of its own. Each is judged on the input that the
// tested backend had, so that errors do not add up.
void check_chain(Trial& trial, const LinearCase& spec) {
  const graph::Graph graph = chain_graph(trial, spec);
  std::map<std::pair<std::string, int>, std::vector<float>> seen;
  ProgramOptions options{.max_rows = spec.rows, .max_context = spec.rows};
  options.observer = [&seen](const graph::Node& node, int output, std::span<const float> values) {
    seen[{node.name, output}].assign(values.begin(), values.end());
  };
  run_step(*trial.tested.load(graph, options),
           row_step(spec.rows, make_inputs(trial.random, spec.inputs, spec.rows, spec.columns)));
  for (size_t index = 1; index < graph.nodes.size(); ++index) {
    const graph::Node& node = graph.nodes[index];
    const auto& linear = std::get<graph::Linear>(node.operation);
    const Step step = row_step(spec.rows, seen[{graph.nodes[index - 1].name, 0}]);
    std::vector<Bounded> expected = expected_outputs(trial, linear, nullptr, step);
    if (linear.residual) add_exactly(seen[{graph.nodes[index - 2].name, 0}], expected[0]);
    for (int output = 0; output < std::ssize(expected); ++output) {
      trial.expect_near(fmt::format("{} part {}", node.name, output), graph.values[node.outputs[output]].width,
                        seen[{node.name, output}], expected[output].values, expected[output].tolerance);
    }
  }
}

void add_chain(std::vector<Case>& cases, const LinearCase& spec, std::string_view prefix = "") {
  cases.push_back({fmt::format("{}chain/{}/{}/{}-rows/{}-{}", prefix, quant::info(spec.type).name, name_of(spec.inputs),
                               spec.rows, spec.columns, spec.outputs),
                   [spec](Trial& trial) { check_chain(trial, spec); }});
}

// Names end in rows x columns x outputs.
void add_linear(std::vector<Case>& cases, const LinearCase& spec, std::string_view prefix = "") {
  const std::string inputs = spec.inputs == Inputs::kOrdinary ? "" : fmt::format("{}/", name_of(spec.inputs));
  cases.push_back(
      {fmt::format("{}{}/{}/{}/{}{}x{}x{}", prefix, spec.generated ? "generated" : "linear",
                   quant::info(spec.type).name, spec.form.name, inputs, spec.rows, spec.columns, spec.outputs),
       [spec](Trial& trial) { check_linear(trial, spec); }});
}

// Every form meets a single row. Forms and shapes rotate through the other row counts, from a start that `turn` moves.
void add_type_cases(std::vector<Case>& cases, const quant::TypeInfo& info, size_t turn) {
  constexpr std::array kOutputs{37, 141, 83, 203, 67};
  const std::array columns = info.block_values > 32 ? std::array{256, 768, 1280, 512} : std::array{96, 576, 896, 512};
  const auto add = [&](const Form& form, int rows, Inputs inputs) {
    ++turn;
    const int outputs = kOutputs[turn % (rows > 100 ? 3 : kOutputs.size())];
    add_linear(cases, {info.type, form, rows, columns[turn % columns.size()], outputs, inputs});
  };
  for (const Form& form : kForms) add(form, 1, Inputs::kOrdinary);
  for (const int rows : {2, 5, 8, 9, 33, 64, 70, 150, 300}) add(kForms[turn % kForms.size()], rows, Inputs::kOrdinary);
  add(kMixedGate, turn % 2 == 0 ? 1 : 19, Inputs::kOrdinary);
  add(kBiasedResidual, turn % 2 == 0 ? 3 : 67, Inputs::kOrdinary);
  add(kPlain, 1, Inputs::kOutliers);
  add(kNormed, 3, Inputs::kOutliers);
  add(kGated, 17, Inputs::kOutliers);
  add(kNormed, 4, Inputs::kTiny);
  add(kPlain, 1, Inputs::kFullRange);
  for (const Inputs inputs : {Inputs::kOutliers, Inputs::kTiny, Inputs::kFullRange, Inputs::kSparse}) {
    for (const int rows : {7, 66}) add_linear(cases, {info.type, kPlain, rows, columns[1], 37, inputs});
  }
  add_linear(cases, {info.type, kResidual, turn % 2 == 0 ? 1 : 18, 4352, 19});
  add_linear(cases, {info.type, kPlain, turn % 2 == 0 ? 18 : 1, columns[0], 2051});
  constexpr std::array kGeneratedInputs{Inputs::kOrdinary, Inputs::kOutliers, Inputs::kSparse, Inputs::kTiny};
  add_linear(cases, {info.type, kForms[turn % kForms.size()], 11, columns[2], 83, kGeneratedInputs[turn % 4], true});
  if (info.type == Type::kQ4_K || info.type == Type::kQ5_0) {
    add_linear(cases, {info.type, kResidual, 10, 4352, 141, Inputs::kOutliers, true});
    add_linear(cases, {info.type, kThreeParts, 10, columns[1], 203, Inputs::kOrdinary, true});
  }
}

// The other types share all but their unpacking with those, so each kernel meets them once or twice.
void add_rare_type_cases(std::vector<Case>& cases, const quant::TypeInfo& info, size_t turn) {
  const std::array columns = info.block_values > 32 ? std::array{256, 768} : std::array{96, 576};
  const auto add = [&](const Form& form, int rows, Inputs inputs, bool generated = false) {
    add_linear(cases, {info.type, form, rows, columns[++turn % 2], rows > 9 ? 37 : 141, inputs, generated});
  };
  add(kThreeParts, 1, Inputs::kOrdinary);
  add(kGated, 1, Inputs::kOutliers);
  add(kPlain, 1, Inputs::kFullRange);
  add(kResidual, 3, Inputs::kSparse);
  add(kThreeParts, 7, Inputs::kOrdinary);
  add(kPlain, 18, Inputs::kFullRange);
  add(kForms[turn % kForms.size()], std::array{33, 70, 150}[turn % 3], Inputs::kOrdinary);
  add(kNormed, 11, Inputs::kOrdinary, true);
}

void add_chain_cases(std::vector<Case>& cases) {
  add_chain(cases, {Type::kQ4_K, kGated, 3, 256, 2816});
  add_chain(cases, {Type::kQ4_0, kGated, 8, 768, 256, Inputs::kOutliers});
  add_chain(cases, {Type::kQ5_K, kGated, 4, 256, 256, Inputs::kTiny});
  add_chain(cases, {Type::kQ4_1, kGated, 2, 256, 256, Inputs::kFullRange});
  add_chain(cases, {Type::kQ5_0, kGated, 7, 256, 256, Inputs::kSparse});
  add_chain(cases, {Type::kQ5_1, kGated, 5, 256, 256});
}

void add_large_linear_cases(std::vector<Case>& cases) {
  add_chain(cases, {Type::kQ4_K, kGated, 8, 4096, 14336}, "large/");
  add_chain(cases, {Type::kQ8_0, kGated, 3, 3584, 5888, Inputs::kOutliers}, "large/");
  const auto add = [&cases](const LinearCase& spec) { add_linear(cases, spec, "large/"); };
  for (const int rows : {1, 8, 40}) {
    add({Type::kQ4_K, kThreeParts, rows, 4096, 4096});
    add({Type::kQ4_K, kGated, rows, 4096, 14336});
    add({Type::kQ6_K, kResidual, rows, 14336, 4096});
    add({Type::kQ4_K, kResidual, rows, 18944, 3584});
  }
  for (const Type type : {Type::kQ4_0, Type::kQ8_0, Type::kQ5_K, Type::kBF16}) add({type, kNormed, 1, 3584, 18944});
  for (const quant::TypeInfo& info : quant::all_types().subspan(kCommonTypes)) {
    for (const int rows : {1, 130}) add({info.type, kResidual, rows, 4096, 2304});
  }
  for (const int rows : {1, 5}) add({Type::kQ6_K, kNormed, rows, 4096, 128256});
  for (const int rows : {1, 512}) {
    add({Type::kQ5_0, kGated, rows, 896, 4864});
    add({Type::kQ8_0, kThreeParts, rows, 896, 896});
    add({Type::kBF16, kResidual, rows, 4864, 896});
  }
  add({Type::kQ4_K, kNormed, 512, 4096, 14336});
  add({Type::kQ6_K, kResidual, 512, 14336, 4096});
  add({Type::kQ4_K, kThreeParts, 130, 4096, 4096, Inputs::kOutliers, true});
  add({Type::kQ4_K, kGated, 41, 4096, 14336, Inputs::kOrdinary, true});
  add({Type::kQ6_K, kResidual, 70, 14336, 4096, Inputs::kOutliers, true});
  add({Type::kQ8_0, kThreeParts, 200, 896, 896, Inputs::kOrdinary, true});
  add({Type::kBF16, kResidual, 70, 4864, 896, Inputs::kOrdinary, true});
}

}  // namespace

void add_linear_cases(std::vector<Case>& cases, Size size) {
  size_t turn = 0;
  for (const quant::TypeInfo& info : quant::all_types()) {
    (is_common(info.type) ? add_type_cases : add_rare_type_cases)(cases, info, turn++);
  }
  add_chain_cases(cases);
  if (size == Size::kLarge) add_large_linear_cases(cases);
}

}  // namespace ridge::backends::check
