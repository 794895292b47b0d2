#include "engine/host_sampler.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>
#include <numbers>

namespace ridge::engine {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kLowest = std::numeric_limits<float>::lowest();
constexpr uint64_t kXtcStream = 0x5854'4300'0000'0000;  // keeps XTC's draws apart from the tokens'
constexpr int kMirostatSamples = 100;                   // from which version 1 estimates Zipf's exponent

// Logits are scanned in runs, and a run whose peak is too low is never read again.
constexpr size_t kRun = 64;
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

// Calls visit(values) with each run. The last is filled up with -infinity.
template <class Visit>
void for_each_run(std::span<const float> logits, Visit visit) {
  for (; logits.size() >= kRun; logits = logits.subspan(kRun)) visit(logits.data());
  if (logits.empty()) return;
  std::array<float, kRun> last{};
  last.fill(-kInfinity);
  std::ranges::copy(logits, last.begin());
  visit(last.data());
}

Floats load(const float* from) {
  Floats lanes;
  std::memcpy(&lanes, from, sizeof lanes);
  return lanes;
}

Floats larger(Floats a, Floats b) { return a > b ? a : b; }
double sum_of(Floats lanes) { return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]); }

void find_peaks(std::span<const float> logits, std::vector<float>& peaks) {
  peaks.clear();
  for_each_run(logits, [&](const float* run) {
    Floats peak = load(run);
#pragma GCC unroll 16
    for (size_t index = kLanes; index < kRun; index += kLanes) peak = larger(peak, load(run + index));
    peaks.push_back(std::max({peak[0], peak[1], peak[2], peak[3]}));
  });
}

// Of the finite logits.
float standard_deviation(std::span<const float> logits, float largest) {
  double count = 0, sum = 0, squares = 0;
  for_each_run(logits, [&](const float* run) {
    Floats counts{}, sums{}, square_sums{};
    for (size_t index = 0; index < kRun; index += kLanes) {
      const Floats lanes = load(run + index);
      const Floats below = lanes > -kInfinity ? lanes - largest : Floats{};
      counts += lanes > -kInfinity ? Floats{} + 1 : Floats{};
      sums += below;
      square_sums += below * below;
    }
    count += sum_of(counts);
    sum += sum_of(sums);
    squares += sum_of(square_sums);
  });
  const double variance = squares / count - (sum / count) * (sum / count);
  return std::isfinite(variance) ? static_cast<float>(std::sqrt(std::max(variance, 0.0))) : kInfinity;
}

// The `count`th largest, of which there must be as many.
float largest_at(std::vector<float> values, int count) {
  std::ranges::nth_element(values, values.begin() + count - 1, std::greater());
  return values[count - 1];
}

}  // namespace

backends::Sampled HostSampler::sample(Sequence& sequence, std::span<const float> logits, backends::Sampled likeliest) {
  Job& job = *sequence.job;
  const Request& request = job.request;
  const int position = sequence.length() - 1;
  const std::span<const uint32_t> mask = request.mask ? request.mask(sequence.tokens) : std::span<const uint32_t>();
  const auto adjustments = job.adjuster.after(request, sequence.tokens, sequence.prompt_length);
  const Draws draws{draw_for(request.seed, position), draw_for(request.seed ^ kXtcStream, position)};
  const Token token =
      pick(steered(logits, mask, adjustments), request.sampling, request.shaping, draws, job.surprise_limit);
  if (token == backends::kNoToken) return {};
  return {token, likeliest.logprob + (logits[token] - logits[likeliest.token])};
}

std::span<const float> HostSampler::steered(std::span<const float> logits, std::span<const uint32_t> mask,
                                            std::span<const backends::Adjustment> adjustments) {
  if (mask.empty() && adjustments.empty()) return logits;
  backends::steer_logits(logits, {.mask = mask, .adjustments = adjustments}, steered_);
  return steered_;
}

Token HostSampler::pick(std::span<const float> logits, const backends::Sampling& sampling, const Shaping& shaping,
                        Draws draws, std::optional<float>& surprise_limit) {
  find_peaks(logits, peaks_);
  const float largest = std::ranges::max(peaks_);
  if (!std::isfinite(largest)) return backends::kNoToken;
  if (shaping.mirostat != 0) {
    if (!surprise_limit) surprise_limit = 2 * shaping.mirostat_tau;
    return mirostat(logits, largest, sampling.temperature, shaping, draws.token, *surprise_limit);
  }
  float floor = kLowest;
  if (shaping.top_n_sigma > 0) {
    floor = std::max(floor, largest - shaping.top_n_sigma * standard_deviation(logits, largest));
  }
  // Where no filter before it needs the tail's mass, min-p can go first.
  if (shaping.typical_p >= 1 && sampling.top_p >= 1) floor = std::max(floor, largest + std::log(sampling.min_p));
  sampling.top_k > 0 ? gather_largest(logits, sampling.top_k, floor) : gather(logits, floor);
  if (shaping.typical_p < 1) keep_typical(shaping.typical_p);
  if (sampling.top_p < 1) {
    const float peak = std::ranges::max(candidates_, {}, &Candidate::logit).logit;
    keep_mass(sampling.top_p * weigh(1), [peak](const Candidate& each) { return peak - each.logit; });
  }
  const float least = std::ranges::max(candidates_, {}, &Candidate::logit).logit + std::log(sampling.min_p);
  std::erase_if(candidates_, [least](const Candidate& each) { return each.logit < least; });
  if (draws.xtc < shaping.xtc_probability && shaping.xtc_threshold <= 0.5F) exclude_top(shaping.xtc_threshold);
  if (sampling.temperature == 0) return std::ranges::max(candidates_, {}, &Candidate::logit).token;
  double total = 0;
  return draw(sampling.temperature, draws.token, total).token;
}

