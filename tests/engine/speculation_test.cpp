#include <gmock/gmock.h>

#include <cmath>

#include "backends/common/sampler.h"
#include "engine/speculation/head_drafter.h"
#include "engine/speculation/lookup_drafter.h"
#include "engine/speculation/model_drafter.h"
#include "recorded_models.h"
#include "rig.h"

namespace ridge::engine {
namespace {

using testing::ElementsAre;

const backends::ProgramOptions kOneUser{.max_outputs = 16};

DraftStats decode(Rig& rig, int tokens) {
  const SequenceId id = rig.start(1, tokens);
  rig.finishes();
  return rig.engine.draft_stats(id);
}

TEST(Speculation, DraftsAsFarAsPaysAndKnowsItsGain) {
  Rig rig({kFull}, kOneUser, 0);
  rig.speculate(std::make_unique<GuessingDrafter>(rig.program, 0.9F));
  const DraftStats stats = decode(rig, 2000);
  // Twelve drafts are the best: 7.5 tokens for 1.6 steps.
  EXPECT_GT(2000 / rig.seconds(0.05), 4);
  EXPECT_NEAR(rig.seconds(0.05) + stats.saved_seconds, 2000, 20);
  EXPECT_EQ(std::ssize(rig.program.steps) + stats.accepted, 2000);
}

TEST(Speculation, StopsDraftingWhereRowsTurnOutDear) {
  Rig rig({kFull}, kOneUser, 0);
  rig.speculate(std::make_unique<GuessingDrafter>(rig.program, 0.5F), 0.7);
  EXPECT_GT(decode(rig, 1000).steps, 0);
  EXPECT_GT(1000 / rig.seconds(0.7), 0.98);
}

TEST(StepCosts, FollowTheClockUnlessToldNotTo) {
  for (const bool timed : {true, false}) {
    StepCosts costs({.expected = {10, 11, 12, 13, 14}, .timed = timed});
    for (int round = 0; round < 6; ++round) costs.record(1, 1, 100, 2);
    for (const double seconds : {3.2, 90.0, 3.2}) costs.record(1, 3, 100, seconds);
    EXPECT_NEAR(costs.ratio(1, 3), timed ? 1.6 : 1.2, 1e-9);
    EXPECT_NEAR(costs.ratio(1, 2), timed ? 1.3 : 1.1, 1e-9);
    EXPECT_NEAR(costs.ratio(1, 5), timed ? 2.2 : 1.4, 1e-9);
  }
}

TEST(Speculation, LookupKeepsThePipelineFullWhileNothingRepeats) {
  Rig rig({kFull}, kOneUser, 0);
  rig.speculate(make_lookup_drafter());
  decode(rig, 200);
  for (const backends::Step& step : std::span(rig.program.steps).subspan(1)) {
    ASSERT_THAT(step.tokens, ElementsAre(backends::sampled_token(0)));
  }
}

TEST(Speculation, ARecurrentStateWithoutASparePageGetsNoDrafts) {
  for (const int spare : {0, 1}) {
    Rig rig({kRecurrent}, kOneUser, spare, true, {}, 0.9F);
    EXPECT_EQ(decode(rig, 100).accepted > 0, spare == 1);
  }
}

TEST(Speculation, AModelDraftsWithTheRequestsDrawsOnEveryKindOfCache) {
  for (const graph::Cache& cache : {kFull, sliding(20), kRecurrent}) {
    Rig rig({cache}, kOneUser, 1);
    const backends::ProgramOptions limits = Rig::with_pages({cache}, {}, 3);
    auto program = std::make_unique<HashingProgram>(std::vector{cache}, limits);
    const HashingProgram& twin = *program;
    rig.speculate(make_model_drafter(std::move(program), {{cache}, limits, HashingProgram::kVocabulary, false, true},
                                     HashingProgram::kVocabulary, 0.01));
    const SequenceId id = rig.engine.create();
    rig.engine.start(id, {.prompt = {1, 2, 3}, .max_tokens = 300, .seed = 5, .draft_tokens = 4});
    rig.finishes();
    EXPECT_GT(rig.engine.draft_stats(id).drafted, 230);
    EXPECT_EQ(rig.engine.draft_stats(id).accepted, rig.engine.draft_stats(id).drafted);
    size_t rows = 0;
    for (const backends::Step& step : twin.steps) rows += step.tokens.size();
    EXPECT_LE(rows, 303U);
  }
}

TEST(Lookup, ContinuesTheLongestMatchAndLearnsFromEveryToken) {
  PagePools pools;
  Sequence sequence{.tokens = {7, 1, 2, 3, 4, 9, 1, 2, 5, 8, 7, 1, 2}, .cache = SequenceCache(pools)};
  sequence.prompt_length = sequence.length();
  const std::unique_ptr<Drafter> drafter = make_lookup_drafter();
  const auto drafts = [&](int count) {
    Drafter::Wish wish{.sequence = &sequence, .count = count};
    drafter->draft(std::span(&wish, 1));
    return wish.drafts;
  };
  EXPECT_THAT(drafts(3), ElementsAre(3, 4, 9));
  sequence.tokens.push_back(6);
  EXPECT_TRUE(drafter->outlook(0, sequence, 4).chances.empty());
  sequence.tokens.insert(sequence.tokens.end(), {20, 21, 20, 21});
  EXPECT_THAT(drafts(5), ElementsAre(20, 21, 20, 21, 20));
  const float hopeful = drafter->outlook(0, sequence, 1).chances.at(0);
  for (Token other = 30; other < 50; ++other) sequence.tokens.insert(sequence.tokens.end(), {other, 20, 21});
  EXPECT_LT(drafter->outlook(0, sequence, 1).chances.at(0), hopeful / 2);
}

// As a head whose hidden state is a position, and whose token at each position is that position.
class CountingHead final : public backends::Program {
 public:
  void submit(const backends::Step& step) override {
    const backends::Span& span = step.spans.at(0);
    EXPECT_LE(span.position + span.rows, 128);
    EXPECT_LE(span.position, std::ssize(cache));
    cache.resize(span.position);
    for (int row = 0; row < span.rows; ++row) {
      EXPECT_EQ(step.tokens[row], step.carry[row] + 1);
      EXPECT_TRUE(cache.empty() || cache.back() + 1 == step.tokens[row]);
      cache.push_back(step.tokens[row]);
    }
  }
  backends::StepResult collect() override {
    return {.tokens = {cache.back() + 1}, .hidden = {static_cast<float>(cache.back())}};
  }
  void copy_page(int /*cache*/, int32_t /*from*/, int32_t /*to*/) override {}
  void release_page(int /*cache*/, int32_t /*page*/) override {}

