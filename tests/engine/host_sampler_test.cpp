#include "engine/host_sampler.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>

#include "backends/reference/operations.h"
#include "engine/dry.h"
#include "engine/sampler_settings.h"
#include "engine/shaping.h"
#include "rig.h"
#include "support/files.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::engine {
namespace {

std::vector<float> logits_of(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value) + 3;
  return probabilities;
}

// How often each token is picked, over evenly spread draws. The reference must pick the same.
std::vector<double> shares_of(const std::vector<float>& logits, const Shaping& shaping,
                              const backends::Sampling& sampling = {1}, std::optional<float> limit = {}) {
  constexpr int kDraws = 2000;
  HostSampler sampler;
  std::vector<double> shares(logits.size());
  for (int draw = 0; draw < kDraws; ++draw) {
    std::optional<float> own = limit;
    const HostSampler::Draws draws{(static_cast<float>(draw) + 0.5F) / kDraws, 0.5F};
    const backends::MoreSamplers more = more_samplers(shaping, draws.xtc, limit);
    const Token token = sampler.pick(logits, sampling, shaping, draws, own);
    EXPECT_EQ(token,
              backends::reference::sample(logits, {.sampling = sampling, .draw = draws.token, .more = &more}).token);
    shares.at(token) += 1.0 / kDraws;
  }
  return shares;
}

auto shares_are(const std::vector<double>& expected) { return testing::Pointwise(testing::DoubleNear(1e-3), expected); }

TEST(HostSampler, TypicalKeepsTheTokensWhoseSurpriseIsNearestTheEntropy) {
  // The entropy is 1.280, and the surprises are 0.916, 1.204, 1.609 and 2.303.
  const std::vector logits = logits_of({0.4F, 0.3F, 0.2F, 0.1F});
  EXPECT_THAT(shares_of(logits, {.typical_p = 0.25F}), shares_are({0, 1, 0, 0}));
  EXPECT_THAT(shares_of(logits, {.typical_p = 0.45F}), shares_are({0, 0.6, 0.4, 0}));
  EXPECT_THAT(shares_of(logits, {.typical_p = 0.55F}), shares_are({4 / 9.0, 3 / 9.0, 2 / 9.0, 0}));
  EXPECT_THAT(shares_of(logits, {.typical_p = 0.45F}, {0}), shares_are({0, 1, 0, 0}));
  // Top-k comes first: of 4/7 and 3/7, the first is nearer to the entropy. Top-p comes after, over 0.6 and 0.4.
  EXPECT_THAT(shares_of(logits, {.typical_p = 0.25F}, {1, 2}), shares_are({1, 0, 0, 0}));
  EXPECT_THAT(shares_of(logits, {.typical_p = 0.45F}, {1, 0, 0.55F}), shares_are({0, 1, 0, 0}));
}

TEST(HostSampler, TopNSigmaMeasuresTheFiniteLogits) {
  // Their mean is 2 and their deviation 1.414.
  const std::vector<float> logits{4, 3, 2, 1, 0, -INFINITY};
  EXPECT_THAT(shares_of(logits, {.top_n_sigma = 1.4F}), shares_are({0.7311, 0.2689, 0, 0, 0, 0}));
  EXPECT_THAT(shares_of(logits, {.top_n_sigma = 1.42F}), shares_are({0.6652, 0.2447, 0.0900, 0, 0, 0}));
  EXPECT_THAT(shares_of(logits, {.top_n_sigma = 1.4F}, {0.5F}), shares_are({0.8808, 0.1192, 0, 0, 0, 0}));
}

TEST(HostSampler, XtcDropsAllTheTopChoicesButTheLeastLikely) {
  const std::vector logits = logits_of({0.4F, 0.3F, 0.2F, 0.1F});
  const auto xtc = [](float chance, float threshold) {
    return Shaping{.xtc_probability = chance, .xtc_threshold = threshold};
  };
  EXPECT_THAT(shares_of(logits, xtc(0.6F, 0.15F)), shares_are({0, 0, 2 / 3.0, 1 / 3.0}));
  EXPECT_THAT(shares_of(logits, xtc(0.4F, 0.15F)), shares_are({0.4, 0.3, 0.2, 0.1}));
  EXPECT_THAT(shares_of(logits, xtc(1, 0.35F)), shares_are({0.4, 0.3, 0.2, 0.1}));
  // After min-p the second token has 3/7.
  EXPECT_THAT(shares_of(logits, xtc(1, 0.35F), {1, 0, 1, 0.6F}), shares_are({0, 1, 0, 0}));
}