void HostSampler::gather(std::span<const float> logits, float floor) {
  candidates_.clear();
  for (size_t run = 0; run < peaks_.size(); ++run) {
    if (peaks_[run] < floor) continue;
    for (size_t id = run * kRun; id < std::min((run + 1) * kRun, logits.size()); ++id) {
      if (logits[id] >= floor) candidates_.push_back({static_cast<Token>(id), logits[id], 0});
    }
  }
}

// Ties stay together. The kth largest of the runs' peaks is at most the kth largest logit.
void HostSampler::gather_largest(std::span<const float> logits, int count, float floor) {
  gather(logits, count <= std::ssize(peaks_) ? std::max(floor, largest_at(peaks_, count)) : floor);
  if (std::ssize(candidates_) <= count) return;
  std::vector<float> values(candidates_.size());
  std::ranges::transform(candidates_, values.begin(), &Candidate::logit);
  const float least = largest_at(std::move(values), count);
  std::erase_if(candidates_, [least](const Candidate& each) { return each.logit < least; });
}

double HostSampler::weigh(float temperature) {
  const float largest = std::ranges::max(candidates_, {}, &Candidate::logit).logit;
  double total = 0;
  for (Candidate& each : candidates_) total += each.weight = std::exp((each.logit - largest) / temperature);
  return total;
}

// Keeps the candidates of the lowest rank, which is 0 or more, until their weights reach `mass`. Ties stay together. A
// histogram finds the ranks near the cut, and only those are sorted.
template <class Rank>
void HostSampler::keep_mass(double mass, Rank rank) {
  constexpr int kBins = 512;
  constexpr float kBinsPerUnit = 16;
  const auto bin_of = [&](const Candidate& each) {
    return static_cast<int>(std::min<float>(kBins - 1, rank(each) * kBinsPerUnit));
  };
  std::array<double, kBins> histogram{};
  for (const Candidate& each : candidates_) histogram[bin_of(each)] += each.weight;
  int bin = 0;
  double sum = 0;
  while (bin < kBins - 1 && (histogram[bin] == 0 || sum + histogram[bin] < mass)) sum += histogram[bin++];
  ranked_.clear();
  for (const Candidate& each : candidates_) {
    if (bin_of(each) == bin) ranked_.emplace_back(rank(each), each.weight);
  }
  std::ranges::sort(ranked_);
  const auto last = std::ranges::find_if(ranked_, [&](const auto& each) { return (sum += each.second) >= mass; });
  if (ranked_.empty()) return;
  const float highest = last == ranked_.end() ? ranked_.back().first : last->first;
  std::erase_if(candidates_, [&](const Candidate& each) { return rank(each) > highest; });
}

// A token's surprise differs from the entropy by as much as its logit does from the expected logit.
void HostSampler::keep_typical(float mass) {
  const double total = weigh(1);
  double sum = 0;
  for (const Candidate& each : candidates_) sum += double{each.weight} * each.logit;
  const auto expected = static_cast<float>(sum / total);
  keep_mass(std::nextafter(mass * total, HUGE_VAL),
            [expected](const Candidate& each) { return std::abs(each.logit - expected); });
}

void HostSampler::exclude_top(float threshold) {
  const double least = threshold * weigh(1);
  float spared = kInfinity;
  for (const Candidate& each : candidates_) {
    if (each.weight >= least) spared = std::min(spared, each.logit);
  }
  std::erase_if(candidates_, [spared](const Candidate& each) { return each.logit > spared; });
}

const HostSampler::Candidate& HostSampler::draw(float temperature, float draw, double& total) {
  total = weigh(temperature);
  const Candidate* chosen = candidates_.data();
  double sum = 0;
  for (auto each = candidates_.begin(); each != candidates_.end() && sum <= draw * total; ++each) {
    if (each->weight > 0) chosen = &*each;
    sum += each->weight;
  }
  return *chosen;
}

Token HostSampler::mirostat(std::span<const float> logits, float largest, float temperature, const Shaping& shaping,
                            float draw, float& limit) {
  if (shaping.mirostat == 1) {
    gather_largest(logits, kMirostatSamples, kLowest);
    std::ranges::sort(candidates_, std::greater(), &Candidate::logit);
    double products = 0, squares = 0;
    for (size_t rank = 1; rank < std::min<size_t>(candidates_.size(), kMirostatSamples); ++rank) {
      const double step = std::log1p(1 / static_cast<double>(rank));
      products += step * (candidates_[rank - 1].logit - candidates_[rank].logit) / temperature;
      squares += step * step;
    }
    const double exponent = products / squares, excess = exponent - 1, size = static_cast<double>(logits.size());
    const double count = std::pow(excess * std::exp2(limit) / (1 - std::pow(size, -excess)), 1 / exponent);
    gather_largest(logits, count >= 1 ? static_cast<int>(std::min(count, size)) : 1, kLowest);
  } else {
    const double log_total = backends::log_sum_exp_below(logits, largest, temperature);
    const double floor = largest + temperature * (log_total - limit * std::numbers::ln2);
    gather(logits, static_cast<float>(std::clamp<double>(floor, kLowest, largest)));
  }
  double total = 0;
  const Candidate& chosen = this->draw(temperature, draw, total);
  limit -= shaping.mirostat_eta * (static_cast<float>(-std::log2(chosen.weight / total)) - shaping.mirostat_tau);
  return chosen.token;
}

}  // namespace ridge::engine
