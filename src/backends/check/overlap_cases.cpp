// A backend may replay recorded steps, overlap neighbouring kernels and keep two steps in flight. An observer stops all
// of that, since it sees each node end before the next starts. The two ways must give the same bits.
#include <fmt/core.h>

#include <cmath>

#include "backends/check/cases.h"
#include "backends/check/sequences.h"
#include "backends/check/trial.h"
#include "base/arithmetic.h"

namespace ridge::backends::check {
namespace {

struct OverlapCase {
  quant::Type type;
  int sequences;
  int width = 256;
  int layers = 1;
  int prompt = 9;
  int steps = 7;  // enough for a backend that alternates two buffers to record a step for each, and replay it again
};

constexpr int kOverlapVocabulary = 211;

graph::Graph fused_decoder(Trial& trial, const OverlapCase& spec) {
  constexpr int kHeadDim = 64;
  const int width = spec.width, kv_width = width / 4;
  const auto matrix = [&](int rows) {
    return graph::Projection{trial.weights.random(spec.type, width, rows, 1 / std::sqrt(static_cast<float>(width)))};
  };
  graph::Graph graph;
  graph.caches = {{graph::CacheKind::kFull, spec.layers, kv_width / kHeadDim, kHeadDim}};
  graph::ValueId x =
      append(graph, graph::Embed{trial.weights.random(spec.type, width, kOverlapVocabulary, 1)}, {}, {width});
  const auto add_to_x = [&](graph::ValueId input) {
    x = append(graph, graph::Linear{.parts = {matrix(width)}, .residual = true}, {input, x}, {width});
  };
  for (int layer = 0; layer < spec.layers; ++layer) {
    graph::Linear qkv{{matrix(width), matrix(kv_width), matrix(kv_width)}, trial.weights.norm(width)};
    // Attention's output may be rounded to f16 under another scale when it is observed. That shows only near zero.
    qkv.parts[2].bias = trial.weights.floats(std::vector<float>(kv_width, 4), kv_width);
    const graph::ValueId q = append(graph, qkv, {x}, {width, kv_width, kv_width});
    const graph::Attention attention{.heads = width / kHeadDim, .slot = layer, .scale = 0.125F};
    add_to_x(append(graph, attention, {q, q + 1, q + 2}, {width}));
    const graph::Linear gate{{matrix(width), matrix(width)}, trial.weights.norm(width), graph::Activation::kSilu};
    add_to_x(append(graph, gate, {x}, {width}));
  }
  const graph::Linear head{{matrix(kOverlapVocabulary)}, trial.weights.norm(width)};
  graph.logits = append(graph, head, {append(graph, graph::SelectRows{}, {x}, {width})}, {kOverlapVocabulary});
  append(graph, graph::Sample{}, {*graph.logits}, {});
  return graph;
}

// The prompts, and then steps that each feed back what the one before sampled.
std::vector<Step> generation_steps(Trial& trial, const OverlapCase& spec, int pages) {
  PagePool pool(trial.random, pages);
  std::vector<Sequence> sequences(spec.sequences);
  std::vector<Step> steps(spec.steps, Step{.want_logits = true});
  for (Step& step : steps) {
    const bool first = &step == &steps.front();
    for (int i = 0; i < spec.sequences; ++i) {
      step.spans.push_back(pool.extend(sequences[i], first ? spec.prompt : 1));
      for (int row = 0; row < step.spans.back().rows; ++row) {
        step.tokens.push_back(first ? trial.random.below(kOverlapVocabulary) : sampled_token(i));
      }
      step.outputs.push_back({static_cast<int32_t>(step.tokens.size()) - 1, {1}, trial.random.uniform(0, 1)});
    }
  }
  return steps;
}

void check_overlap(Trial& trial, const OverlapCase& spec) {
  const graph::Graph graph = fused_decoder(trial, spec);
  const int context = spec.prompt + spec.steps;
  ProgramOptions options{.max_rows = spec.sequences * spec.prompt,
                         .max_spans = spec.sequences,
                         .max_outputs = spec.sequences,
                         .max_context = context,
                         .pages = {spec.sequences * ceil_div(context, graph::kPageTokens)}};
  const std::vector<Step> steps = generation_steps(trial, spec, options.pages[0]);
  const auto overlapped = trial.tested.load(graph, options);
  options.observer = [](const graph::Node&, int, std::span<const float>) {};
  const auto observed = trial.tested.load(graph, options);

  std::vector<StepResult> expected;
  expected.reserve(steps.size());
  for (const Step& step : steps) expected.push_back(run_step(*observed, step));
  overlapped->submit(steps[0]);
  for (size_t index = 0; index < steps.size(); ++index) {
    if (index + 1 < steps.size()) overlapped->submit(steps[index + 1]);
    const StepResult actual = overlapped->collect();
    const std::string what = fmt::format("step {}", index);
    trial.expect_near_rms(what + " logits", kOverlapVocabulary, actual.logits, expected[index].logits, 0);
    trial.expect_tokens(what, actual.tokens, expected[index].tokens);
  }
}

}  // namespace

void add_overlap_cases(std::vector<Case>& cases, Size size) {
  const auto add = [&cases](const OverlapCase& spec, std::string_view prefix = "") {
    cases.push_back({fmt::format("{}overlap/{}/{}-sequences", prefix, quant::info(spec.type).name, spec.sequences),
                     [spec](Trial& trial) { check_overlap(trial, spec); }});
  };
  add({quant::Type::kQ4_K, 1});
  add({quant::Type::kQ4_K, 3});
  add({quant::Type::kF16, 3});
  add({.type = quant::Type::kQ8_0, .sequences = 10, .prompt = 2});
  if (size != Size::kLarge) return;
  for (const int sequences : {1, 4, 12}) {
    add({quant::Type::kQ4_K, sequences, 2048, 3, 600 / sequences, 80}, "large/");
  }
}

}  // namespace ridge::backends::check
