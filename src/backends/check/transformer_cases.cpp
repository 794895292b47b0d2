// A whole small transformer: what single operations cannot show, such as buffers reused too early.
#include <fmt/core.h>

#include <cmath>
#include <map>

#include "backends/check/cases.h"
#include "backends/check/sequences.h"
#include "backends/check/trial.h"
#include "base/arithmetic.h"
#include "graph/fusion.h"

namespace ridge::backends::check {
namespace {

using graph::ValueId;
using quant::Type;

struct Mix {
  std::string_view name;
  Type most;
  Type rest;  // the value and down projections, and the embedding, which is also the head
  int width;
  float tolerance;  // as a share of a row's root mean square: some ten roundings in series, at seven deviations
  std::optional<Type> second = {};  // of the key and up projections, where it is not `most`
};

constexpr Mix kKMix{"Q4_K_M", Type::kQ4_K, Type::kQ6_K, 256, 0.15F};
// As Unsloth's dynamic mixes, where the matrices of one fused projection differ in type.
constexpr Mix kDynamicMix{"UD", Type::kIQ4_XS, Type::kQ3_K, 256, 0.15F, Type::kIQ3_S};
constexpr Mix kLegacyMix{"Q5_0", Type::kQ5_0, Type::kQ8_0, 96, 0.15F};
constexpr Mix kHalfMix{"F16", Type::kF16, Type::kF16, 96, 0.05F};
constexpr Mix kBf16Mix{"BF16", Type::kBF16, Type::kF32, 96, 0.05F};

constexpr int kModelVocabulary = 301;
constexpr int kModelPages = 8;

class TransformerBuilder {
 public:
  TransformerBuilder(Trial& trial, const Mix& mix, bool fused) : trial_(trial), mix_(mix), fused_(fused) {}

  graph::Graph build() {
    graph_.caches = {{graph::CacheKind::kFull, kLayers, kKvHeads, kHeadDim}};
    const graph::Weight table = trial_.weights.random(mix_.rest, mix_.width, kModelVocabulary, 1);
    ValueId x = append(graph_, graph::Embed{table}, {}, {mix_.width});
    for (int layer = 0; layer < kLayers; ++layer) x = feed_forward(attention(x, layer));
    graph_.hidden = normalize(append(graph_, graph::SelectRows{}, {x}, {mix_.width}), trial_.weights.norm(mix_.width));
    graph_.logits = append(graph_, graph::Linear{{{table}}}, {*graph_.hidden}, {kModelVocabulary});
    append(graph_, graph::Sample{}, {*graph_.logits}, {});
    return fused_ ? graph::select_rows_early(graph_) : graph_;
  }

 private:
  static constexpr int kLayers = 2;
  static constexpr int kHeads = 4;
  static constexpr int kKvHeads = 2;
  static constexpr int kHeadDim = 64;
  static constexpr int kInner = 512;

  Type second_type() const { return mix_.second.value_or(mix_.most); }

  graph::Projection projection(Type type, int columns, int outputs) {
    return {trial_.weights.random(type, columns, outputs, 1 / std::sqrt(static_cast<float>(columns)))};
  }

  ValueId normalize(ValueId x, const graph::Norm& norm) {
    return append(graph_, graph::RmsNorm{norm}, {x}, {mix_.width});
  }

  ValueId project(ValueId x, const graph::Projection& part) {
    return append(graph_, graph::Linear{{part}}, {x}, {static_cast<int>(part.matrix->rows())});
  }

  ValueId add_projection(ValueId residual, ValueId x, Type type) {
    const graph::Projection part = projection(type, graph_.values[x].width, mix_.width);
    if (fused_) return append(graph_, graph::Linear{.parts = {part}, .residual = true}, {x, residual}, {mix_.width});
    return append(graph_, graph::Add{}, {residual, project(x, part)}, {mix_.width});
  }

  ValueId attention(ValueId x, int layer) {
    const std::vector widths{kHeads * kHeadDim, kKvHeads * kHeadDim, kKvHeads * kHeadDim};
    const graph::Linear qkv{
        {projection(mix_.most, mix_.width, widths[0]), projection(second_type(), mix_.width, widths[1]),
         projection(mix_.rest, mix_.width, widths[2])},
        trial_.weights.norm(mix_.width)};
    std::vector<ValueId> inputs;
    inputs.reserve(widths.size());
    const ValueId source = fused_ ? append(graph_, qkv, {x}, widths) : normalize(x, *qkv.norm);
    for (int part = 0; part < 3; ++part) inputs.push_back(fused_ ? source + part : project(source, qkv.parts[part]));
    graph::Rope rope;
    for (int i = 0; i < kHeadDim / 2; ++i) rope.frequencies.push_back(std::exp2(-0.4F * static_cast<float>(i)));
    const graph::Attention node{
        .heads = kHeads, .slot = layer, .scale = 0.125F, .rope = std::make_shared<const graph::Rope>(rope)};
    return add_projection(x, append(graph_, node, inputs, {widths[0]}), mix_.most);
  }

