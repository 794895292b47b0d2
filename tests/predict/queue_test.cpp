#include "perf/predict/queue.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>

#include "perf/predict/fleet.h"

namespace ridge::perf {
namespace {

// Sums of these are exact, and the server shortens no step of up to 64 rows.
double linear_seconds(int decoding, int prompt_rows) { return (64 + 2 * decoding + prompt_rows) * 0x1p-16; }

// Every step and every request in turn, with no shortcut.
std::vector<Served> serve_plainly(const Queue& queue, const std::vector<double>& arrivals) {
  std::vector<int> unread(arrivals.size(), queue.prompt), unsaid(arrivals.size(), queue.tokens);
  std::vector<Served> served(arrivals.size());
  for (double now = 0, seen = 0; unsaid.back() > 0;) {
    std::vector<size_t> batch;
    for (size_t i = 0; i < arrivals.size() && std::ssize(batch) < queue.parallel; ++i) {
      if (arrivals[i] <= seen && unsaid[i] > 0) batch.push_back(i);
    }
    if (batch.empty()) {
      seen = now = std::max(now, *std::ranges::upper_bound(arrivals, seen));
      continue;
    }
    const auto decoding = static_cast<int>(std::ranges::count_if(batch, [&](size_t i) { return unread[i] == 0; }));
    int rows = 0;
    for (const size_t i : batch) {
      const int chunk = std::min(unread[i], queue.max_rows - decoding - rows);
      unread[i] -= chunk;
      rows += chunk;
    }
    const double start = now;
    now += queue.step_seconds(decoding, rows);
    seen = queue.plans_ahead ? start : now;
    for (const size_t i : batch) {
      if (unread[i] > 0) continue;
      if (unsaid[i]-- == queue.tokens) served[i].first_token = now;
      served[i].last_token = now;
    }
  }
  return served;
}

RC_GTEST_PROP(Queue, AgreesWithAPlainSimulation, ()) {
  const auto any = [](int least, int most) { return *rc::gen::resize(100, rc::gen::inRange(least, most + 1)); };
  const int parallel = any(1, 8);
  const Queue queue{any(1, 300), any(1, 40), parallel, parallel + any(0, 56), any(0, 1) == 1, linear_seconds};
  std::vector<double> arrivals(any(1, 40));
  const int longest_gap = 1 << any(4, 14);
  double time = 0;
  for (double& arrival : arrivals) arrival = time += any(0, longest_gap) * 0x1p-16;

  const std::vector<Served> served = serve(queue, arrivals), expected = serve_plainly(queue, arrivals);
  for (size_t i = 0; i < arrivals.size(); ++i) {
    RC_ASSERT(served[i].first_token == expected[i].first_token);
    RC_ASSERT(served[i].last_token == expected[i].last_token);
  }
}

TEST(Queue, ShortensStepsThatHoldOthersUp) {
  int longest = 0;
  const auto seconds = [&](int decoding, int rows) {
    if (decoding > 0) longest = std::max(longest, decoding + rows);
    return 1e-3 * (decoding + rows);
  };
  serve({4096, 50, 4, 2048, false, seconds}, std::vector{0.0, 0.0});
  EXPECT_EQ(longest, 128);  // the power of two that takes at most a quarter of a second
}

TEST(Queue, APipelineOverlapsAPromptsSteps) {
  const Queue queue{256, 2, 1, 64, false, [](int, int) { return 1.0; }, 4};
  const Served served = serve(queue, std::vector{0.0}).front();
  EXPECT_EQ(served.first_token, 3 * 0.25 + 1);
  EXPECT_EQ(served.last_token, served.first_token + 1);
}

// One request at a time, which takes a second: the M/D/1 queue.
Queue one_at_a_time() {
  return {1, 1, 1, 1, false, [](int, int) { return 1.0; }};
}

// Erlang's formula for the share of its requests that wait at most so long.
double share_waiting(double rate, double seconds) {
  double sum = 0;
  for (int k = 0; k <= seconds; ++k) {
    sum += std::pow(rate * (k - seconds), k) / std::tgamma(k + 1) * std::exp(rate * (seconds - k));
  }
  return (1 - rate) * sum;
}

TEST(Queue, WaitsAsErlangSays) {
  EXPECT_DOUBLE_EQ(most_rate(one_at_a_time()), 1);
  for (const double rate : {0.3, 0.5, 0.7}) {
    for (const double percentile : {75.0, 90.0, 99.0}) {
      const double wait = latency_at(one_at_a_time(), rate, percentile).first_token_seconds - 1;
      EXPECT_NEAR(100 * share_waiting(rate, wait), percentile, 1.5) << rate;
    }
  }
}

TEST(Queue, FindsTheRareLongWaitsOfLongPrompts) {
  constexpr int kSteps = 64;
  const Queue queue{kSteps, 1, 1, 1, false, [](int, int) { return 1.0 / kSteps; }};
  for (const double rate : {0.8, 0.9}) {
    // Erlang's sum loses its digits this far out. Its tail is (1 - r) / (r e^d - 1) e^(-d t), where r (e^d - 1) = d.
    double decay = 1;
    for (int i = 0; i < 1000; ++i) decay = std::log1p(decay / rate);
    const double wait = std::log((1 - rate) / (rate * std::exp(decay) - 1) / 0.01) / decay;
    EXPECT_NEAR(latency_at(queue, rate, 99).first_token_seconds, wait + 1, 0.1 * (wait + 1)) << rate;
  }
}

// Where a step's time is in proportion to its rows, a batch shares one processor, and a request that takes a second
// alone takes 1 / (1 - rate) on average.
TEST(Queue, SlowsABatchAsProcessorSharingDoes) {
  constexpr int kTokens = 128;
  const Queue queue{1,   kTokens, 64,
                    128, false,   [](int decoding, int rows) { return 1.0 * (decoding + rows) / kTokens; }};
  for (const double rate : {0.3, 0.7}) {
    std::mt19937 random(1);
    std::vector<double> arrivals(100'000);
    double time = 0, total = 0;
    for (double& arrival : arrivals) arrival = time += std::exponential_distribution(rate)(random);
    const std::vector<Served> served = serve(queue, arrivals);
    for (size_t i = 0; i < arrivals.size(); ++i) total += served[i].last_token - arrivals[i];
    EXPECT_NEAR(total / static_cast<double>(arrivals.size()) * (1 - rate), 1, 0.04) << rate;
  }
}

TEST(Fleet, HasTheFewestReplicasThatKeepTheLimit) {
  // Nine in ten wait at most a second where (1 - r) e^r = 0.9, at r = 0.392.
  const Fleet fleet = size_fleet(one_at_a_time(), {.requests_per_s = 3.3, .first_token_seconds = 2});
  EXPECT_NEAR(fleet.capacity, 0.392, 0.015);
  EXPECT_EQ(fleet.replicas, 9);
  EXPECT_LE(fleet.loaded.first_token_seconds, 2);
  EXPECT_GT(latency_at(one_at_a_time(), 3.3 / 8, 90).first_token_seconds, 2);
}

TEST(Fleet, WithNoLimitStaysShortOfSaturation) {
  EXPECT_EQ(size_fleet(one_at_a_time(), {.requests_per_s = 10}).replicas, 12);
}

TEST(Fleet, CannotBeFasterThanAnIdleReplica) {
  const Fleet fleet = size_fleet(one_at_a_time(), {.requests_per_s = 1e-3, .first_token_seconds = 0.99});
  EXPECT_EQ(fleet.replicas, 0);
  EXPECT_EQ(fleet.obstacle, "even on an idle replica the first token takes 1 s");
}

}  // namespace
}  // namespace ridge::perf
