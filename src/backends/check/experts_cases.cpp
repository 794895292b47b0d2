#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>

#include "backends/check/cases.h"
#include "backends/check/inputs.h"
#include "backends/check/tolerance.h"
#include "backends/check/trial.h"

namespace ridge::backends::check {
namespace {
namespace mixture {  // the cases are compiled as one file

using graph::Activation;
using graph::Scoring;
using quant::Type;

// Makes stacks of random matrices. In every other one they lie in reverse order, as Tensor::slices allows.
class Stacks {
 public:
  explicit Stacks(Trial& trial) : trial_(trial), scattered_(trial.random.below(2) == 0) {}

  graph::Projection make(Type type, int columns, int rows, int count, bool bias, float gain = 1) {
    const float deviation = gain / std::sqrt(static_cast<float>(columns));
    const graph::Weight flat = trial_.weights.random(type, columns, int64_t{rows} * count, deviation);
    format::Tensor& stack = stacks_.emplace_back(format::Tensor{flat->name, type, {columns, rows, count}, flat->data});
    scattered_ = !scattered_;
    if (scattered_) {
      stack.data = nullptr;
      for (int64_t index = count - 1; index >= 0; --index) stack.slices.push_back(flat->row(index * rows));
    }
    return {&stack, bias ? trial_.weights.floats(trial_.random.normals(int64_t{rows} * count, 0.5F), rows) : nullptr};
  }

