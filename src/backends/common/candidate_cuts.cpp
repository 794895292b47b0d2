// Where a filter cuts: a histogram finds the bin that holds the cut, and only that bin's tokens are compared.

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "backends/common/candidate_passes.h"

namespace ridge::backends {
namespace {

constexpr int kBins = 2048;  // and one more for all that lies deeper

// The first index below `count` at which the weights reach `wanted`, which is left with what it takes of that one.
template <class WeightOf>
int find_bin(int count, double& wanted, const WeightOf& weight_of) {
  int index = 0;
  for (; index < count && (weight_of(index) == 0 || weight_of(index) < wanted); ++index) wanted -= weight_of(index);
  return index;
}

// The item at which the weights, from the lowest rank up, first reach `wanted`.
template <class Item, class Rank>
const Item& find_item(std::span<Item> items, double wanted, const Rank& rank) {
  while (items.size() > 1) {
    const std::span lower = items.first(items.size() / 2);
    std::ranges::nth_element(items, lower.end(), {}, rank);
    double sum = 0;
    for (const Item& item : lower) sum += item.weight;
    items = sum >= wanted ? lower : items.subspan(lower.size());
    if (sum < wanted) wanted -= sum;
  }
  return items[0];
}

}  // namespace

template <class Value>
Value Candidates::Bins::position(const Value& logits) const {
  return (edge - logits) * per_unit + bins_above;
}

// Fills histogram_ with the candidates' counts or masses, in bins that run down from the top and part at `edge`.
void Candidates::weigh_bins(bool counted, float edge) {
  constexpr size_t kPlaces = kBins + lanes::kLanes<lanes::Floats8>;
  const float per_unit = (kBins - 2) / std::clamp(top_ - low_, 1e-3F, counted ? 48.0F : 24.0F);
  bins_ = {counted, top_, edge, per_unit, std::ceil((top_ - edge) * per_unit)};
  for_each_piece([&]<class Floats>(std::span<const float> logits, Range range, Piece& piece) {
    const Bins bins = bins_;
    // Lanes past the bins each get a place of their own, so that no sum waits for the one before.
    Floats beyond;
    for (size_t lane = 0; lane < lanes::kLanes<Floats>; ++lane) beyond[lane] = static_cast<float>(kBins + lane);
    piece.histogram.assign(kPlaces, 0);
    float* histogram = piece.histogram.data();
    lanes::for_each_run(logits, [&](size_t /*first*/, const float* run) {
      int32_t places[lanes::kRun];
      float weights[lanes::kRun];
      lanes::for_each_vector<Floats>(run, [&](size_t index, const Floats& values) {
        const Floats position = range.has(values) ? bins.position(values) : beyond;
        const auto place = __builtin_convertvector(position < beyond ? position : beyond, lanes::Ints<Floats>);
        const Floats weight = bins.counted ? (range.has(values) ? Floats{} + 1 : Floats{}) : range.weights(values);
        std::memcpy(places + index, &place, sizeof place);
        std::memcpy(weights + index, &weight, sizeof weight);
      });
#pragma GCC unroll 8
      for (size_t index = 0; index < lanes::kRun; ++index) histogram[places[index]] += weights[index];
    });
  });
  histogram_.assign(kPlaces, 0);
  for (const Piece& piece : pieces_) {
    for (size_t place = 0; place < kPlaces; place += lanes::kLanes<lanes::Floats4>) {
      lanes::Floats4 sum, term;
      std::memcpy(&sum, &histogram_[place], sizeof sum);
      std::memcpy(&term, &piece.histogram[place], sizeof term);
      sum += term;
      std::memcpy(&histogram_[place], &sum, sizeof sum);
    }
  }
  histogram_[kBins] = std::reduce(histogram_.begin() + kBins, histogram_.end());
  histogram_.resize(kBins + 1);
}

// The candidates in either bin.
std::span<Candidates::Weighed> Candidates::gather_bins(int first, int second) {
  const auto positions_of = [](int bin) {
    const auto start = static_cast<float>(bin);
    return Range{start, bin == kBins ? lanes::kInfinity : std::nextafter(start + 1, start)};
  };
  for_each_piece([&]<class Floats>(std::span<const float> logits, Range range, Piece& piece) {
    const Bins bins = bins_;
    const Range one = positions_of(first), other = positions_of(second);
    piece.boundary.clear();
    lanes::for_each_run(logits, [&](size_t /*first*/, const float* run) {
      uint64_t inside = 0;
      lanes::for_each_vector<Floats>(run, [&](size_t index, const Floats& values) {
        const Floats position = bins.position(values);
        inside |= uint64_t{lanes::bits_of(one.has(position) | other.has(position))} << index;
      });
      for (; inside != 0; inside &= inside - 1) {
        const float logit = run[std::countr_zero(inside)];
        if (range.has(logit) != 0) piece.boundary.push_back({logit, bins.counted ? 1 : std::exp(logit - bins.top)});
      }
    });
  });
  std::vector<Weighed>& all = pieces_[0].boundary;
  for (const Piece& piece : pieces_.subspan(1)) all.insert(all.end(), piece.boundary.begin(), piece.boundary.end());
  return all;
}

double Candidates::histogram_total() const { return std::reduce(histogram_.begin(), histogram_.end(), 0.0); }

// Keeps the likeliest until their weights in histogram_ reach `wanted`.
void Candidates::keep_until(double wanted) {
  const int bin = find_bin(kBins + 1, wanted, [this](int index) { return histogram_[index]; });
  // After keep_typical(), rounding may leave weight in a bin that has lost its candidates.
  const std::span<Weighed> boundary = bin <= kBins ? gather_bins(bin, bin) : std::span<Weighed>();
  if (!boundary.empty()) keep_from(find_item(boundary, wanted, [](Weighed each) { return -each.logit; }).logit);
  histogram_.clear();
}

void Candidates::keep_likeliest(int count) {
  if (count >= std::ssize(all_)) return;
  // The kth largest of the runs' peaks is at most the kth largest logit.
  if (count <= std::ssize(peaks_) / 2) {
    constexpr int kMostInHeap = 128;
    ranked_peaks_.assign(peaks_.begin(), peaks_.end());
    const auto end = ranked_peaks_.begin() + count;
    if (count <= kMostInHeap) {
      std::ranges::partial_sort(ranked_peaks_, end, std::greater());
    } else {
      std::ranges::nth_element(ranked_peaks_, end - 1, std::greater());
    }
    keep_from(end[-1]);
  }
  weigh_bins(true, top_);
  keep_until(count);
}

void Candidates::keep_mass(float share) {
  if (histogram_.empty()) weigh_bins(false, top_);
  keep_until(share * histogram_total());
}

// A token's surprise differs from the entropy by as much as its logit does from the expected logit. The bins part
// there, so they pair off by their distance from it. This leaves the histogram of what it keeps, for keep_mass().
void Candidates::keep_typical(float share) {
  sum_pieces([]<class Floats>(Range range, const Floats& logits) {
    const Floats weights = range.weights(logits);
    return std::array{weights, weights > 0 ? weights * (logits - range.top) : Floats{}};
  });
  const auto centre = static_cast<float>(top_ + sum_of(1) / sum_of(0));
  weigh_bins(false, centre);
  const auto middle = static_cast<int>(bins_.bins_above);
  const auto mass_of = [this](int bin) { return bin >= 0 && bin <= kBins ? double{histogram_[bin]} : 0; };
  double wanted = std::nextafter(share * histogram_total(), HUGE_VAL);
  const int pair =
      find_bin(kBins + 1, wanted, [&](int index) { return mass_of(middle - 1 - index) + mass_of(middle + index); });
  if (pair > kBins) return;

  const int upper = middle - 1 - pair, lower = middle + pair;
  const std::span<Weighed> boundary = gather_bins(upper, lower <= kBins ? lower : upper);
  const auto distance = [centre](Weighed each) { return std::abs(each.logit - centre); };
  const float radius = distance(find_item(boundary, wanted, distance));
  const auto [low, top] =
      extremes([=](const auto& logits) { return (logits - centre <= radius) & (centre - logits <= radius); });
  top_ = top;
  keep_from(low);

  std::fill_n(histogram_.begin(), std::max(upper + 1, 0), 0);
  std::fill(histogram_.begin() + std::min(lower, kBins + 1), histogram_.end(), 0);
  for (const Weighed& each : boundary) {
    if (distance(each) <= radius)
      histogram_[static_cast<int>(std::min<float>(bins_.position(each.logit), kBins))] += each.weight;
  }
}

}  // namespace ridge::backends
