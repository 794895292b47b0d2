#include "backends/common/sampler.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <numbers>

#include "backends/common/lanes.h"
#include "backends/common/more_samplers.h"

namespace ridge::backends {
namespace {

using lanes::Floats4;

// NaN if any value is.
float largest_of(std::span<const float> values) {
  Floats4 largest = Floats4{} - lanes::kInfinity;
  lanes::Ints<Floats4> unordered{};
  lanes::for_each_run(values, [&](size_t /*first*/, const float* run) {
    lanes::for_each_vector<Floats4>(run, [&](size_t /*index*/, Floats4 each) {
      largest = lanes::kLarger(each, largest);
      unordered |= ~(each <= lanes::kInfinity);
    });
  });
  return lanes::bits_of(unordered) != 0 ? NAN : lanes::fold(largest, lanes::kLarger);
}

// The top-k that Mirostat 1 expects to surprise by `limit`, if the likeliest logits follow Zipf's law.
int zipf_count(std::span<const float> likeliest, float temperature, double limit, double vocabulary) {
  double products = 0, squares = 0;
  for (size_t rank = 1; rank < std::min<size_t>(likeliest.size(), kMirostatSamples); ++rank) {
    const double step = std::log1p(1 / static_cast<double>(rank));
    products += step * (likeliest[rank - 1] - likeliest[rank]) / temperature;
    squares += step * step;
  }
  const double exponent = products / squares, excess = exponent - 1;
  const double count = std::pow(excess * std::exp2(limit) / (1 - std::pow(vocabulary, -excess)), 1 / exponent);
  return count >= 1 ? static_cast<int>(std::min(count, vocabulary)) : 1;
}

bool follows(const Output& output) { return output.more != nullptr && output.more->follows; }

}  // namespace

double log_sum_exp(std::span<const float> logits) {
  const float largest = largest_of(logits);
  if (!std::isfinite(largest)) return NAN;
  double total = 0;
  lanes::for_each_run(logits, [&](size_t /*first*/, const float* run) {
    Floats4 sum{};
    lanes::for_each_vector<Floats4>(
        run, [&](size_t /*index*/, Floats4 each) { sum += lanes::exp(each - largest, ~lanes::Ints<Floats4>{}); });
    total += (double{sum[0]} + sum[1]) + (double{sum[2]} + sum[3]);
  });
  return largest + std::log(total);
}

Sampled Sampler::sample(std::span<const float> logits, const Output& output) {
  return sample(logits, output, log_sum_exp(logits), {});
}

Sampled Sampler::sample(std::span<const float> logits, const Output& output, double log_total,
                        std::span<const float> peaks) {
  if (!std::isfinite(log_total)) return {};
  candidates_.reset(logits, peaks, output.mask, output.adjustments);
  if (!std::isfinite(candidates_.top())) return {};

  const MoreSamplers more = output.more != nullptr ? *output.more : MoreSamplers{};
  const float temperature = output.sampling.temperature;
  if (more.mirostat != 0) {
    if (temperature > 0) filter_by_mirostat(more, temperature, logits.size());
  } else if (temperature > 0 || output.more != nullptr) {
    filter(output.sampling, more);
  }
  const auto [token, probability] =
      temperature > 0 ? candidates_.draw(temperature, output.draw) : std::pair(candidates_.likeliest(), 1.0F);
  return {token, static_cast<float>(logits[token] - log_total), probability};
}

void Sampler::filter(const Sampling& sampling, const MoreSamplers& more) {
  // Top-n-sigma measures every logit. Its cut and that of top-k can then come in either order.
  const float reach = more.top_n_sigma > 0 ? more.top_n_sigma * candidates_.standard_deviation() : lanes::kInfinity;
  if (sampling.top_k > 0) candidates_.keep_likeliest(sampling.top_k);
  candidates_.keep_from(candidates_.top() - reach);
  if (more.typical_p < 1) candidates_.keep_typical(more.typical_p);
  if (sampling.top_p < 1) candidates_.keep_mass(sampling.top_p);
  if (sampling.min_p > 0) candidates_.keep_from(candidates_.top() + std::log(sampling.min_p));
  if (more.xtc_threshold <= 0.5F) candidates_.drop_top_choices(more.xtc_threshold);
}

void Sampler::filter_by_mirostat(const MoreSamplers& more, float temperature, size_t vocabulary) {
  if (more.mirostat == 2) {
    const double log_total = std::log(candidates_.total(temperature));
    const double floor = candidates_.top() + temperature * (log_total - more.surprise_limit * std::numbers::ln2);
    return candidates_.keep_from(static_cast<float>(std::clamp<double>(floor, -FLT_MAX, FLT_MAX)));
  }
  candidates_.keep_likeliest(kMirostatSamples);
  const int count = zipf_count(candidates_.sorted(), temperature, more.surprise_limit, static_cast<double>(vocabulary));
  if (count > kMirostatSamples) candidates_.restore();
  candidates_.keep_likeliest(count);
}

void size_samples(std::span<const Output> outputs, StepResult& result) {
  const bool more = std::ranges::any_of(outputs, [](const Output& output) { return output.more != nullptr; });
  result.tokens.resize(outputs.size());
  result.logprobs.resize(outputs.size());
  result.drawn_probabilities.resize(more ? outputs.size() : 0);
}

void sample_in_turn(std::span<const Output> outputs, size_t first, StepResult& result,
                    const std::function<Sampled(size_t index, const Output& output)>& sample) {
  if (follows(outputs[first])) return;
  Output output = outputs[first];
  MoreSamplers learnt;
  for (size_t index = first;;) {
    const Sampled sampled = sample(index, output);
    result.tokens[index] = sampled.token;
    result.logprobs[index] = sampled.logprob;
    if (!result.drawn_probabilities.empty()) result.drawn_probabilities[index] = sampled.drawn_probability;
    ++index;
    if (index == outputs.size() || !follows(outputs[index])) return;
    const float limit = next_surprise_limit(*output.more, sampled.drawn_probability);
    output = outputs[index];
    learnt = *output.more;
    learnt.surprise_limit = limit;
    output.more = &learnt;
  }
}

}  // namespace ridge::backends