 private:
  Trial& trial_;
  std::deque<format::Tensor> stacks_;
  bool scattered_;
};

enum class Logits {
  kSpread,
  kTied,   // of three values only
  kAlike,  // every row picks the same experts, and the others get none
};

// An expert that every row uses, as the dense nodes that a model adds to the residual.
enum class Shared { kNone, kPlain, kScored };

// The fields of graph::Experts that a case sets.
struct Form {
  std::string_view name;
  graph::Routing routing;
  Activation activation = Activation::kSilu;
  bool fused = false;  // router, norm and residual
  bool biases = false;
  bool choice_bias = false;
  bool expert_scales = false;
  Logits logits = Logits::kSpread;
  Inputs inputs = Inputs::kOrdinary;
  Shared shared = Shared::kNone;
  bool invariant = false;  // whether a row's bits must not depend on the other rows
  bool held = false;       // whether the stacks have only the middle third of the experts, as a rank's may
};

struct ExpertsCase {
  Form form;
  std::array<Type, 3> types;  // gate, up, down
  int rows, width, inner, experts, used;
};

constexpr Form kPlain{.name = "plain"};
constexpr Form kFused{.name = "fused", .fused = true};
constexpr Form kClamped{.name = "clamped", .activation = Activation::kClampedSwish, .fused = true, .biases = true};
constexpr Form kScaled{.name = "scaled", .activation = Activation::kGeluTanh, .expert_scales = true};
constexpr Form kGrouped{
    .name = "groups",
    .routing = {.scoring = Scoring::kSigmoid, .scale = 2.5F, .groups = 4, .groups_used = 2, .group_terms = 2},
    .choice_bias = true};
constexpr Form kShared{.name = "shared", .fused = true, .shared = Shared::kPlain};
constexpr Form kScoredShared{.name = "scored-shared", .fused = true, .shared = Shared::kScored};
constexpr Form kHeld{.name = "held", .expert_scales = true, .held = true};
constexpr Form kHeldShared{
    .name = "held-shared", .fused = true, .biases = true, .shared = Shared::kScored, .held = true};
constexpr Form kInvariant{.name = "invariant", .fused = true, .biases = true, .invariant = true};

graph::Weight uniform_vector(Trial& trial, int count, float low, float high) {
  std::vector<float> values(count);
  for (float& value : values) value = trial.random.uniform(low, high);
  return trial.weights.floats(values, count);
}

graph::Weight make_logits(Trial& trial, const ExpertsCase& spec) {
  std::vector<float> logits = trial.random.normals(int64_t{spec.rows} * spec.experts);
  for (size_t i = 0; i < logits.size(); ++i) {
    if (spec.form.logits == Logits::kTied) logits[i] = static_cast<float>(trial.random.below(3));
    if (spec.form.logits == Logits::kAlike) logits[i] = logits[i % spec.experts];
  }
  return trial.weights.table(std::move(logits), spec.experts);
}

// Rounding must not change a choice. So the router mostly reads one column for each expert, and in those columns of x
// the best experts stand well apart.
graph::Projection make_router(Trial& trial, const ExpertsCase& spec, const graph::Norm& norm, std::span<float> x) {
  constexpr float kStep = 0.3F, kBias = 0.04F;
  const std::vector<float> gain = norm.gain->to_floats();
  std::vector<float> matrix =
      trial.random.normals(int64_t{spec.experts} * spec.width, 0.002F / std::sqrt(static_cast<float>(spec.width)));
  for (int64_t expert = 0; expert < spec.experts; ++expert) matrix[expert * spec.width + expert] = 1 / gain[expert];
  for (int64_t row = 0; row < spec.rows; ++row) {
    const std::vector<int32_t> ranks = trial.random.permutation(spec.experts);
    for (int expert = 0; expert < spec.experts; ++expert) {
      const int lead = spec.used - ranks[expert];
      x[row * spec.width + expert] = lead > 0 ? kStep * static_cast<float>(lead) : trial.random.uniform(-2, 0);
    }
  }
  return {trial.weights.floats(matrix, spec.width),
          spec.form.biases ? uniform_vector(trial, spec.experts, -kBias, kBias) : nullptr};
}

// Returns residual + the shared expert of x, which is value 0.
graph::ValueId append_shared(Trial& trial, graph::Graph& graph, const ExpertsCase& spec, const graph::Norm& norm,
                             graph::ValueId residual) {
  const Type type = quant::is_float(spec.types[0]) ? Type::kBF16 : Type::kQ8_0;
  const int inner = 2 * spec.inner;
  const auto dense = [&](Type of, int columns, int rows, float gain) {
    return graph::Projection{trial.weights.random(of, columns, rows, gain / std::sqrt(static_cast<float>(columns)))};
  };
  const graph::Linear gate{.parts = {dense(type, spec.width, inner, 1), dense(type, spec.width, inner, 1)},
                           .norm = norm,
                           .gate = Activation::kSilu};
  graph::ValueId gated = append(graph, gate, {0}, {inner});
  if (spec.form.shared == Shared::kScored) {
    const graph::ValueId logit = append(graph, graph::Linear{{dense(Type::kF32, spec.width, 1, 2)}, norm}, {0}, {1});
    gated = append(graph, graph::Gate{Activation::kSigmoid}, {logit, gated}, {inner});
  }
  const graph::Linear down{.parts = {dense(type, inner, spec.width, 1)}, .residual = true};
  return append(graph, down, {gated, residual}, {spec.width});
}

graph::Graph experts_graph(Trial& trial, Stacks& stacks, const ExpertsCase& spec, std::span<float> x) {
  const Form& form = spec.form;
  const float gain = form.activation == Activation::kClampedSwish ? 4 : 1;  // so that the clamps act
  const int members = form.held ? spec.experts / 3 : spec.experts;
  graph::Experts experts{.routing = form.routing,
                         .gate = stacks.make(spec.types[0], spec.width, spec.inner, members, form.biases, gain),
                         .up = stacks.make(spec.types[1], spec.width, spec.inner, members, form.biases, gain),
                         .down = stacks.make(spec.types[2], spec.inner, spec.width, members, form.biases, 1 / gain),
                         .activation = form.activation,
                         .residual = form.fused,
                         .first_expert = form.held ? members : 0};
  experts.routing.used = spec.used;
  if (form.choice_bias) experts.routing.choice_bias = uniform_vector(trial, spec.experts, -0.3F, 0.3F);
  if (form.expert_scales) experts.routing.expert_scales = uniform_vector(trial, spec.experts, 0.5F, 2);
  graph::Graph graph;
  std::vector inputs{append(graph, graph::Receive{}, {}, {spec.width})};
  if (form.fused) {
    experts.norm = trial.weights.norm(spec.width);
    experts.router = make_router(trial, spec, *experts.norm, x);
    inputs.push_back(append_table(graph, trial.weights, trial.random.normals(std::ssize(x), 0.25F), spec.width));
    if (form.shared != Shared::kNone) inputs[1] = append_shared(trial, graph, spec, *experts.norm, inputs[1]);
  } else {
    inputs.push_back(append(graph, graph::Embed{make_logits(trial, spec)}, {}, {spec.experts}));
  }
  graph.carry = append(graph, experts, inputs, {spec.width});
  return graph;
}

// The step's first rows alone must give the same bits as with all the others, in a prompt and as generated tokens.
void check_invariance(Trial& trial, const graph::Graph& graph, const Step& whole) {
  const auto rows = static_cast<int>(whole.tokens.size());
  const auto program =
      trial.tested.load(graph, {.max_rows = rows, .max_spans = rows, .max_context = rows, .batch_invariant = true});
  for (const bool generated : {false, true}) {
    const auto run_first = [&](int count) { return run_first_rows(*program, whole, count, generated); };
    const std::vector<float> all = run_first(rows);
    const int64_t width = std::ssize(all) / rows;
    for (const int count : {1, 9}) {
      trial.expect_near_rms(fmt::format("{} of {} rows", count, rows), width, run_first(count),
                            std::span(all).first(count * width), 0);
    }
  }
}

void check_experts(Trial& trial, const ExpertsCase& spec) {
  // Five deviations of what two rounds of int8 activations leave, or of bf16 ones.
  const float share = std::ranges::all_of(spec.types, quant::is_float) ? 0.02F : 0.1F;
  Stacks stacks(trial);
  Step step = row_step(spec.rows, make_inputs(trial.random, spec.form.inputs, spec.rows, spec.width));
  const graph::Graph graph = experts_graph(trial, stacks, spec, step.carry);
  trial.expect_near_rms("mixture", spec.width, run_once(trial.tested, graph, step).carry,
                        run_once(trial.reference, graph, step).carry, share);
  if (spec.form.invariant) check_invariance(trial, graph, step);
}

// Names end in rows, width, inner width, and how many of how many experts a row uses.
void add_experts(std::vector<Case>& cases, const ExpertsCase& spec, std::string_view prefix = "") {
  const auto name = [&](int part) { return quant::info(spec.types[part]).name; };
  const bool alike = spec.types[0] == spec.types[1] && spec.types[0] == spec.types[2];
  const std::string types = alike ? std::string(name(0)) : fmt::format("{}+{}+{}", name(0), name(1), name(2));
  cases.push_back({fmt::format("{}experts/{}/{}/rows-{}/{}x{}/{}-of-{}", prefix, types, spec.form.name, spec.rows,
                               spec.width, spec.inner, spec.used, spec.experts),
                   [spec](Trial& trial) { check_experts(trial, spec); }});
}

struct HeadsCase {
  Type type;
  int rows, heads, inputs, outputs, passed;
};

// `count` columns of each row, from `first` on.
std::vector<float> columns_of(std::span<const float> values, int width, int first, int count) {
  std::vector<float> columns;
  for (size_t row = first; row < values.size(); row += width) {
    columns.insert(columns.end(), &values[row], &values[row] + count);
  }
  return columns;
}

void check_heads(Trial& trial, const HeadsCase& spec) {
  Stacks stacks(trial);
  const graph::Weight matrices = stacks.make(spec.type, spec.inputs, spec.outputs, spec.heads, false).matrix;
  const int head_in = spec.inputs + spec.passed, head_out = spec.outputs + spec.passed;
  const int width_in = spec.heads * head_in, width_out = spec.heads * head_out;
  graph::Graph graph;
  const graph::ValueId x = append(graph, graph::Receive{}, {}, {width_in});
  graph.carry = append(graph, graph::HeadLinear{matrices, spec.passed}, {x}, {width_out});
  const Step step = row_step(spec.rows, make_inputs(trial.random, Inputs::kOrdinary, spec.rows, width_in));
  const std::vector<float> expected = run_once(trial.reference, graph, step).carry;
  std::vector<float> tolerance(expected.size());  // none for the columns that pass
  for (int head = 0; head < spec.heads; ++head) {
    const std::vector<float> of_head =
        projection_tolerance(matrices->slice(head), columns_of(step.carry, width_in, head * head_in, spec.inputs),
                             columns_of(expected, width_out, head * head_out, spec.outputs));
    for (int64_t row = 0; row < spec.rows; ++row) {
      std::copy_n(&of_head[row * spec.outputs], spec.outputs, &tolerance[row * width_out + int64_t{head} * head_out]);
    }
  }
  trial.expect_near("heads", width_out, run_once(trial.tested, graph, step).carry, expected, tolerance);
}

// Names end in rows, and heads x inputs x outputs + passed columns.
void add_heads(std::vector<Case>& cases, const HeadsCase& spec, std::string_view prefix = "") {
  cases.push_back({fmt::format("{}experts/heads/{}/rows-{}/{}x{}x{}+{}", prefix, quant::info(spec.type).name, spec.rows,
                               spec.heads, spec.inputs, spec.outputs, spec.passed),
                   [spec](Trial& trial) { check_heads(trial, spec); }});
}

constexpr std::array<Type, 3> all_of(Type type) { return {type, type, type}; }

// Float weights leave little tolerance, in which a wrong score cannot hide.
void add_routing_cases(std::vector<Case>& cases, int rows) {
  const auto add = [&](const Form& form, int experts, int used) {
    add_experts(cases, {form, all_of(Type::kF16), rows, 70, 37, experts, used});
  };
  add(kFused, 33, 3);
  add(kClamped, 9, 4);
  add(kScaled, 130, 8);
  add(kGrouped, 40, 5);
  add(kHeld, 12, 7);
  add(kHeld, 6, 1);
  add(kHeldShared, 9, 4);
  add({.name = "best-in-group", .routing = {.renormalise = false, .scale = 16, .groups = 8, .groups_used = 3}}, 160, 6);
  add({.name = "choice-bias", .choice_bias = true}, 7, 2);
  add({.name = "sigmoid", .routing = {.scoring = Scoring::kSigmoid, .renormalise = false}}, 5, 1);
  add({.name = "ties", .logits = Logits::kTied}, 70, 10);
  add({.name = "tied-groups", .routing = {.groups = 6, .groups_used = 2}, .logits = Logits::kTied}, 18, 4);
  add({.name = "outliers", .inputs = Inputs::kOutliers}, 4, 2);
  add({.name = "gelu", .activation = Activation::kGelu, .biases = true}, 3, 3);
  add({.name = "sigmoid-gate", .activation = Activation::kSigmoid}, 3, 2);
  add({.name = "tanh", .activation = Activation::kTanh}, 1, 1);
  add_experts(cases, {kPlain, all_of(Type::kF16), rows, 40, 8, rows == 1 ? 512 : 600, rows == 1 ? 10 : 14});
}

void add_quick_cases(std::vector<Case>& cases) {
  for (const quant::TypeInfo& info : quant::all_types()) {
    const bool wide = info.block_values > 32;
    for (const int rows : {1, 9}) {
      add_experts(cases,
                  {rows == 1 ? kFused : kPlain, all_of(info.type), rows, wide ? 256 : 160, wide ? 256 : 96, 3, 2});
    }
  }
  for (const int rows : {1, 11}) {
    add_routing_cases(cases, rows);
    add_experts(cases, {kClamped, {Type::kQ4_K, Type::kQ8_0, Type::kQ5_0}, rows, 256, 96, 4, 2});
    add_experts(cases, {kFused, {Type::kQ4_K, Type::kQ4_K, Type::kF16}, rows, 512, 44, 4, 2});
  }
  add_experts(cases, {kFused, {Type::kQ4_K, Type::kQ4_K, Type::kQ6_K}, 3, 768, 512, 5, 2});
  add_experts(cases, {kClamped, all_of(Type::kQ4_0), 2, 4800, 32, 3, 2});
  add_experts(cases, {kScaled, all_of(Type::kQ4_0), 1, 64, 4384, 5, 4});
  add_experts(cases, {kShared, {Type::kIQ2_XS, Type::kIQ2_XS, Type::kIQ3_S}, 1, 256, 256, 3, 2});
  for (const int rows : {1, 3, 9}) {
    add_experts(cases, {kShared, {Type::kQ4_K, Type::kQ4_K, Type::kQ5_0}, rows, 256, 160, 5, rows == 1 ? 4 : 2});
    add_experts(cases, {kScoredShared, all_of(Type::kF16), rows, 70, 37, 12, 8});
  }
  add_experts(cases, {kFused, all_of(Type::kQ8_0), 150, 288, 160, 6, 2});
  for (const int rows : {40, 60, 75, 90, 110, 300}) {
    add_experts(cases, {{.name = "alike", .logits = Logits::kAlike}, all_of(Type::kF16), rows, 40, 24, 6, 1});
  }
  add_experts(cases, {kInvariant, all_of(Type::kQ5_0), 70, 160, 96, 4, 2});
  for (const int rows : {1, 3, 21}) {
    add_heads(cases, {Type::kQ8_0, rows, 3, 128, 80, 64});
    add_heads(cases, {Type::kBF16, rows, 5, 37, 19, rows == 1 ? 0 : 2});
  }
  add_heads(cases, {Type::kQ4_K, 1, 2, 512, 37, 0});
  add_heads(cases, {Type::kQ4_K, 140, 2, 256, 32, 0});
}

void add_large_cases(std::vector<Case>& cases) {
  constexpr std::array kMix{Type::kQ4_K, Type::kQ4_K, Type::kQ6_K};
  for (const int rows : {1, 3, 32}) add_experts(cases, {kFused, kMix, rows, 2048, 768, 128, 8}, "large/");
  for (const int rows : {1, 24}) add_experts(cases, {kClamped, all_of(Type::kMXFP4), rows, 2880, 2880, 8, 4}, "large/");
  for (const int rows : {1, 2}) add_experts(cases, {kScoredShared, kMix, rows, 2048, 512, 256, 8}, "large/");
  for (const int rows : {1, 2, 300}) add_experts(cases, {kHeldShared, kMix, rows, 2048, 768, 96, 8}, "large/");
  add_experts(cases, {kFused, kMix, 700, 2048, 256, 40, 8}, "large/");
  add_experts(cases, {kGrouped, all_of(Type::kQ8_0), 2100, 512, 160, 256, 8}, "large/");
  add_experts(cases, {kFused, kMix, 1, 4096, 14336, 3, 2}, "large/");
  add_experts(cases, {kInvariant, kMix, 200, 2048, 512, 16, 4}, "large/");
  for (const int rows : {1, 300}) {
    add_heads(cases, {Type::kQ8_0, rows, 16, 128, 512, 64}, "large/");
    add_heads(cases, {Type::kQ4_K, rows, 16, 512, 128, 0}, "large/");
  }
}

}  // namespace mixture
}  // namespace

void add_experts_cases(std::vector<Case>& cases, Size size) {
  mixture::add_quick_cases(cases);
  if (size == Size::kLarge) mixture::add_large_cases(cases);
}

}  // namespace ridge::backends::check
