#include "engine/engine.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <random>

#include "base/error.h"
#include "rig.h"

namespace ridge::engine {
namespace {

// Drives an engine at random, and checks every event against a model of it that has no pages.
class Shadow {
 public:
  Shadow(Rig& rig, uint32_t seed) : rig_(rig), random_(seed) {}

  void act() {
    if (sequences_.empty() || (sequences_.size() < 5 && below(8) == 0)) sequences_[rig_.engine.create()];
    auto& [id, state] = *std::next(sequences_.begin(), below(static_cast<int>(sequences_.size())));
    const int choice = below(12);
    if (choice == 0) {
      rig_.engine.remove(id);
      sequences_.erase(SequenceId{id});
    } else if (state.request && choice == 1) {
      rig_.engine.cancel(id);
      state.request.reset();
    } else if (state.request) {
      for (int steps = below(12); steps > 0; --steps) step();
    } else if (choice <= 3) {
      sequences_[rig_.engine.fork(id)] = state;
    } else if (choice <= 5) {
      rig_.engine.checkpoint(id);
    } else if (choice <= 7 || std::ssize(state.tokens) >= rig_.engine.context() - 1) {
      state.tokens.resize(below(static_cast<int>(state.tokens.size()) + 1));
      rig_.engine.roll_back(id, static_cast<int>(state.tokens.size()));
    } else {
      start(id, state);
    }
  }

  void finish() {
    while (rig_.engine.busy()) step();
    for (const auto& [id, state] : sequences_) {
      RC_ASSERT(!state.request);
      RC_ASSERT(std::ranges::equal(rig_.engine.tokens(id), state.tokens));
      rig_.engine.remove(id);
    }
    for (int cache = 0; cache < std::ssize(rig_.limits.pages); ++cache) {
      RC_ASSERT(rig_.engine.free_pages(cache) == rig_.limits.pages[cache]);
    }
  }

 private:
  struct State {
    std::vector<Token> tokens;
    std::optional<Request> request;  // less the tokens and rows that have arrived
    bool saw_end = false;
    size_t prompt_length = 0;
  };

  int below(int bound) { return static_cast<int>(random_() % bound); }

  void start(SequenceId id, State& state) {
    Request request{.max_tokens = below(4) == 0 ? 0 : below(90), .seed = random_()};
    const int room = rig_.engine.context() - 1 - static_cast<int>(state.tokens.size());
    request.prompt.resize(std::max(state.tokens.empty() ? 1 : 0, below(std::min(room, below(2) == 0 ? 3 : 150) + 1)));
    for (Token& token : request.prompt) state.tokens.push_back(token = below(HashingProgram::kPoison));
    for (Token end = below(30); end < 20; ++end) request.end_tokens.push_back(end);
    for (int row = below(900); row < std::ssize(state.tokens); row += 1 + below(9)) request.report.push_back(row);
    if (below(4) == 0) {
      request.mask = [&state, seen = std::vector<Token>()](std::span<const Token> history) mutable {
        // Only a copy is shown drafts, so what this one has seen is never taken back.
        RC_ASSERT(std::ranges::mismatch(state.tokens, history).in1 == state.tokens.end());
        RC_ASSERT(std::ranges::mismatch(seen, history).in1 == seen.end());
        seen.assign(history.begin(), history.end());
        return std::span<const uint32_t>();
      };
    }
    rig_.engine.start(id, request);
    state.request = request;
    state.saw_end = false;
    state.prompt_length = state.tokens.size();
  }

  void step() {
    const size_t submitted = rig_.program.steps.size();
    for (const Event& event : rig_.engine.step()) check(event, sequences_.at(event.sequence));
    steps_without_work_ = rig_.engine.busy() && rig_.program.steps.size() == submitted ? steps_without_work_ + 1 : 0;
    RC_ASSERT(steps_without_work_ <= 2);
  }

  void check(const Event& event, State& state) const {
    RC_ASSERT(state.request.has_value());
    Request& request = *state.request;
    if (event.kind == Event::Kind::kRow) {
      RC_ASSERT(!request.report.empty() && event.position == request.report.front());
      request.report.erase(request.report.begin());
    } else if (event.kind == Event::Kind::kToken) {
      RC_ASSERT(!state.saw_end && request.max_tokens-- > 0);
      const float draw = draw_for(request.seed, static_cast<int>(state.tokens.size()) - 1);
      RC_ASSERT(event.token == rig_.program.expected(state.tokens, draw, state.prompt_length));
      state.tokens.push_back(event.token);
      state.saw_end = std::ranges::count(request.end_tokens, event.token) != 0;
    } else {
      const Finish expected = state.saw_end             ? Finish::kEndToken
                              : request.max_tokens == 0 ? Finish::kLength
                                                        : Finish::kContext;
      RC_ASSERT(request.report.empty() && event.finish == expected);
      RC_ASSERT(expected != Finish::kContext || std::ssize(state.tokens) == rig_.engine.context());
      state.request.reset();
    }
  }