  std::vector<Token> cache;
};

TEST(PredictionHead, ReadsEachStateWithTheNextTokenThroughRejectionsPausesAndAFullContext) {
  const auto drafter = make_head_drafter(std::make_unique<CountingHead>(), {.max_rows = 20, .max_context = 128}, 1, 0);
  PagePools pools;
  Sequence sequence{.cache = SequenceCache(pools), .job = Job{}};
  std::mt19937 random;
  for (int round = 0, position = 40; round < 300; ++round) {
    const int rows = round % 50 == 0 ? 150 : 1 + static_cast<int>(random() % 4);
    std::vector<float> states(rows + random() % 3, -7);  // those of rejected drafts come last
    std::iota(states.begin(), states.begin() + rows, position);
    drafter->computed(0, position, states);
    position += rows;
    sequence.tokens.resize(position + 1);
    std::iota(sequence.tokens.begin(), sequence.tokens.end(), 0);
    if (random() % 3 == 0) continue;
    Drafter::Wish wish{.sequence = &sequence, .count = 3};
    drafter->draft(std::span(&wish, 1));
    ASSERT_THAT(wish.drafts, ElementsAre(position + 1, position + 2, position + 3));
  }
}

// A token depends on the one before it alone.
class MarkovProgram final : public backends::Program {
 public:
  static constexpr int kTokens = 4;

  // The wrong rule accepts any draft that is at least half as likely as the token drawn.
  explicit MarkovProgram(bool wrong_rule) : wrong_rule_(wrong_rule) {}

  static double probability(Token before, Token token) { return 0.1 * (1 + (token + 3 * before) % kTokens); }

  void submit(const backends::Step& step) override {
    result_ = {};
    for (const backends::Output& output : step.outputs) {
      const Token before = step.tokens[output.row];
      std::vector<float> logits(kTokens);
      for (Token id = 0; id < kTokens; ++id) logits[id] = static_cast<float>(std::log(probability(before, id)));
      Token token = sampler_.sample(logits, output).token;
      if (wrong_rule_ && output.row + 1 < std::ssize(step.tokens)) {
        const Token draft = step.tokens[output.row + 1];
        if (2 * probability(before, draft) >= probability(before, token)) token = draft;
      }
      result_.tokens.push_back(token);
      result_.logprobs.push_back(0);
    }
  }
  backends::StepResult collect() override { return result_; }
  void copy_page(int /*cache*/, int32_t /*from*/, int32_t /*to*/) override {}
  void release_page(int /*cache*/, int32_t /*page*/) override {}

