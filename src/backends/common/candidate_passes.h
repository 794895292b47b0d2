#pragma once

#include "backends/common/candidates.h"
#include "backends/common/lanes.h"
#include "base/arithmetic.h"

// How Candidates passes over its logits. Only its own two sources include this.
namespace ridge::backends {

// Of each piece, where a pass is cut into equal ones of at most 16,384.
inline size_t piece_logits(size_t logits) {
  return round_up(ceil_div(logits, ceil_div(logits, size_t{16384})), lanes::kRun);
}

struct Candidates::Range {
  float low, top;

  template <class Value>
  auto has(const Value& logits) const {
    return (logits >= low) & (logits <= top);
  }
  // exp((logit - top) * scale) within the range, and 0 outside it.
  template <class Floats>
  Floats weights(const Floats& logits, float scale = 1) const {
    return lanes::exp((logits - top) * scale, has(logits));
  }
};

// Calls pass<Floats>(its logits, its range, the piece) for each piece.
template <class Pass>
void Candidates::for_each_piece(const Pass& pass) {
  const size_t each = piece_logits(logits_.size()), count = ceil_div(logits_.size(), each);
  if (piece_memory_.size() < count) piece_memory_.resize(count);
  pieces_ = std::span(piece_memory_).first(count);
  const auto task = [&](int64_t index) {
    const std::span<const float> rest = logits_.subspan(index * each);
    lanes::run(processors_.avx2, [&]<class Floats>() {
      pass.template operator()<Floats>(rest.first(std::min(rest.size(), each)), Range{low_, top_}, pieces_[index]);
    });
  };
  if (processors_.for_each && count > 1) return processors_.for_each(std::ssize(pieces_), std::cref(task));
  for (int64_t index = 0; index < std::ssize(pieces_); ++index) task(index);
}

// terms(range, logits) gives an array of vectors. A run is summed in f32, and the runs in double.
template <class Terms>
void Candidates::sum_pieces(const Terms& terms) {
  for_each_piece([&]<class Floats>(std::span<const float> logits, Range range, Piece& piece) {
    using Sums = decltype(terms(range, Floats{}));
    std::array<double, std::tuple_size_v<Sums>> totals{};
    lanes::for_each_run(logits, [&](size_t /*first*/, const float* run) {
      Sums sums{};
      lanes::for_each_vector<Floats>(run, [&](size_t /*index*/, const Floats& values) {
        const Sums next = terms(range, values);
#pragma GCC unroll 3
        for (size_t term = 0; term < totals.size(); ++term) sums[term] += next[term];
      });
#pragma GCC unroll 3
      for (size_t term = 0; term < totals.size(); ++term) totals[term] += lanes::fold(sums[term], lanes::kSum);
    });
    std::ranges::copy(totals, piece.sums);
  });
}

// The lowest and the highest of the candidates that keeps(logits) marks. The first is the larger if there are none.
template <class Keeps>
std::pair<float, float> Candidates::extremes(const Keeps& keeps) {
  for_each_piece([&]<class Floats>(std::span<const float> logits, Range range, Piece& piece) {
    const Floats none = Floats{} - lanes::kInfinity;
    Floats negated_low = none, top = none;
    lanes::for_each_run(logits, [&](size_t /*first*/, const float* run) {
      lanes::for_each_vector<Floats>(run, [&](size_t /*index*/, const Floats& values) {
        const auto kept = range.has(values) & keeps(values);
        negated_low = lanes::kLarger(negated_low, kept ? -values : none);
        top = lanes::kLarger(top, kept ? values : none);
      });
    });
    piece.low = -lanes::fold(negated_low, lanes::kLarger);
    piece.top = lanes::fold(top, lanes::kLarger);
  });
  return {std::ranges::min_element(pieces_, {}, &Piece::low)->low,
          std::ranges::max_element(pieces_, {}, &Piece::top)->top};
}

}  // namespace ridge::backends
