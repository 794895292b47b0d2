// What the CPU backend takes to sample one token of 151,936, on two threads and after 8,192 tokens. The first argument
// is top-k. The second is the deviation of the logits: those of random weights have 1, and a trained model's about 3.

#include <benchmark/benchmark.h>

#include <random>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/sampling.h"
#include "engine/shaping.h"

namespace ridge::backends {
namespace {

constexpr int kVocabulary = 151'936;

void sample(benchmark::State& state, const engine::Request& request, float temperature = 0.8F, bool masked = false) {
  std::mt19937 random;
  std::normal_distribution<float> normal(0, static_cast<float>(state.range(1)));
  std::vector<float> logits(kVocabulary);
  for (float& logit : logits) logit = normal(random);
  std::vector<uint32_t> mask(masked ? kVocabulary / 32 : 0);
  for (uint32_t& word : mask) word = random();
  std::vector<engine::Token> history(8192);
  for (engine::Token& token : history) token = static_cast<int>(random() % 2000);

  cpu::Workers workers(cpu::choose_kernels({}), 2);
  cpu::SampleNode node(workers);
  engine::Adjuster adjuster;
  std::optional<float> limit;
  const bool shaped = engine::is_shaped({.sampling = {temperature}, .shaping = request.shaping});
  StepResult result;
  for (int position = 0; [[maybe_unused]] auto iteration : state) {
    const MoreSamplers more = engine::more_samplers(request.shaping, 0, limit);
    const Output output{.sampling = {temperature, static_cast<int>(state.range(0)), 0.95F, 0.05F},
                        .draw = engine::draw_for(1, position++),
                        .mask = mask,
                        .adjustments = adjuster.after(request, history, 0),
                        .more = shaped ? &more : nullptr};
    node.run({&output, 1}, logits, result);
    if (shaped) engine::learn_surprise(request.shaping, result.drawn_probabilities[0], limit);
  }
}

void cases(benchmark::internal::Benchmark* each) {
  each->ArgsProduct({{40, 0}, {1, 3}})->UseRealTime()->Unit(benchmark::kMicrosecond);
}

using engine::Request;
BENCHMARK_CAPTURE(sample, greedy, Request{}, 0)->Apply(cases);
BENCHMARK_CAPTURE(sample, defaults, Request{})->Apply(cases);
BENCHMARK_CAPTURE(sample, mask, Request{}, 0.8F, true)->Apply(cases);
BENCHMARK_CAPTURE(sample, penalties, Request{.penalties = {.repeat = 1.1F}, .biases = {{70, 1}}, .dry = {0.8F}})
    ->Apply(cases);
BENCHMARK_CAPTURE(sample, top_n_sigma, Request{.shaping = {.top_n_sigma = 1}})->Apply(cases);
BENCHMARK_CAPTURE(sample, typical, Request{.shaping = {.typical_p = 0.9F}})->Apply(cases);
BENCHMARK_CAPTURE(sample, xtc, Request{.shaping = {.xtc_probability = 1}})->Apply(cases);
BENCHMARK_CAPTURE(sample, all,
                  Request{.penalties = {.repeat = 1.1F},
                          .biases = {{70, 1}},
                          .dry = {0.8F},
                          .shaping = {.top_n_sigma = 4, .typical_p = 0.9F, .xtc_probability = 1}})
    ->Apply(cases);
BENCHMARK_CAPTURE(sample, mirostat_1, Request{.shaping = {.mirostat = 1}})->Apply(cases);
BENCHMARK_CAPTURE(sample, mirostat_2, Request{.shaping = {.mirostat = 2}})->Apply(cases);

}  // namespace
}  // namespace ridge::backends
