#include <benchmark/benchmark.h>

#include <random>

#include "engine/host_sampler.h"

namespace ridge::backends {
namespace {

constexpr Sampling kDefaults{0.8F, 40, 0.95F, 0.05F};

// Of a vocabulary of Qwen's size.
std::vector<float> random_logits() {
  std::mt19937 random;
  std::normal_distribution<float> normal(0, 3);
  std::vector<float> logits(151'936);
  for (float& logit : logits) logit = normal(random);
  return logits;
}

void sample(benchmark::State& state, Sampling sampling) {
  const std::vector<float> logits = random_logits();
  Sampler sampler;
  for ([[maybe_unused]] auto iteration : state) {
    benchmark::DoNotOptimize(sampler.sample(logits, {.sampling = sampling, .draw = 0.5F}));
  }
}

// All that a CPU does for one token after 8,192: the adjustments, the backend's pick, and the host's if there is one.
void chain(benchmark::State& state, const engine::Request& request) {
  const std::vector<float> logits = random_logits();
  engine::PagePools pools;
  engine::Sequence sequence{.cache = engine::SequenceCache(pools), .job = engine::Job{request}};
  sequence.job->request.sampling = kDefaults;
  for (std::mt19937 random; sequence.length() < 8192;) sequence.tokens.push_back(static_cast<int>(random() % 2000));
  Sampler sampler;
  engine::HostSampler host;
  for ([[maybe_unused]] auto iteration : state) {
    if (engine::samples_on_host(sequence.job->request)) {
      sequence.job->surprise_limit.reset();
      benchmark::DoNotOptimize(host.sample(sequence, std::vector(logits), sampler.sample(logits, {})));
    } else {
      const auto adjustments = sequence.job->adjuster.after(request, sequence.tokens, 0);
      benchmark::DoNotOptimize(sampler.sample(logits, {0, kDefaults, 0.5F, {}, adjustments}));
    }
  }
}

BENCHMARK_CAPTURE(sample, greedy, Sampling{});
BENCHMARK_CAPTURE(sample, defaults, kDefaults);
BENCHMARK_CAPTURE(sample, top_p_alone, Sampling{0.6F, 0, 0.9F, 0});
BENCHMARK_CAPTURE(chain, penalties, engine::Request{.penalties = {.repeat = 1.1F}});
BENCHMARK_CAPTURE(chain, dry, engine::Request{.dry = {.multiplier = 0.8F, .window = -1}});
BENCHMARK_CAPTURE(chain, typical, engine::Request{.shaping = {.typical_p = 0.9F}});
BENCHMARK_CAPTURE(chain, top_n_sigma, engine::Request{.shaping = {.top_n_sigma = 1}});
BENCHMARK_CAPTURE(chain, xtc, engine::Request{.shaping = {.xtc_probability = 1}});
BENCHMARK_CAPTURE(chain, mirostat_1, engine::Request{.shaping = {.mirostat = 1}});
BENCHMARK_CAPTURE(chain, mirostat_2, engine::Request{.shaping = {.mirostat = 2}});

}  // namespace
}  // namespace ridge::backends
