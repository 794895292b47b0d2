// Every sampler, straight from its definition.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backends/common/more_samplers.h"
#include "backends/reference/operations.h"

namespace ridge::backends::reference {
namespace {

// The logits that are left, largest first.
using Sorted = std::vector<double>;

std::vector<double> softmax(const Sorted& logits, double temperature = 1) {
  std::vector<double> probabilities;
  probabilities.reserve(logits.size());
  for (const double logit : logits) probabilities.push_back(std::exp((logit - logits.front()) / temperature));
  const double total = std::reduce(probabilities.begin(), probabilities.end());
  for (double& probability : probabilities) probability /= total;
  return probabilities;
}

void drop_below(Sorted& logits, double least) {
  std::erase_if(logits, [=](double logit) { return logit < least; });
}

void top_n_sigma(Sorted& logits, double n) {
  const auto count = static_cast<double>(logits.size());
  const double mean = std::reduce(logits.begin(), logits.end()) / count;
  double squares = 0;
  for (const double logit : logits) squares += (logit - mean) * (logit - mean);
  drop_below(logits, logits.front() - n * std::sqrt(squares / count));
}

void top_k(Sorted& logits, double k) {
  if (k < static_cast<double>(logits.size())) drop_below(logits, logits[static_cast<size_t>(k) - 1]);
}

void typical(Sorted& logits, double p) {
  const std::vector<double> probabilities = softmax(logits);
  double entropy = 0;
  for (const double probability : probabilities) entropy -= probability > 0 ? probability * std::log(probability) : 0;
  const double top = logits.front(), top_surprise = -std::log(probabilities.front());
  const auto distance = [&](double logit) { return std::abs(top_surprise + top - logit - entropy); };
  std::vector<size_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t index) { return distance(logits[index]); });
  double sum = 0;
  const auto last = std::ranges::find_if(order, [&](size_t index) { return (sum += probabilities[index]) > p; });
  if (last == order.end()) return;
  std::erase_if(logits, [&, furthest = distance(logits[*last])](double logit) { return distance(logit) > furthest; });
}

void top_p(Sorted& logits, double p) {
  std::vector<double> running = softmax(logits);
  std::partial_sum(running.begin(), running.end(), running.begin());
  drop_below(logits, logits[std::ranges::lower_bound(running, p * running.back()) - running.begin()]);
}

void xtc(Sorted& logits, double threshold) {
  const auto choices = std::ranges::count_if(softmax(logits), [=](double each) { return each >= threshold; });
  if (choices > 0) std::erase_if(logits, [spared = logits[choices - 1]](double logit) { return logit > spared; });
}

void mirostat_1(Sorted& logits, double temperature, double limit, double vocabulary) {
  double products = 0, squares = 0;
  for (int rank = 1; rank < std::min<int64_t>(std::ssize(logits), kMirostatSamples); ++rank) {
    const double log_ranks = std::log((rank + 1.0) / rank), log_odds = (logits[rank - 1] - logits[rank]) / temperature;
    products += log_ranks * log_odds;
    squares += log_ranks * log_ranks;
  }
  const double s = products / squares;
  const double k = std::pow((s - 1) * std::pow(2, limit) / (1 - std::pow(vocabulary, 1 - s)), 1 / s);
  top_k(logits, k >= 1 ? k : 1);
}

void mirostat_2(Sorted& logits, double temperature, double limit) {
  const auto unsurprising = [=](double probability) { return -std::log2(probability) <= limit; };
  top_k(logits, std::max(1.0, static_cast<double>(std::ranges::count_if(softmax(logits, temperature), unsurprising))));
}

void filter(Sorted& logits, const Sampling& sampling, const MoreSamplers& more, double vocabulary) {
  if (more.mirostat != 0 && sampling.temperature == 0) return;
  if (more.mirostat == 1) return mirostat_1(logits, sampling.temperature, more.surprise_limit, vocabulary);
  if (more.mirostat == 2) return mirostat_2(logits, sampling.temperature, more.surprise_limit);
  if (more.top_n_sigma > 0) top_n_sigma(logits, more.top_n_sigma);
  if (sampling.top_k > 0) top_k(logits, sampling.top_k);
  if (more.typical_p < 1) typical(logits, more.typical_p);
  if (sampling.top_p < 1) top_p(logits, sampling.top_p);
  if (sampling.min_p > 0) drop_below(logits, logits.front() + std::log(double{sampling.min_p}));
  if (more.xtc_threshold <= 0.5) xtc(logits, more.xtc_threshold);
}

// Leaves out the log-probability.
Sampled pick(std::span<const float> logits, std::vector<int32_t> allowed, const Output& output) {
  const double temperature = output.sampling.temperature;
  if (temperature > 0 || output.more != nullptr) {
    Sorted kept(allowed.size());
    std::ranges::transform(allowed, kept.begin(), [&](int32_t id) { return logits[id]; });
    std::ranges::sort(kept, std::greater<>());
    filter(kept, output.sampling, output.more != nullptr ? *output.more : MoreSamplers{},
           static_cast<double>(logits.size()));
    std::erase_if(allowed, [&](int32_t id) { return logits[id] > kept.front() || logits[id] < kept.back(); });
  }
  const int32_t likeliest = *std::ranges::max_element(allowed, {}, [&](int32_t id) { return logits[id]; });
  if (temperature == 0) return {likeliest};
  const auto weight = [&](int32_t id) { return std::exp((double{logits[id]} - logits[likeliest]) / temperature); };
  std::vector<double> running(allowed.size());
  std::transform_inclusive_scan(allowed.begin(), allowed.end(), running.begin(), std::plus<>(), weight);
  const int32_t token = allowed[std::ranges::upper_bound(running, output.draw * running.back()) - running.begin()];
  return {.token = token, .drawn_probability = static_cast<float>(weight(token) / running.back())};
}

}  // namespace

Sampled sample(std::span<const float> logits, const Output& output) {
  std::vector<float> adjusted(logits.begin(), logits.end());
  for (const Adjustment& adjustment : output.adjustments) {
    float& logit = adjusted[adjustment.token];
    logit += adjustment.bias;
    logit = logit <= 0 ? logit * adjustment.repeat : logit / adjustment.repeat;
    logit -= adjustment.penalty;
  }
  std::vector<int32_t> allowed;
  for (int32_t id = 0; id < std::ssize(logits); ++id) {
    if (std::isnan(logits[id]) || (std::isinf(logits[id]) && logits[id] > 0)) return {};
    const bool unmasked = output.mask.empty() || (output.mask[id / 32] >> (id % 32) & 1U) != 0;
    if (unmasked && std::isfinite(adjusted[id])) allowed.push_back(id);
  }
  if (allowed.empty()) return {};
  Sampled sampled = pick(adjusted, std::move(allowed), output);
  const double largest = std::ranges::max(logits);
  double total = 0;
  for (const float logit : logits) total += std::exp(logit - largest);
  sampled.logprob = static_cast<float>(logits[sampled.token] - largest - std::log(total));
  return sampled;
}

}  // namespace ridge::backends::reference