TEST(HostSampler, Mirostat2DropsWhatSurprisesMoreThanItsLimitAndLearns) {
  const std::vector logits = logits_of({0.5F, 0.25F, 0.125F, 0.125F});
  const Shaping shaping{.mirostat = 2, .mirostat_tau = 1.25F, .mirostat_eta = 0.5F};
  EXPECT_THAT(shares_of(logits, shaping, {1, 1}), shares_are({2 / 3.0, 1 / 3.0, 0, 0}));
  EXPECT_THAT(shares_of(logits, shaping, {1}, 0.5F), shares_are({1, 0, 0, 0}));
  // The temperature comes first, and gives 8/11, 2/11 and twice 1/22: the second surprises by 2.46 bits.
  EXPECT_THAT(shares_of(logits, shaping, {0.5F}), shares_are({0.8, 0.2, 0, 0}));
  std::optional<float> limit;
  EXPECT_EQ(HostSampler().pick(logits, {1}, shaping, {0.9F}, limit), 1);
  EXPECT_NEAR(*limit, 2.5 - 0.5 * (std::log2(3) - 1.25), 1e-5);
}

TEST(HostSampler, Mirostat1KeepsAsManyTokensAsZipfsLawGives) {
  std::vector<float> logits(1000);
  for (size_t rank = 0; rank < logits.size(); ++rank) logits[rank] = -2 * std::log(static_cast<float>(rank + 1));
  // With an exponent of 2, k is sqrt(2^mu / (1 - 1/1000)), which is 3.03 for a mu of 3.2.
  const Shaping shaping{.mirostat = 1, .mirostat_tau = 1.6F};
  std::vector<double> expected{36 / 49.0, 9 / 49.0, 4 / 49.0};
  expected.resize(logits.size());
  EXPECT_THAT(shares_of(logits, shaping), shares_are(expected));
  std::optional<float> limit;
  EXPECT_EQ(HostSampler().pick(logits, {1}, shaping, {0.99F}, limit), 2);
  EXPECT_NEAR(*limit, 3.2 - 0.1 * (std::log2(49 / 4.0) - 1.6), 1e-5);
}

TEST(Dry, PenalisesTheTokenThatWouldExtendARepetition) {
  using Penalised = std::map<Token, float>;
  const std::vector<Token> history{1, 2, 3, 4, 9, 2, 3, 5, 1, 2, 3};
  Dry dry{.multiplier = 0.5F, .base = 3};
  EXPECT_EQ(dry_penalties(dry, history), (Penalised{{4, 1.5F}, {5, 0.5F}}));
  dry.breakers = std::make_shared<Breakers>(Breakers::Tails{{5, {{}}}});
  EXPECT_EQ(dry_penalties(dry, history), (Penalised{{4, 1.5F}}));
  dry.breakers = std::make_shared<Breakers>(Breakers::Tails{{5, {{1}}}});
  EXPECT_EQ(dry_penalties(dry, history), (Penalised{{4, 0.5F}, {5, 0.5F}}));
  EXPECT_EQ(dry_penalties({.multiplier = 1, .window = 6}, history), (Penalised{{5, 1}}));
  EXPECT_EQ(dry_penalties({.multiplier = 1, .window = -1}, std::vector<Token>(9000, 7)), (Penalised{{7, 1e30F}}));
}

RC_GTEST_PROP(Dry, FindsWhatASearchOfEveryPlaceFinds, ()) {
  std::vector<Token> history(within(0, 60));
  for (Token& token : history) token = within(0, 2);
  const Dry dry{.multiplier = 1, .base = 2, .allowed_length = within(0, 3)};
  std::map<Token, float> expected;
  for (int next = 1; next < std::ssize(history); ++next) {
    int length = 0;
    while (length < next && history[next - 1 - length] == history[history.size() - 1 - length]) ++length;
    if (length < dry.allowed_length) continue;
    expected[history[next]] =
        std::max(expected[history[next]], std::exp2f(static_cast<float>(length - dry.allowed_length)));
  }
  RC_ASSERT(dry_penalties(dry, history) == expected);
}

TEST(Dry, FindsABreakerWithinATokenAndAcrossTokens) {
  const auto tokenizer = text::Tokenizer::load(test::source_path("tests/fixtures/tokenizer/llama3/tokenizer.json"));
  Request request;
  SamplerSettings{.dry_multiplier = 1, .dry_sequence_breakers = {{"\n", "Q~"}}}.apply(request, tokenizer);
  const auto encode = [&](std::string_view text) { return tokenizer.encode(text, {.add_special = false}); };
  for (const char* text : {"one\n\n1 2", "Q~1 2"}) {
    EXPECT_EQ(request.dry.breakers->tokens_after_last(encode(text)), encode("1 2").size()) << text;
  }
  EXPECT_EQ(request.dry.breakers->tokens_after_last(encode("Q1 2")), encode("Q1 2").size());
}

}  // namespace
}  // namespace ridge::engine