  ValueId feed_forward(ValueId x) {
    const graph::Linear both{{projection(mix_.most, mix_.width, kInner), projection(second_type(), mix_.width, kInner)},
                             trial_.weights.norm(mix_.width),
                             graph::Activation::kSilu};
    if (fused_) return add_projection(x, append(graph_, both, {x}, {kInner}), mix_.rest);
    const ValueId normed = normalize(x, *both.norm);
    const std::vector factors{project(normed, both.parts[0]), project(normed, both.parts[1])};
    return add_projection(x, append(graph_, graph::Gate{}, factors, {kInner}), mix_.rest);
  }

  Trial& trial_;
  Mix mix_;
  bool fused_;
  graph::Graph graph_;
};

ProgramOptions transformer_options(int outputs) {
  return {.max_rows = 96, .max_spans = 3, .max_outputs = outputs, .max_context = 256, .pages = {kModelPages}};
}

std::vector<int32_t> random_tokens(Random& random, int count) {
  std::vector<int32_t> tokens(count);
  for (int32_t& token : tokens) token = random.below(kModelVocabulary);
  return tokens;
}

// Appends a span whose last `outputs` rows are wanted.
void add_span(Step& step, PagePool& pool, Sequence& sequence, std::span<const int32_t> tokens, int outputs) {
  step.spans.push_back(pool.extend(sequence, static_cast<int>(tokens.size())));
  step.tokens.insert(step.tokens.end(), tokens.begin(), tokens.end());
  for (int left = outputs; left > 0; --left) step.outputs.push_back({static_cast<int32_t>(step.tokens.size()) - left});
}

// Steps of the same shape come more than once, as a backend may record one and replay it.
void check_transformer(Trial& trial, const Mix& mix, bool fused) {
  const graph::Graph graph = TransformerBuilder(trial, mix, fused).build();
  const auto tested = trial.tested.load(graph, transformer_options(6));
  const auto reference = trial.reference.load(graph, transformer_options(6));
  PagePool pool(trial.random, kModelPages);
  Sequence sequences[3];
  const std::vector<std::vector<int>> schedule{{41}, {21}, {1}, {1}, {1}, {1, 70, 2}, {1, 1, 1}, {1, 1, 1}, {1}};
  for (size_t index = 0; index < schedule.size(); ++index) {
    Step step{.want_logits = index > 0, .want_hidden = index > 0};
    for (size_t i = 0; i < schedule[index].size(); ++i) {
      const int rows = schedule[index][i];
      add_span(step, pool, sequences[i], random_tokens(trial.random, rows), index == 0 ? 0 : std::min(rows, 2));
    }
    const StepResult actual = run_step(*tested, step);
    const StepResult expected = run_step(*reference, step);
    if (step.outputs.empty()) continue;
    const std::string what = fmt::format("step {}", index);
    trial.expect_near_rms(what + " hidden", mix.width, actual.hidden, expected.hidden, mix.tolerance);
    trial.expect_near_rms(what + " logits", kModelVocabulary, actual.logits, expected.logits, mix.tolerance);
  }
}

void check_observer(Trial& trial) {
  using Seen = std::map<std::string, std::vector<float>>;
  const graph::Graph graph = TransformerBuilder(trial, kHalfMix, true).build();
  PagePool pool(trial.random, kModelPages);
  Sequence sequence;
  Step step;
  add_span(step, pool, sequence, random_tokens(trial.random, 5), 2);
  const auto observe = [&](Backend& backend) {
    Seen seen;
    ProgramOptions options = transformer_options(2);
    options.observer = [&seen](const graph::Node& node, int output, std::span<const float> values) {
      seen[fmt::format("{} output {}", node.name, output)].assign(values.begin(), values.end());
    };
    run_step(*backend.load(graph, options), step);
    return seen;
  };
  Seen actual = observe(trial.tested);
  for (const auto& [name, values] : observe(trial.reference)) {
    trial.expect_near_rms(name, std::ssize(values), actual[name], values, kHalfMix.tolerance);
  }
}

// One text goes through the tested backend alone and in large chunks, then in odd chunks among other sequences.
void check_batch_invariance(Trial& trial, const Mix& mix) {
  const graph::Graph graph = TransformerBuilder(trial, mix, true).build();
  ProgramOptions options = transformer_options(96);
  options.batch_invariant = true;
  const std::vector<int32_t> text = random_tokens(trial.random, 135);
  const auto logits_of = [&](const std::vector<int>& chunks, bool crowded) {
    const auto program = trial.tested.load(graph, options);
    PagePool pool(trial.random, kModelPages);
    Sequence sequence, before, after;
    std::vector<float> logits;
    for (size_t index = 0; index < chunks.size(); ++index) {
      Step step{.want_logits = true};
      if (crowded && index % 2 == 0) add_span(step, pool, before, random_tokens(trial.random, 13), 0);
      add_span(step, pool, sequence, std::span(text).subspan(sequence.length, chunks[index]), chunks[index]);
      if (crowded && index % 3 == 0) add_span(step, pool, after, random_tokens(trial.random, 1), 0);
      const StepResult result = run_step(*program, step);
      logits.insert(logits.end(), result.logits.begin(), result.logits.end());
    }
    return logits;
  };
  const std::vector<float> alone = logits_of({96, 39}, false);
  trial.expect_near_rms("logits", kModelVocabulary, logits_of({1, 1, 7, 3, 53, 1, 67, 1, 1}, true), alone, 0);
}

// A sequence generates three tokens alone, and then among 2 and 10 others. Its keys fill more than one split.
void check_generated_invariance(Trial& trial, const Mix& mix) {
  constexpr int kDepth = 400, kMostSequences = 11;
  const graph::Graph graph = TransformerBuilder(trial, mix, true).build();
  const int pages = ceil_div(kDepth, graph::kPageTokens) + 2 * kMostSequences;
  const ProgramOptions options{kDepth, kMostSequences, kMostSequences, 2 * kDepth, {pages}, true};
  const auto tested = trial.tested.load(graph, options);
  const auto reference = trial.reference.load(graph, options);
  PagePool pool(trial.random, pages);
  Sequence prompted;
  Step prompt;
  add_span(prompt, pool, prompted, random_tokens(trial.random, kDepth), 0);
  run_step(*tested, prompt);
  run_step(*reference, prompt);
  const std::vector<int32_t> text = random_tokens(trial.random, 3);
  const auto logits_of = [&](Program& program, int others) {
    std::vector<Sequence> sequences(others + 1);
    sequences.back() = prompted;
    std::vector<float> logits;
    for (const int32_t& token : text) {
      Step step{.want_logits = true, .generated = true};
      for (int i = 0; i < others; ++i) add_span(step, pool, sequences[i], random_tokens(trial.random, 1), 1);
      add_span(step, pool, sequences.back(), {&token, 1}, 1);
      const StepResult result = run_step(program, step);
      logits.insert(logits.end(), result.logits.end() - kModelVocabulary, result.logits.end());
    }
    return logits;
  };
  const std::vector<float> alone = logits_of(*tested, 0);
  trial.expect_near_rms("logits", kModelVocabulary, alone, logits_of(*reference, 0), mix.tolerance);
  for (const int others : {2, kMostSequences - 1}) {
    trial.expect_near_rms(fmt::format("logits among {}", others), kModelVocabulary, logits_of(*tested, others), alone,
                          0);
  }
}

}  // namespace

void add_transformer_cases(std::vector<Case>& cases) {
  for (const Mix& mix : {kKMix, kLegacyMix, kHalfMix, kBf16Mix}) {
    for (const bool fused : {false, true}) {
      cases.push_back({fmt::format("transformer/{}/{}", mix.name, fused ? "fused" : "unfused"),
                       [mix, fused](Trial& trial) { check_transformer(trial, mix, fused); }});
    }
    cases.push_back(
        {fmt::format("batch_invariance/{}", mix.name), [mix](Trial& trial) { check_batch_invariance(trial, mix); }});
  }
  cases.push_back({"transformer/UD/fused", [](Trial& trial) { check_transformer(trial, kDynamicMix, true); }});
  cases.push_back({"generated/transformer", [](Trial& trial) { check_generated_invariance(trial, kLegacyMix); }});
  // This mix's rows are wide enough for a card to chain its matvecs, which would change the bits.
  cases.push_back({"generated/transformer/Q4_K_M", [](Trial& trial) { check_generated_invariance(trial, kKMix); }});
  cases.push_back({"transformer/observer", check_observer});
}

}  // namespace ridge::backends::check
