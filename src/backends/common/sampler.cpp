#include "backends/common/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace ridge::backends {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Four lanes are what every x86-64 and Arm processor has, so this file needs no dispatch.
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int32_t __attribute__((vector_size(kLanes * sizeof(int32_t))));

// Calls visit(index, lanes) over all the values. Lanes past the end hold -infinity.
template <class Visit>
void for_each_vector(std::span<const float> values, Visit visit) {
  size_t index = 0;
  for (Floats lanes; index + kLanes <= values.size(); index += kLanes) {
    std::memcpy(&lanes, &values[index], sizeof(lanes));
    visit(index, lanes);
  }
  if (index == values.size()) return;
  Floats tail = Floats{} - kInfinity;
  std::memcpy(&tail, &values[index], (values.size() - index) * sizeof(float));
  visit(index, tail);
}

// NaN if any value is.
float largest_of(std::span<const float> values) {
  Floats largest = Floats{} - kInfinity;
  Ints ordered = Ints{} - 1;
  for_each_vector(values, [&](size_t, Floats lanes) {
    largest = lanes > largest ? lanes : largest;
    ordered &= lanes <= kInfinity;
  });
  if ((ordered[0] & ordered[1] & ordered[2] & ordered[3]) == 0) return std::numeric_limits<float>::quiet_NaN();
  return std::max({largest[0], largest[1], largest[2], largest[3]});
}

// For x <= 0, to a few units in the last place. Results below 1e-30 become 0, which keeps subnormals out of the sums.
inline Floats exp_lanes(Floats x) {
  constexpr float kLeast = -69;
  constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest integer in the low bits
  constexpr float kLn2High = 0x1.62e4p-1F;
  constexpr float kLn2Low = 0x1.7f7d1cp-20F;
  const Ints in_range = x >= kLeast;
  x = in_range ? x : Floats{};
  const Floats rounded = x * 0x1.715476p0F + kRounder;
  const Floats exponent = rounded - kRounder;
  const Floats r = x - exponent * kLn2High - exponent * kLn2Low;
  const Floats r2 = r * r;
  const Floats series =
      (1 + r) + r2 * ((1.0F / 2 + r * (1.0F / 6)) + r2 * (1.0F / 24 + r * (1.0F / 120) + r2 * (1.0F / 720)));
  return series * std::bit_cast<Floats>((((std::bit_cast<Ints>(rounded) + 127) & 0xff) << 23) & in_range);
}

// Sums exp((logit - largest) * scale), and gives each vector of terms to `store`.
template <class Store>
double sum_of_exps(std::span<const float> logits, float largest, float scale, Store store) {
  constexpr size_t kRun = 64;  // terms summed in f32 before they join the double
  double total = 0;
  for (size_t start = 0; start < logits.size(); start += kRun) {
    Floats sum{};
    for_each_vector(logits.subspan(start, std::min(kRun, logits.size() - start)), [&](size_t index, Floats lanes) {
      const Floats terms = exp_lanes((lanes - largest) * scale);
      store(start + index, terms);
      sum += terms;
    });
    total += (double{sum[0]} + sum[1]) + (double{sum[2]} + sum[3]);
  }
  return total;
}

double log_sum_exp(std::span<const float> logits, float largest) {
  return largest + std::log(sum_of_exps(logits, largest, 1, [](size_t, Floats) {}));
}

// At most the `count`th largest logit: that many runs of them each have one that is as large.
float floor_of_largest(std::span<const float> logits, int count, std::vector<float>& peaks) {
  constexpr size_t kRun = 64;
  peaks.clear();
  for (; logits.size() >= kRun; logits = logits.subspan(kRun)) peaks.push_back(largest_of(logits.first(kRun)));
  std::ranges::nth_element(peaks, peaks.begin() + count - 1, std::greater<>());
  return peaks[count - 1];
}

double fill_weights(std::span<const float> logits, float largest, float scale, std::vector<float>& weights) {
  if (weights.size() < logits.size() + kLanes) weights.resize(logits.size() + kLanes);
  return sum_of_exps(logits, largest, scale,
                     [&](size_t index, Floats terms) { std::memcpy(&weights[index], &terms, sizeof(terms)); });
}

}  // namespace

double log_sum_exp(std::span<const float> logits) { return log_sum_exp(logits, largest_of(logits)); }

double log_sum_exp_below(std::span<const float> logits, float largest, float temperature) {
  const float scale = std::min(1 / temperature, std::numeric_limits<float>::max());
  return std::log(sum_of_exps(logits, largest, scale, [](size_t, Floats) {}));
}

