#include "backends/common/sampler.h"

#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include <cmath>
#include <random>

#include "backends/common/more_samplers.h"
#include "backends/reference/operations.h"

namespace ridge::backends {
namespace {

// Every token that some draw picks, which both samplers must agree on.
std::set<int32_t> reachable(const std::vector<float>& logits, const Sampling& sampling,
                            const std::vector<uint32_t>& mask = {}) {
  Sampler sampler;
  std::set<int32_t> tokens;
  for (int i = 0; i < 101; ++i) {
    const Output output{.sampling = sampling, .draw = static_cast<float>(i) / 101, .mask = mask};
    const int32_t token = sampler.sample(logits, output).token;
    EXPECT_EQ(token, reference::sample(logits, output).token);
    tokens.insert(token);
  }
  return tokens;
}

TEST(Sampler, FiltersInOrderAndKeepsTies) {
  using Ids = std::set<int32_t>;
  std::vector<float> logits = {0.05F, 0.2F, 0.45F, 0.1F, 0.2F};
  for (float& logit : logits) logit = std::log(logit);
  EXPECT_EQ(reachable(logits, {.temperature = 1}), (Ids{0, 1, 2, 3, 4}));
  EXPECT_EQ(reachable(logits, {.temperature = 0}), Ids{2});
  EXPECT_EQ(reachable(logits, {.temperature = 1e-42F}), Ids{2});
  EXPECT_EQ(reachable(logits, {.temperature = 0}, {0b11011}), Ids{1});
  EXPECT_EQ(reachable(logits, {.temperature = 1, .top_k = 2}), (Ids{1, 2, 4}));
  EXPECT_EQ(reachable(logits, {.temperature = 9, .top_p = 0.9F}), (Ids{1, 2, 3, 4}));
  EXPECT_EQ(reachable(logits, {.temperature = 1, .top_p = 0}), Ids{2});
  EXPECT_EQ(reachable(logits, {.temperature = 1, .top_k = 3, .top_p = 0.5F}), Ids{2});
  EXPECT_EQ(reachable(logits, {.temperature = 9, .min_p = 0.2F}), (Ids{1, 2, 3, 4}));
  EXPECT_EQ(reachable(logits, {.temperature = 1, .top_k = 4}, {0b01001}), (Ids{0, 3}));
}

TEST(Sampler, GivesNoTokenForBrokenLogits) {
  const std::set<int32_t> none = {kNoToken};
  EXPECT_EQ(reachable({1, 2, 3, 4, NAN}, {}, {0b01111}), none);
  EXPECT_EQ(reachable({1, INFINITY}, {.temperature = 1}), none);
  EXPECT_EQ(reachable({1, -INFINITY}, {.temperature = 1}, {0b10}), none);
}

RC_GTEST_PROP(Sampler, AgreesWithTheReference, (uint32_t seed, bool masked, bool ties)) {
  std::mt19937 random(seed);
  std::vector<float> logits(random() % 25 == 0 ? 151'936 : 1 + random() % 3000);
  std::normal_distribution<float> normal(10, *rc::gen::element(0.01F, 2.0F, 40.0F));
  for (float& logit : logits) logit = ties ? std::round(normal(random)) : normal(random);
  logits[random() % logits.size()] = logits.size() > 1 ? -INFINITY : 0;
  std::vector<uint32_t> mask(masked ? logits.size() / 32 + 1 : 0);
  std::ranges::generate(mask, std::ref(random));
  const Output output{.sampling = {*rc::gen::element(0.0F, 0.3F, 1.0F, 5.0F), *rc::gen::element(0, 1, 40, 2000),
                                   *rc::gen::element(1.0F, 0.951F, 0.3137F), *rc::gen::element(0.0F, 0.05F, 1.0F)},
                      .draw = static_cast<float>(random() >> 8) * 0x1p-24F,
                      .mask = mask};
  const Sampled actual = Sampler().sample(logits, output);
  const Sampled expected = reference::sample(logits, output);
  RC_ASSERT(actual.token == expected.token);
  RC_ASSERT(std::abs(actual.logprob - expected.logprob) < 2e-5F);
}

// The logits are multiples of 1/8, so no cut falls within rounding of one, and ties abound.
RC_GTEST_PROP(Sampler, AgreesWithTheReferenceOnMoreSamplers, (uint32_t seed)) {
  std::mt19937 random(seed);
  std::vector<float> logits(1 + random() % (random() % 10 == 0 ? 40'000 : 600));
  std::normal_distribution<float> normal(0, *rc::gen::element(8.0F, 30.0F, 300.0F));
  for (float& logit : logits) logit = random() % 9 == 0 ? -INFINITY : std::round(normal(random)) / 8;
  const MoreSamplers more{.top_n_sigma = *rc::gen::element(0.0F, 0.73F, 3.1F),
                          .typical_p = *rc::gen::element(1.0F, 0.0F, 0.2137F, 0.951F),
                          .xtc_threshold = *rc::gen::element(1.0F, 0.0F, 0.0731F),
                          .mirostat = *rc::gen::element(0, 0, 1, 2),
                          .surprise_limit = *rc::gen::element(-1.0F, 3.3F, 11.7F)};
  const Output output{.sampling = {*rc::gen::element(0.0F, 0.3F, 1.0F), *rc::gen::element(0, 1, 40, 2000),
                                   *rc::gen::element(1.0F, 0.951F, 0.3137F), *rc::gen::element(0.0F, 0.05F)},
                      .draw = static_cast<float>(random() >> 8) * 0x1p-24F,
                      .more = &more};
  const Sampled actual = Sampler().sample(logits, output);
  const Sampled expected = reference::sample(logits, output);
  RC_ASSERT(actual.token == expected.token);
  RC_ASSERT(std::abs(actual.drawn_probability / expected.drawn_probability - 1) < 1e-4F);
}

}  // namespace
}  // namespace ridge::backends
