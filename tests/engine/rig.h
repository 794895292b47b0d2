#pragma once

#include <rapidcheck.h>

#include <numeric>
#include <random>

#include "engine/engine.h"
#include "engine/speculation/speculator.h"
#include "hashing_program.h"

namespace ridge::engine {

using test::HashingProgram;

inline constexpr graph::Cache kFull{.kind = graph::CacheKind::kFull};
inline constexpr graph::Cache kRecurrent{.kind = graph::CacheKind::kRecurrent};
constexpr graph::Cache sliding(int window) { return {.kind = graph::CacheKind::kSlidingWindow, .window = window}; }

// Knows what the program will say, and gets each draft right with some chance, which it owns up to.
class GuessingDrafter final : public Drafter {
 public:
  GuessingDrafter(const HashingProgram& program, float chance) : program_(program), chance_(chance) {}

  Outlook outlook(SequenceId /*id*/, const Sequence& /*sequence*/, int most) override {
    return {std::vector<float>(most, chance_)};
  }
  void draft(std::span<Wish> wishes) override {
    for (Wish& wish : wishes) {
      const Sequence& sequence = *wish.sequence;
      std::vector<Token> tokens = sequence.tokens;
      while (std::ssize(wish.drafts) < wish.count) {
        const float draw = draw_for(sequence.job->request.seed, static_cast<int>(tokens.size()) - 1);
        const Token right = program_.expected(tokens, draw, sequence.prompt_length);
        tokens.push_back(std::bernoulli_distribution(chance_)(random_) ? right : (right + 1) % HashingProgram::kPoison);
        wish.drafts.push_back(tokens.back());
      }
    }
  }
  void forget(SequenceId /*id*/) override {}

 private:
  const HashingProgram& program_;
  float chance_;
  std::mt19937 random_;
};

struct Rig {
  // The pools hold one whole sequence and `spare` more pages.
  Rig(const std::vector<graph::Cache>& caches, const backends::ProgramOptions& step, int spare, bool pipelined = true,
      backends::Traits traits = {}, std::optional<float> acceptance = {})
      : limits(with_pages(caches, step, spare)),
        program(caches, limits, traits),
        engine(program, {caches, limits, HashingProgram::kVocabulary, false, pipelined}) {
    if (acceptance) speculate(std::make_unique<GuessingDrafter>(program, *acceptance));
  }

  // The engine expects a row to add a twentieth to a step, and its clock says that it adds `row_cost`.
  void speculate(std::unique_ptr<Drafter> drafter, double row_cost = 0.05) {
    Speculator::Options options{.max_drafts = 15, .max_sequences = limits.max_spans};
    options.costs.expected.resize(limits.max_outputs);
    std::iota(options.costs.expected.begin(), options.costs.expected.end(), 20);
    options.seconds = [this, row_cost] { return seconds(row_cost); };
    engine.speculate(std::make_unique<Speculator>(std::move(drafter), std::move(options)));
  }

  // Of every step that has been collected.
  double seconds(double row_cost) const {
    double total = 0;
    for (const backends::Step& step : std::span(program.steps).first(program.steps.size() - program.in_flight())) {
      total += 1 + row_cost * static_cast<double>(step.tokens.size() - 1);
    }
    return total;
  }

  static backends::ProgramOptions with_pages(const std::vector<graph::Cache>& caches, backends::ProgramOptions limits,
                                             int spare) {
    for (const auto& cache : caches) {
      limits.pages.push_back(pages_for_sequence(cache, limits.max_context, limits.max_rows) + spare);
    }
    return limits;
  }

  SequenceId start(int prompt_tokens, int max_tokens) {
    const SequenceId id = engine.create();
    engine.start(id, {.prompt = std::vector<Token>(prompt_tokens, 1), .max_tokens = max_tokens});
    return id;
  }

  std::vector<std::pair<SequenceId, Finish>> finishes() {
    std::vector<std::pair<SequenceId, Finish>> order;
    while (engine.busy()) {
      for (const Event& event : engine.step()) {
        if (event.kind == Event::Kind::kFinished) order.emplace_back(event.sequence, event.finish);
      }
    }
    return order;
  }

  // The rows of every step so far.
  size_t rows() const {
    size_t count = 0;
    for (const backends::Step& step : program.steps) count += step.tokens.size();
    return count;
  }

  int used_pages() const { return limits.pages[0] - engine.free_pages(0); }

  backends::ProgramOptions limits;
  HashingProgram program;
  Engine engine;
};

// For property tests.
inline int within(int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); }

// Any mix of caches, small limits, few spare pages, any traits, and drafts or none.
inline Rig random_rig() {
  const int kinds = within(0, 1) == 0 ? 1 : within(2, 7);
  std::vector<graph::Cache> caches;
  if ((kinds & 1) != 0) caches.push_back(kFull);
  if ((kinds & 2) != 0) caches.push_back(sliding(within(1, 130)));
  if ((kinds & 4) != 0) caches.push_back(kRecurrent);
  const int spans = within(1, 4);
  return {caches,
          {.max_rows = within(spans, 90),
           .max_spans = spans,
           .max_outputs = within(spans, 12),
           .max_context = within(60, 300)},
          within(0, 8),
          within(0, 1) == 1,
          {.samples_later = within(0, 1) == 1, .generated_rows_differ = within(0, 1) == 1},
          within(0, 1) == 0 ? std::nullopt : std::optional(0.1F * static_cast<float>(within(4, 10)))};
}

}  // namespace ridge::engine
