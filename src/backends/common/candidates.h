#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include "backends/common/step.h"

namespace ridge::backends {

// What a pass over the vocabulary may use. The threads change no result.
struct SamplingProcessors {
  bool avx2 = false;  // and FMA
  // Runs task(index) for each index below the count, on any threads. If it is empty, the caller runs them.
  std::function<void(int64_t count, const std::function<void(int64_t index)>& task)> for_each;
};

// The tokens that a sampler's filters have left so far. Every filter keeps a range of logits, so these are two numbers
// over the logits, until few enough are left to list. Nothing sorts the vocabulary.
class Candidates {
 public:
  static constexpr int kPeakLogits = 64;

  explicit Candidates(SamplingProcessors processors) : processors_(std::move(processors)) {}

  // Takes every finite logit; none may be NaN. `peaks` holds the largest of each kPeakLogits, or is empty. Both must
  // outlive the calls below, which need a finite top(). A mask and adjustments apply as in Output.
  void reset(std::span<const float> logits, std::span<const float> peaks = {}, std::span<const uint32_t> mask = {},
             std::span<const Adjustment> adjustments = {});
  // Undoes the filters.
  void restore();

  float top() const { return top_; }
  float standard_deviation();
  // Of exp((logit - top()) / temperature).
  double total(float temperature);
  // Those that are left, largest first.
  std::vector<float> sorted() const;

  void keep_from(float logit);
  // These four come in this order.
  void keep_likeliest(int count);
  void keep_typical(float share);
  void keep_mass(float share);
  void drop_top_choices(float threshold);

  int32_t likeliest() const;
  // As Output::draw says. Gives the token, and its probability.
  std::pair<int32_t, float> draw(float temperature, float draw);

 private:
  struct Weighed {
    float logit;
    float weight;
  };
  struct Bins {
    bool counted;
    float top;  // of which the masses are shares
    float edge, per_unit, bins_above;

    // Its whole part is the bin.
    template <class Value>
    Value position(const Value& logits) const;
  };
  struct Piece {
    double sums[3];
    float low, top;
    std::vector<float> histogram;
    std::vector<Weighed> boundary;
  };
  struct Range;

  template <class Pass>
  void for_each_piece(const Pass& pass);
  template <class Terms>
  void sum_pieces(const Terms& terms);
  template <class Keeps>
  std::pair<float, float> extremes(const Keeps& keeps);
  void copy_allowed(std::span<const uint32_t> mask);
  void adjust(const Adjustment& adjustment);
  double sum_of(int term) const;
  int32_t token_at(size_t index) const { return listed_ ? ids_[index] : static_cast<int32_t>(index); }

  // In candidate_cuts.cpp.
  void weigh_bins(bool counted, float edge);
  std::span<Weighed> gather_bins(int first, int second);
  double histogram_total() const;
  void keep_until(double wanted);

  SamplingProcessors processors_;
  std::span<const float> all_, peaks_;
  std::span<const float> logits_;  // all_, or the listed ones in id order
  bool listed_ = false;
  float low_ = 0, top_ = 0;
  std::span<Piece> pieces_;  // of the last pass
  Bins bins_{};
  std::vector<float> histogram_;

  std::vector<float> steered_, own_peaks_, ranked_peaks_, list_;
  std::vector<int32_t> ids_;
  std::vector<Piece> piece_memory_;
};

}  // namespace ridge::backends