  Rig& rig_;
  std::mt19937 random_;
  std::map<SequenceId, State> sequences_;
  int steps_without_work_ = 0;
};

RC_GTEST_PROP(Engine, AnyUseGivesTheTokensOfAModelWithoutPages, (uint32_t seed)) {
  Rig rig = random_rig();
  Shadow shadow(rig, seed);
  for (int i = 0; i < 150; ++i) shadow.act();
  shadow.finish();
}

TEST(Engine, FeedsTokensOnTheDeviceAndRunsNoStepTooMany) {
  Rig rig({kFull}, {.max_rows = 16}, 0);
  rig.start(20, 5);
  rig.finishes();
  ASSERT_EQ(rig.program.steps.size(), 2U + 4);
  EXPECT_TRUE(rig.program.steps[0].outputs.empty());
  EXPECT_THAT(rig.program.steps[2].tokens, testing::ElementsAre(backends::sampled_token(0)));
  EXPECT_EQ(rig.program.most_in_flight, 2);
}

TEST(Engine, ALongPromptDoesNotStallDecoding) {
  Rig rig({kFull}, {.max_rows = 16, .max_spans = 2, .max_outputs = 2}, 0, false);
  const SequenceId decoder = rig.start(1, 0);
  rig.finishes();
  rig.start(100, 1);
  rig.engine.start(decoder, {.max_tokens = 10});
  rig.engine.step();
  EXPECT_EQ(rig.program.steps.back().spans.at(0).rows, 15);
  EXPECT_EQ(rig.program.steps.back().spans.at(1).rows, 1);
}

TEST(Engine, AShortPromptPassesALongOne) {
  Rig rig({kFull}, {.max_rows = 64, .max_spans = 2, .max_outputs = 2}, 0);
  const SequenceId slow = rig.start(3000, 1);
  const SequenceId quick = rig.start(100, 3);
  EXPECT_THAT(rig.finishes(),
              testing::ElementsAre(std::pair(quick, Finish::kLength), std::pair(slow, Finish::kLength)));
}

TEST(Engine, AMaskIsComputedWhileItsStepRuns) {
  Rig rig({kFull}, {}, 0, true, {.samples_later = true});
  std::vector<size_t> submitted;
  const auto mask = [&](std::span<const Token>) {
    submitted.push_back(rig.program.steps.size());
    return std::span<const uint32_t>();
  };
  rig.engine.start(rig.engine.create(), {.prompt = {1}, .max_tokens = 4, .mask = mask});
  rig.finishes();
  EXPECT_THAT(submitted, testing::ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(rig.program.steps[2].tokens, testing::ElementsAre(backends::sampled_token(0)));
}

TEST(Engine, WhatDoesNotFitWaitsAndNothingIsComputedTwice) {
  Rig rig({kFull}, {.max_rows = 64, .max_spans = 2, .max_outputs = 2, .max_context = 256}, 1);
  const SequenceId first = rig.start(200, 20);
  const SequenceId second = rig.start(200, 100);
  EXPECT_THAT(rig.finishes(),
              testing::ElementsAre(std::pair(first, Finish::kLength), std::pair(second, Finish::kContext)));
  EXPECT_EQ(rig.rows(), 219U + 255);
}

TEST(Engine, AForkSharesPagesUntilItWrites) {
  Rig rig({kFull}, {}, 0);
  const SequenceId parent = rig.start(130, 0);
  rig.finishes();
  const SequenceId child = rig.engine.fork(parent);
  EXPECT_EQ(rig.used_pages(), 3);
  rig.engine.start(child, {.prompt = {5}});
  rig.finishes();
  EXPECT_EQ(rig.used_pages(), 4);
  rig.engine.remove(parent);
  EXPECT_EQ(rig.used_pages(), 3);
}

TEST(Engine, WindowsAndStatesRollBackToACheckpoint) {
  for (const graph::Cache& cache : {sliding(70), kRecurrent}) {
    Rig rig({cache, kFull}, {.max_rows = 32}, 3);
    const SequenceId id = rig.start(200, 0);
    rig.finishes();
    rig.engine.checkpoint(id);
    rig.engine.start(id, {.prompt = {5}, .max_tokens = 600});
    rig.finishes();
    EXPECT_LE(rig.used_pages(), 5);
    rig.engine.roll_back(id, 300);
    EXPECT_EQ(rig.engine.cached_tokens(id), 200);
    rig.engine.roll_back(id, 20);
    EXPECT_EQ(rig.engine.cached_tokens(id), 0);
  }
}

TEST(Engine, NanLogitsEndOnlyTheirOwnRequest) {
  Rig rig({kFull}, {.max_spans = 2, .max_outputs = 2}, 0);
  const SequenceId bad = rig.engine.create();
  rig.engine.start(bad, {.prompt = {HashingProgram::kPoison}, .max_tokens = 5});
  const SequenceId good = rig.start(3, 5);
  EXPECT_THAT(rig.finishes(), testing::ElementsAre(std::pair(bad, Finish::kFailed), std::pair(good, Finish::kLength)));
  EXPECT_EQ(rig.engine.tokens(bad).size(), 1U);
}

TEST(Engine, RefusesAPromptPastTheContextAndKeepsTheSequence) {
  Rig rig({kFull}, {.max_context = 4096}, 0);
  const SequenceId id = rig.start(10, 0);
  EXPECT_THROW(rig.engine.fork(id), InputError);
  rig.finishes();
  EXPECT_THAT([&] { rig.engine.start(id, {.prompt = std::vector<Token>(4990)}); },
              testing::ThrowsMessage<InputError>(testing::ContainsRegex("5000.*4096")));
  EXPECT_THROW(rig.engine.start(id, {.prompt = {HashingProgram::kVocabulary}}), InputError);
  EXPECT_EQ(rig.engine.cached_tokens(id), 10);
}

TEST(Engine, DrawsAreUniform) {
  std::array<int, 10> counts{};
  for (int i = 0; i < 10'000; ++i) ++counts.at(static_cast<size_t>(10 * draw_for(i / 100, i % 100)));
  EXPECT_THAT(counts, testing::Each(testing::AllOf(testing::Gt(880), testing::Lt(1120))));
}

}  // namespace
}  // namespace ridge::engine
