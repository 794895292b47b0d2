#include "backends/common/candidates.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <iterator>
#include <limits>
#include <tuple>

#include "backends/common/candidate_passes.h"

namespace ridge::backends {
namespace {

static_assert(Candidates::kPeakLogits == lanes::kRun);

float scale_of(float temperature) { return std::min(1 / temperature, std::numeric_limits<float>::max()); }

}  // namespace

void Candidates::reset(std::span<const float> logits, std::span<const float> peaks, std::span<const uint32_t> mask,
                       std::span<const Adjustment> adjustments) {
  all_ = logits_ = logits;
  peaks_ = peaks;
  if (peaks.empty() || !mask.empty() || !adjustments.empty()) {
    copy_allowed(mask);
    for (const Adjustment& adjustment : adjustments) adjust(adjustment);
    all_ = std::span(steered_).first(logits.size());
    peaks_ = own_peaks_;
  }
  restore();
}

// Fills steered_ and own_peaks_ in one shared pass, which leaves each piece in the cache of a thread that reads it
// next.
void Candidates::copy_allowed(std::span<const uint32_t> mask) {
  own_peaks_.resize(ceil_div(all_.size(), lanes::kRun));
  steered_.resize(own_peaks_.size() * lanes::kRun);
  const auto word = [mask](size_t id) { return id / 32 < mask.size() ? mask[id / 32] : ~0U; };
  for_each_piece([&]<class Floats>(std::span<const float> own, Range /*range*/, Piece& /*piece*/) {
    const Floats none = Floats{} - lanes::kInfinity;
    lanes::Ints<Floats> lane_bits{};
    for (size_t lane = 0; lane < lanes::kLanes<Floats>; ++lane) lane_bits[lane] = 1 << lane;
    lanes::for_each_run(own, [&](size_t first, const float* run) {
      const size_t id = own.data() - all_.data() + first;
      const uint64_t allowed = word(id) | uint64_t{word(id + 32)} << 32;
      float* const copy = &steered_[id];
      Floats peak = none;
      lanes::for_each_vector<Floats>(run, [&](size_t index, const Floats& values) {
        const Floats kept = (lane_bits & static_cast<int32_t>(allowed >> index)) == 0 ? none : values;
        std::memcpy(copy + index, &kept, sizeof kept);
        peak = lanes::kLarger(peak, kept);
      });
      own_peaks_[id / lanes::kRun] = lanes::fold(peak, lanes::kLarger);
    });
  });
}

void Candidates::adjust(const Adjustment& adjustment) {
  const auto& [token, bias, repeat, penalty] = adjustment;
  const float before = steered_[token], biased = before + bias;
  if (before == -lanes::kInfinity) return;
  steered_[token] = (biased > 0 ? biased / repeat : biased * repeat) - penalty;
  const size_t run = token / lanes::kRun;
  float& peak = own_peaks_[run];
  peak = before == peak ? std::ranges::max(std::span(steered_).subspan(run * lanes::kRun, lanes::kRun))
                        : std::max(peak, steered_[token]);
}

void Candidates::restore() {
  logits_ = all_;
  listed_ = false;
  histogram_.clear();
  low_ = std::numeric_limits<float>::lowest();
  top_ = std::ranges::max(peaks_);
}

double Candidates::sum_of(int term) const {
  double sum = 0;
  for (const Piece& piece : pieces_) sum += piece.sums[term];
  return sum;
}

float Candidates::standard_deviation() {
  sum_pieces([]<class Floats>(Range range, const Floats& logits) {
    const auto kept = range.has(logits);
    const Floats below = kept ? logits - range.top : Floats{};
    return std::array{kept ? Floats{} + 1 : Floats{}, below, below * below};
  });
  const double count = sum_of(0), mean = sum_of(1) / count, variance = sum_of(2) / count - mean * mean;
  return std::isfinite(variance) ? static_cast<float>(std::sqrt(std::max(variance, 0.0))) : lanes::kInfinity;
}

double Candidates::total(float temperature) {
  sum_pieces([scale = scale_of(temperature)]<class Floats>(Range range, const Floats& logits) {
    return std::array<Floats, 1>{range.weights(logits, scale)};
  });
  return sum_of(0);
}

std::vector<float> Candidates::sorted() const {
  std::vector<float> left;
  std::ranges::copy_if(logits_, std::back_inserter(left), [&](float logit) { return Range{low_, top_}.has(logit); });
  std::ranges::sort(left, std::greater());
  return left;
}

// A run whose peak is too low is never read again.
void Candidates::keep_from(float logit) {
  if (!(logit > low_)) return;
  low_ = std::min(logit, top_);
  if (listed_) return;
  const float low = low_;
  const size_t runs = std::ranges::count_if(peaks_, [low](float peak) { return peak >= low; });
  if (runs > peaks_.size() / 2) return;
  list_.resize(std::max(list_.size(), runs * lanes::kRun));
  ids_.resize(list_.size());
  size_t count = 0;
  for (size_t run = 0; run < peaks_.size(); ++run) {
    if (peaks_[run] < low) continue;
    for (size_t id = run * lanes::kRun; id < std::min(all_.size(), (run + 1) * lanes::kRun); ++id) {
      const float value = all_[id];
      list_[count] = value;
      ids_[count] = static_cast<int32_t>(id);
      count += value >= low ? 1 : 0;
    }
  }
  logits_ = std::span(list_).first(count);
  listed_ = true;
}

void Candidates::drop_top_choices(float threshold) {
  // The peaks are some of the candidates. Among many alike, a few of them already leave the best under the threshold.
  float mass = 0;
  for (const float peak : peaks_) {
    if (peak < low_ || peak > top_ || peak < top_ - 4) continue;  // a lower one is not worth its exponential
    mass += std::exp(peak - top_);
    if (mass * threshold > 1.001F) return;
  }
  const auto least = static_cast<float>(top_ + std::log(threshold * total(1)));
  top_ = std::min(top_, extremes([least](const auto& logits) { return logits >= least; }).first);
}

int32_t Candidates::likeliest() const {
  const size_t run =
      listed_ ? 0 : std::ranges::find_if(peaks_, [&](float peak) { return peak >= top_; }) - peaks_.begin();
  return token_at(std::ranges::find(logits_.subspan(run * lanes::kRun), top_) - logits_.begin());
}

std::pair<int32_t, float> Candidates::draw(float temperature, float draw) {
  const double all = total(temperature), target = draw * all;
  // The pick is the last token with any weight that starts at or before the target, and so are its piece and its run.
  const size_t each = piece_logits(logits_.size());
  size_t first = 0;
  double sum = 0, start = 0;
  for (size_t index = 0; index < pieces_.size() && start <= target; start += pieces_[index++].sums[0]) {
    if (pieces_[index].sums[0] > 0) std::tie(first, sum) = std::pair(index * each, start);
  }
  size_t chosen = 0;
  const Range range{low_, top_};
  const float scale = scale_of(temperature);
  const std::span piece = logits_.subspan(first, std::min(logits_.size() - first, each));
  lanes::run(processors_.avx2, [&]<class Floats>() {
    lanes::for_each_run(piece, [&](size_t run_start, const float* run) {
      if (sum > target) return;
      Floats sums{};
      lanes::for_each_vector<Floats>(
          run, [&](size_t /*index*/, const Floats& logits) { sums += range.weights(logits, scale); });
      const float weight = lanes::fold(sums, lanes::kSum);
      if (weight > 0) std::tie(chosen, start) = std::pair(first + run_start, sum);
      sum += weight;
    });
  });
  const size_t end = std::min(chosen + lanes::kRun, logits_.size());
  for (size_t index = chosen; index < end && start <= target; ++index) {
    const float weight = range.has(logits_[index]) != 0 ? std::exp((logits_[index] - top_) * scale) : 0;
    if (weight > 0) chosen = index;
    start += weight;
  }
  return {token_at(chosen), static_cast<float>(std::exp((logits_[chosen] - top_) * scale) / all)};
}

}  // namespace ridge::backends