void steer_logits(std::span<const float> logits, const Output& output, std::vector<float>& steered) {
  steered.assign(logits.begin(), logits.end());
  for (const auto& [token, bias, repeat, penalty] : output.adjustments) {
    const float biased = logits[token] + bias;
    steered[token] = (biased > 0 ? biased / repeat : biased * repeat) - penalty;
  }
  for (size_t id = 0; id < logits.size() && !output.mask.empty(); ++id) {
    steered[id] = (output.mask[id / 32] >> (id % 32) & 1U) != 0 ? steered[id] : -kInfinity;
  }
}

Sampled Sampler::sample(std::span<const float> logits, const Output& output) {
  const float largest = largest_of(logits);
  if (!std::isfinite(largest)) return {};
  std::span<const float> allowed = logits;
  float best = largest;
  if (!output.mask.empty() || !output.adjustments.empty()) {
    steer_logits(logits, output, masked_);
    allowed = masked_;
    best = largest_of(allowed);
    if (!std::isfinite(best)) return {};
  }
  const auto token = output.sampling.temperature == 0
                         ? static_cast<int32_t>(std::ranges::find(allowed, best) - allowed.begin())
                         : draw_token(allowed, best, output);
  return {token, static_cast<float>(logits[token] - log_sum_exp(logits, largest))};
}

int32_t Sampler::draw_token(std::span<const float> logits, float largest, const Output& output) {
  const Sampling& sampling = output.sampling;
  filtered_ = false;
  constexpr int kLogitsPerKept = 128;  // from which a first, rough cut pays
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(logits) / kLogitsPerKept) {
    const float floor = floor_of_largest(logits, sampling.top_k, weights_);
    logits = keep(logits, std::max(floor, std::numeric_limits<float>::lowest()));
  }
  if (sampling.top_k > 0 && sampling.top_k < std::ssize(logits)) {
    logits = keep(logits, threshold(logits, largest, sampling.top_k, [](size_t) { return 1.0F; }));
  }
  if (sampling.top_p < 1) {
    const double mass = sampling.top_p * fill_weights(logits, largest, 1, weights_);
    logits = keep(logits, threshold(logits, largest, mass, [&](size_t index) { return weights_[index]; }));
  }
  if (sampling.min_p > 0) logits = keep(logits, largest + std::log(sampling.min_p));

  const float scale = std::min(1 / sampling.temperature, std::numeric_limits<float>::max());
  const double target = output.draw * fill_weights(logits, largest, scale, weights_);
  double sum = 0;
  size_t chosen = 0;
  for (size_t index = 0; index < logits.size() && sum <= target; ++index) {
    if (weights_[index] > 0) chosen = index;
    sum += weights_[index];
  }
  return filtered_ ? kept_ids_[chosen] : static_cast<int32_t>(chosen);
}

// The logit at which the weights, summed from the largest logit down, first reach `target`. A histogram finds the bin
// that holds it, and only that bin is sorted.
template <class WeightOf>
float Sampler::threshold(std::span<const float> logits, float largest, double target, WeightOf weight_of) {
  constexpr int kBins = 2048;
  constexpr float kBinsPerUnit = 32;
  const auto bin_of = [&](float logit) {
    return static_cast<int>(std::min<float>(kBins - 1, (largest - logit) * kBinsPerUnit));
  };
  std::array<double, kBins> histogram{};
  for (size_t index = 0; index < logits.size(); ++index) histogram[bin_of(logits[index])] += weight_of(index);
  int bin = 0;
  double sum = 0;
  while (bin < kBins - 1 && sum + histogram[bin] < target) sum += histogram[bin++];

  boundary_.clear();
  for (size_t index = 0; index < logits.size(); ++index) {
    if (bin_of(logits[index]) == bin && logits[index] > -kInfinity)
      boundary_.emplace_back(logits[index], weight_of(index));
  }
  std::ranges::sort(boundary_, std::greater<>());
  for (const auto& [logit, weight] : boundary_) {
    sum += weight;
    if (sum >= target) return logit;
  }
  return boundary_.empty() ? std::numeric_limits<float>::lowest() : boundary_.back().first;
}

// Narrows the candidates, in place after the first time, and keeps them in id order.
std::span<const float> Sampler::keep(std::span<const float> logits, float threshold) {
  if (kept_logits_.size() < logits.size()) {
    kept_logits_.resize(logits.size());
    kept_ids_.resize(logits.size());
  }
  size_t count = 0;
  for (size_t index = 0; index < logits.size(); ++index) {
    if (logits[index] < threshold) continue;
    kept_logits_[count] = logits[index];
    kept_ids_[count++] = filtered_ ? kept_ids_[index] : static_cast<int32_t>(index);
  }
  filtered_ = true;
  return {kept_logits_.data(), count};
}

}  // namespace ridge::backends