 private:
  bool wrong_rule_;
  backends::Sampler sampler_;
  backends::StepResult result_;
};

// Of a reply's first three tokens against their exact distribution. The last two are rows with drafts.
double chi_square(bool wrong_rule) {
  constexpr int kReplies = 6000, kTokens = MarkovProgram::kTokens;
  MarkovProgram program(wrong_rule);
  Engine engine(program, {.limits = kOneUser, .vocabulary = kTokens});
  engine.speculate(
      std::make_unique<Speculator>(make_lookup_drafter(), Speculator::Options{.max_drafts = 2, .costs = {{1, 2, 3}}}));
  const std::vector<Token> prompt{0, 1, 3, 2, 0, 2, 1, 1, 0, 3, 3, 1, 0, 0, 2, 0};
  std::map<std::vector<Token>, int> counts;
  for (uint64_t seed = 0; seed < kReplies; ++seed) {
    const SequenceId id = engine.create();
    engine.start(id, {.prompt = prompt, .max_tokens = 5, .sampling = {1}, .seed = seed, .draft_tokens = 2});
    engine.run({});
    EXPECT_GE(engine.draft_stats(id).drafted, 2);
    ++counts[{engine.tokens(id).end() - 5, engine.tokens(id).end() - 2}];
    engine.remove(id);
  }
  double sum = 0;
  for (int cell = 0; cell < kTokens * kTokens * kTokens; ++cell) {
    const std::vector<Token> tokens{cell % kTokens, cell / kTokens % kTokens, cell / kTokens / kTokens};
    double expected = kReplies;
    for (Token before = 0; const Token token : tokens) {
      expected *= MarkovProgram::probability(std::exchange(before, token), token);
    }
    sum += std::pow(counts[tokens] - expected, 2) / expected;
  }
  return sum;
}

TEST(Speculation, LeavesTheDistributionAsItIsWhereAWrongRuleWouldNot) {
  constexpr double kOneInAThousand = 103.4;  // with 63 degrees of freedom
  EXPECT_LT(chi_square(false), kOneInAThousand);
  EXPECT_GT(chi_square(true), 10 * kOneInAThousand);
}

// Drafts the tokens of a known reply, with every fourth one wrong.
class ReplayingDrafter final : public Drafter {
 public:
  explicit ReplayingDrafter(const std::vector<Token>& tokens) : tokens_(tokens) {}

  Outlook outlook(SequenceId /*id*/, const Sequence& /*sequence*/, int /*most*/) override { return {}; }
  void draft(std::span<Wish> wishes) override {
    for (int at = wishes[0].sequence->length(); std::ssize(wishes[0].drafts) < wishes[0].count; ++at) {
      wishes[0].drafts.push_back(tokens_.at(at) ^ (at % 4 == 0 ? 1 : 0));
    }
  }
  void forget(SequenceId /*id*/) override {}

 private:
  const std::vector<Token>& tokens_;
};

std::vector<Request> steered_requests(const models::Model& model) {
  const Request plain{.prompt = std::vector<Token>(58, 3), .max_tokens = 13, .sampling = {1.5F}, .seed = 1};
  Request steered = plain;
  steered.penalties = {.repeat = 1.3F, .frequency = 1, .window = 6};
  steered.dry = {.multiplier = 2, .allowed_length = 1};
  // Allows every third token, which ones depending on the sum of all that it has been shown.
  steered.mask = [words = std::vector<uint32_t>(model.vocabulary / 32 + 1), seen = size_t{0},
                  sum = 0](std::span<const Token> history) mutable {
    for (; seen < history.size(); ++seen) sum += history[seen];
    std::ranges::fill(words, 0x49249249U << sum % 3);
    return std::span<const uint32_t>(words);
  };
  Request mirostat = steered, filtered = steered;
  mirostat.shaping = {.mirostat = 2, .mirostat_tau = 3, .mirostat_eta = 1};
  filtered.shaping = {.top_n_sigma = 3, .typical_p = 0.7F, .xtc_probability = 0.5F, .xtc_threshold = 0.02F};
  return {{.prompt = plain.prompt, .max_tokens = plain.max_tokens}, steered, mirostat, filtered};
}

TEST(Speculation, ChangesNoBitOfAReplyOnAnyDevice) {
  const test::RecordedModel recorded("qwen2", quant::Type::kBF16);
  const models::Model model = models::build_model(recorded.as_folder());
  for (const std::string& device : test::fast_devices()) {
    Runtime runtime(model, {.device = device, .context = 128, .deterministic = true, .draft_tokens = 5});
    Engine& engine = runtime.engine();
    std::vector<Token> known;
    engine.speculate(std::make_unique<Speculator>(std::make_unique<ReplayingDrafter>(known),
                                                  Speculator::Options{.max_drafts = 5, .costs = {{1, 2, 3, 4, 5, 6}}}));
    for (Request request : steered_requests(model)) {
      std::array<std::vector<std::pair<Token, float>>, 2> replies;
      for (const int drafts : {0, 5}) {
        const SequenceId id = engine.create();
        request.draft_tokens = drafts;
        engine.start(id, request);
        engine.run([&](const Event& event) { replies[drafts / 5].emplace_back(event.token, event.logprob); });
        known.assign(engine.tokens(id).begin(), engine.tokens(id).end());
        EXPECT_GE(engine.draft_stats(id).accepted, drafts);
        engine.remove(id);
      }
      EXPECT_EQ(replies[0], replies[1]) << device;
    }
  }
}

}  // namespace
}  // namespace ridge::engine
