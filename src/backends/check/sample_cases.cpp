#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <optional>

#include "backends/check/cases.h"
#include "backends/check/trial.h"
#include "backends/common/more_samplers.h"
#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge::backends::check {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

enum class Logits {
  kOrdinary,
  kTied,    // whole numbers, so that every threshold falls on a tie
  kOffset,  // far below zero, with some at -infinity
  kBroken,  // in turn a NaN, a +infinity, nothing but -infinity, and an ordinary row
};

enum class Mask { kNone, kHalf, kFew };  // kFew allows 0, 1 or 2 tokens

struct SampleCase {
  std::string_view name;
  Sampling sampling;
  Logits logits = Logits::kOrdinary;
  Mask mask = Mask::kNone;
  int vocabulary = 1003;
  int outputs = 24;
  bool adjusted = false;
  std::optional<MoreSamplers> more;  // of two outputs in three, with Mirostat's second following its first
};

void append_sampler(graph::Graph& graph, graph::ValueId rows) {
  graph.logits = append(graph, graph::SelectRows{}, {rows}, {graph.values[rows].width});
  append(graph, graph::Sample{}, {*graph.logits}, {});
}

std::vector<float> make_logits(Random& random, const SampleCase& spec, int row) {
  std::vector<float> logits = random.normals(spec.vocabulary, spec.vocabulary > 10'000 ? 6 : 2);
  if (row % 5 == 1) logits.back() = std::ranges::max(logits) + 0.5F;
  for (float& logit : logits) {
    if (spec.logits == Logits::kTied) logit = std::min(std::round(logit), 4.0F);
    if (spec.logits == Logits::kOffset) logit = random.below(4) == 0 ? -kInfinity : logit - 300;
  }
  if (spec.logits != Logits::kBroken) return logits;
  if (row % 4 == 0) logits[row == 0 ? spec.vocabulary - 1 : random.below(spec.vocabulary)] = std::nanf("");
  if (row % 4 == 1) logits[random.below(spec.vocabulary)] = kInfinity;
  if (row % 4 == 2) logits.assign(logits.size(), -kInfinity);
  return logits;
}

// Every fourth output has no mask, so that a step mixes both kinds.
std::vector<uint32_t> make_mask(Random& random, const SampleCase& spec, int row) {
  if (spec.mask == Mask::kNone || row % 4 == 3) return {};
  std::vector<uint32_t> mask(ceil_div(spec.vocabulary, 32));
  if (spec.mask == Mask::kHalf) {
    for (uint32_t& word : mask) word = static_cast<uint32_t>(random.bits());
    return mask;
  }
  for (int i = 0; i < row % 4; ++i) {
    const int token = random.below(spec.vocabulary);
    mask[token / 32] |= 1U << token % 32;
  }
  return mask;
}

// In turn none, a few and many, in no order. The likeliest token is always among them, so that they change the pick.
std::vector<Adjustment> make_adjustments(Random& random, std::span<const float> logits, int row) {
  if (row % 3 == 0) return {};
  std::vector<int32_t> tokens = random.permutation(static_cast<int>(logits.size()));
  std::iter_swap(tokens.begin(), std::ranges::find(tokens, std::ranges::max_element(logits) - logits.begin()));
  tokens.resize(row % 3 == 1 ? 3 : 333);
  std::vector<Adjustment> adjustments;
  adjustments.reserve(tokens.size());
  for (const int32_t token : tokens) {
    const float bias = random.below(5) == 0 ? -kInfinity : random.uniform(-4, 4);
    adjustments.push_back({token, bias, random.uniform(0.5F, 2), random.uniform(-1, 3)});
  }
  return adjustments;
}

// Sums of probabilities differ in their last bits between backends. This moves each draw, and if need be top-p, until
// the reference picks the same token whichever way both are nudged. Then there is one right answer.
void settle_draws(Trial& trial, Program& reference, Step& step) {
  constexpr float kNudge = 1e-4F;
  std::vector<bool> unsettled(step.outputs.size(), true);
  for (int attempt = 0; attempt < 100; ++attempt) {
    for (size_t i = 0; i < unsettled.size(); ++i) {
      if (!unsettled[i]) continue;
      step.outputs[i].draw = trial.random.uniform(2 * kNudge, 1 - 2 * kNudge);
      if (attempt > 0 && step.outputs[i].sampling.top_p < 1) step.outputs[i].sampling.top_p += 3 * kNudge;
    }
    const std::vector<int32_t> tokens = run_step(reference, step).tokens;
    unsettled.assign(unsettled.size(), false);
    for (int corner = 0; corner < 4; ++corner) {
      Step nudged = step;
      for (Output& output : nudged.outputs) {
        output.draw += corner % 2 == 0 ? kNudge : -kNudge;
        if (output.sampling.top_p < 1) output.sampling.top_p += corner < 2 ? kNudge : -kNudge;
      }
      const std::vector<int32_t> others = run_step(reference, nudged).tokens;
      for (size_t i = 0; i < unsettled.size(); ++i) unsettled[i] = unsettled[i] || others[i] != tokens[i];
    }
    if (std::find(unsettled.begin(), unsettled.end(), true) == unsettled.end()) return;
  }
  throw Error("found no draws that are clear of the boundaries between tokens");
}

void expect_samples(Trial& trial, std::string_view what, StepResult actual, StepResult expected) {
  trial.expect_tokens(what, actual.tokens, expected.tokens);
  for (size_t i = 0; i < std::min(actual.logprobs.size(), expected.tokens.size()); ++i) {
    if (expected.tokens[i] == kNoToken) actual.logprobs[i] = expected.logprobs[i] = 0;
  }
  trial.expect_near(fmt::format("log-probabilities of {}", what), 1, actual.logprobs, expected.logprobs,
                    std::vector<float>(expected.logprobs.size(), 3e-4F));
  if (expected.drawn_probabilities.empty() && actual.drawn_probabilities.empty()) return;
  trial.expect_near_rms(fmt::format("drawn probabilities of {}", what), 1, actual.drawn_probabilities,
                        expected.drawn_probabilities, 1e-3F);
}

std::vector<MoreSamplers> make_more(const SampleCase& spec) {
  std::vector<MoreSamplers> all(spec.outputs, spec.more.value_or(MoreSamplers{}));
  for (int row = 0; row < spec.outputs; ++row) all[row].follows = all[row].mirostat != 0 && row % 3 == 1;
  return all;
}

void check_sample(Trial& trial, const SampleCase& spec) {
  graph::Graph graph;
  append_sampler(graph, append(graph, graph::Receive{}, {}, {spec.vocabulary}));
  Step step = row_step(spec.outputs, {});
  std::vector<std::vector<uint32_t>> masks(spec.outputs);
  std::vector<std::vector<Adjustment>> adjustments(spec.outputs);
  const std::vector<MoreSamplers> more = make_more(spec);
  for (int row = 0; row < spec.outputs; ++row) {
    const std::vector<float> logits = make_logits(trial.random, spec, row);
    step.carry.insert(step.carry.end(), logits.begin(), logits.end());
    masks[row] = make_mask(trial.random, spec, row);
    if (spec.adjusted) adjustments[row] = make_adjustments(trial.random, logits, row);
    step.outputs.push_back({row, row % 8 == 7 ? Sampling{} : spec.sampling, 0, masks[row], adjustments[row],
                            spec.more && row % 3 != 2 ? &more[row] : nullptr});
  }
  const auto reference = trial.reference.load(graph, {.max_rows = spec.outputs, .max_outputs = spec.outputs});
  if (spec.sampling.temperature > 0) settle_draws(trial, *reference, step);
  expect_samples(trial, "the step", run_once(trial.tested, graph, step), run_step(*reference, step));
}

// Logits so alike that a filter keeps thousands, as those of random weights are. No draw is then clear of a boundary,
// so the token must lie between those of two nearby draws, and its probability must imply the reference's total.
void check_flat(Trial& trial, const SampleCase& spec) {
  constexpr float kNudge = 3e-4F;
  graph::Graph graph;
  append_sampler(graph, append(graph, graph::Receive{}, {}, {spec.vocabulary}));
  const std::vector<float> logits = trial.random.normals(spec.vocabulary * spec.outputs, 1);
  const MoreSamplers more = spec.more.value_or(MoreSamplers{});
  Step step = row_step(spec.outputs, logits);
  for (int row = 0; row < spec.outputs; ++row) {
    step.outputs.push_back(
        {.row = row, .sampling = spec.sampling, .draw = trial.random.uniform(0.01F, 0.99F), .more = &more});
  }
  const StepResult actual = run_once(trial.tested, graph, step);
  for (Output& output : step.outputs) output.draw -= kNudge;
  const StepResult before = run_once(trial.reference, graph, step);
  for (Output& output : step.outputs) output.draw += 2 * kNudge;
  const StepResult after = run_once(trial.reference, graph, step);
  std::vector<int32_t> nearest;
  std::vector<float> totals, expected_totals;
  for (int row = 0; row < spec.outputs; ++row) {
    const auto total_of = [&](const StepResult& result) {
      const float logit = logits.at(size_t{1} * row * spec.vocabulary + result.tokens.at(row));
      return std::exp(logit / spec.sampling.temperature) / result.drawn_probabilities.at(row);
    };
    nearest.push_back(std::clamp(actual.tokens.at(row), before.tokens[row], after.tokens[row]));
    totals.push_back(total_of(actual));
    expected_totals.push_back(total_of(before));
  }
  trial.expect_tokens("the step", actual.tokens, nearest);
  trial.expect_near_rms("the mass that is left", 1, totals, expected_totals, kNudge);
}

// A token's row of the table is the next logits. Each step takes its tokens from the one still in flight. With
// `masked`, a program that can sample later gets each step's masks only once the step before has been collected.
void check_feedback(Trial& trial, int sequences, bool masked) {
  constexpr int kVocabulary = 160;
  constexpr int kSteps = 6;
  graph::Graph graph;
  append_sampler(graph,
                 append_table(graph, trial.weights, trial.random.normals(kVocabulary * kVocabulary), kVocabulary));
  const ProgramOptions options{.max_rows = sequences, .max_spans = sequences, .max_outputs = sequences};
  const auto tested = trial.tested.load(graph, options);
  const auto reference = trial.reference.load(graph, options);
  std::vector<StepResult> expected;
  for (int index = 0; index < kSteps; ++index) {
    Step step;
    for (const int32_t source : trial.random.permutation(sequences)) {
      const bool known = index == 0 || (source == 1 && index % 2 == 0);
      step.outputs.push_back({.row = static_cast<int32_t>(step.tokens.size())});
      step.tokens.push_back(known ? trial.random.below(kVocabulary) : sampled_token(source));
      step.spans.push_back({index, 1, {}});
    }
    const std::vector<uint32_t> mask = make_mask(trial.random, {.mask = masked ? Mask::kHalf : Mask::kNone}, 0);
    Step unmasked = step;
    unmasked.sample_later = masked && tested->traits().samples_later;
    step.outputs.back().mask = mask;
    expected.push_back(run_step(*reference, step));
    tested->submit(unmasked.sample_later ? unmasked : step);
    if (index > 0) expect_samples(trial, fmt::format("step {}", index - 1), tested->collect(), expected[index - 1]);
    if (unmasked.sample_later) tested->sample(step.outputs);
  }
  expect_samples(trial, "the last step", tested->collect(), expected.back());
}

constexpr Sampling kEveryFilter{0.8F, 40, 0.9F, 0.05F};

// A GPU gives an output of 1,003 logits one block, and one of 4,400 or more several.
void add_shaped_cases(std::vector<Case>& cases, Size size) {
  constexpr Sampling kNoTopK{0.8F, 0, 0.9F, 0.05F};
  constexpr MoreSamplers kAll{.top_n_sigma = 3, .typical_p = 0.8F, .xtc_threshold = 0.03F};
  const auto mirostat = [](int version, float limit) {
    return MoreSamplers{.mirostat = version, .mirostat_tau = 3, .mirostat_eta = 0.6F, .surprise_limit = limit};
  };
  const auto add = [&cases](SampleCase spec, const MoreSamplers& more, int outputs, int vocabulary,
                            void (*check)(Trial&, const SampleCase&) = check_sample, std::string_view prefix = "") {
    spec.outputs = outputs;
    spec.vocabulary = vocabulary;
    spec.more = more;
    cases.push_back({fmt::format("{}sample/shaped/{}/{}-of-{}", prefix, spec.name, outputs, vocabulary),
                     [spec, check](Trial& trial) { check(trial, spec); }});
  };
  add({"top-n-sigma", {3}, Logits::kOffset, Mask::kHalf}, {.top_n_sigma = 1.5F}, 5, 1003);
  add({"typical", {2}}, {.typical_p = 0.4F}, 5, 1003);
  add({"typical-unlisted", {2}}, {.typical_p = 0.4F}, 3, 4404);
  add({.name = "typical-adjusted", .sampling = {2}, .adjusted = true}, {.typical_p = 0.4F}, 3, 4404);
  add({"typical-ties", {2, 200}, Logits::kTied}, {.typical_p = 0.6F}, 3, 1003);
  add({"typical-greedy", {}, Logits::kTied}, {.typical_p = 0.1F}, 3, 1003);
  add({"xtc", {1, 0, 1, 0.02F}}, {.xtc_threshold = 0.02F}, 5, 1003);
  add({"all-narrow-mask", kEveryFilter, Logits::kOrdinary, Mask::kFew}, kAll, 8, 1003);
  add({"mirostat-1-few", {1.5F}, Logits::kOrdinary, Mask::kFew}, mirostat(1, 6), 8, 7);
  add({"mirostat-1-ties", {1}, Logits::kTied}, mirostat(1, 9), 2, 1003);
  add({"mirostat-2-nan", {1}, Logits::kBroken}, mirostat(2, 6), 5, 1003);
  add({.name = "all-adjusted", .sampling = kEveryFilter, .mask = Mask::kHalf, .adjusted = true}, kAll, 3, 4400);
  add({.name = "all-without-top-k", .sampling = kNoTopK, .mask = Mask::kHalf, .adjusted = true}, kAll, 3, 4400);
  add({"mirostat-1", {0.7F}, Logits::kOffset}, mirostat(1, 10), 2, 4400);
  add({"mirostat-2", {0.7F}, Logits::kOffset, Mask::kHalf}, mirostat(2, 8), 2, 4400);

  const std::vector<std::pair<SampleCase, MoreSamplers>> flat{{{"flat-top-p", {0.8F, 0, 0.5F, 0.001F}}, {}},
                                                              {{"flat-all", {0.8F, 3000, 0.9F, 0.05F}}, kAll},
                                                              {{"flat-mirostat-1", {1}}, mirostat(1, 13)}};
  for (const auto& [spec, more] : flat) add(spec, more, 1, 17'001, check_flat);
  add({"flat-typical-xtc", kNoTopK}, {.typical_p = 0.9F, .xtc_threshold = 0.4F}, 1, 17'004, check_flat);
  if (size != Size::kLarge) return;
  for (const int outputs : {1, 7, 70}) {
    const int vocabulary = outputs == 70 ? 32'003 : 152'064;
    const auto add_large = [&](const SampleCase& spec, const MoreSamplers& more, decltype(&check_flat) check) {
      add(spec, more, outputs, vocabulary, check, "large/");
    };
    add_large({"flat-typical", kNoTopK}, {.typical_p = 0.9F}, check_flat);
    add_large({"flat-top-n-sigma", kNoTopK}, {.top_n_sigma = 4}, check_flat);
    add_large({"flat-mirostat-2", {1}}, mirostat(2, 16), check_flat);
    add_large({.name = "all", .sampling = kEveryFilter, .mask = Mask::kHalf, .adjusted = true}, kAll, check_sample);
    add_large({.name = "typical-adjusted", .sampling = {1}, .adjusted = true}, {.typical_p = 0.6F}, check_sample);
    add_large({"mirostat-1", {1.5F}}, mirostat(1, 12), check_sample);
  }
}

}  // namespace

void add_sample_cases(std::vector<Case>& cases, Size size) {
  const auto add = [&cases](const SampleCase& spec, std::string_view prefix = "") {
    cases.push_back({fmt::format("{}sample/{}/{}x{}", prefix, spec.name, spec.outputs, spec.vocabulary),
                     [spec](Trial& trial) { check_sample(trial, spec); }});
  };
  add({"greedy", {}});
  add({"greedy-ties", {}, Logits::kTied});
  add({"greedy-mask", {}, Logits::kOrdinary, Mask::kHalf});
  add({"greedy-narrow-mask", {}, Logits::kOffset, Mask::kFew});
  add({"greedy-nan", {}, Logits::kBroken});
  add({"temperature", {0.7F}});
  add({"low-temperature", {1e-3F}, Logits::kOffset});
  add({"top-k", {5, 3}});
  add({"top-k-of-1", {1, 1}});
  add({"top-k-past-vocabulary", {1, 50}, Logits::kOrdinary, Mask::kNone, 7});
  add({"top-k-ties", {2, 3}, Logits::kTied});
  add({"top-p", {5, 0, 0.3F}});
  add({"top-p-ties", {2, 0, 0.8F}, Logits::kTied});
  add({"top-k-then-top-p", {5, 6, 0.6F}});
  add({"min-p", {5, 0, 1, 0.3F}});
  add({"every-filter", kEveryFilter, Logits::kOffset});
  add({"every-filter-mask", kEveryFilter, Logits::kOrdinary, Mask::kHalf});
  add({"every-filter-narrow-mask", kEveryFilter, Logits::kOrdinary, Mask::kFew});
  add({"every-filter-nan", kEveryFilter, Logits::kBroken, Mask::kHalf});
  add({"greedy", {}, Logits::kOrdinary, Mask::kNone, 151'937, 2});
  add({"top-p", {0.7F, 0, 0.8F}, Logits::kOrdinary, Mask::kHalf, 50'257, 1});
  add({"every-filter", kEveryFilter, Logits::kOrdinary, Mask::kNone, 50'257, 2});
  for (const int sequences : {1, 5}) {
    cases.push_back({fmt::format("sample/feedback/{}-sequences", sequences),
                     [sequences](Trial& trial) { check_feedback(trial, sequences, false); }});
  }
  cases.push_back({"sample/feedback/masks", [](Trial& trial) { check_feedback(trial, 3, true); }});
  add({.name = "greedy-adjusted", .adjusted = true});
  add({.name = "every-filter-adjusted", .sampling = kEveryFilter, .mask = Mask::kHalf, .adjusted = true});
  add_shaped_cases(cases, size);
  if (size != Size::kLarge) return;
  add({"temperature", {0.7F}, Logits::kOrdinary, Mask::kHalf, 128'256, 9}, "large/");
  add({"every-filter", kEveryFilter, Logits::kOrdinary, Mask::kHalf, 262'147, 9}, "large/");
}

}  // namespace ridge::backends::check
