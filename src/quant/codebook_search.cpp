#include "quant/codebook_search.h"

#include <algorithm>

namespace ridge::quant {

CodebookSearch::CodebookSearch(const Codebook& book)
    : vectors_(book.width / kLanes), values_(static_cast<size_t>(book.entries) * vectors_) {
  for (int i = 0; i < book.entries * book.width; ++i) {
    values_[i / kLanes][i % kLanes] = static_cast<float>(book.value(i / book.width, i % book.width));
  }
  for (int level = 1; level < book.level_count; ++level) {
    midpoints_.push_back(static_cast<float>(book.levels[level - 1] + book.levels[level]) / 2);
  }
  int cells = 1;
  for (int i = 0; i < book.width; ++i, cells *= book.level_count)
    places_[i / kLanes][i % kLanes] = static_cast<float>(cells);
  for (int cell = 0; cell < cells; ++cell) {
    std::array<Lanes, 2> point = {};
    for (int i = 0, rest = cell; i < book.width; ++i, rest /= book.level_count) {
      point[i / kLanes][i % kLanes] = book.levels[rest % book.level_count];
    }
    cells_.push_back(cell_at(point));
  }
}

CodebookSearch::Cell CodebookSearch::cell_at(const std::array<Lanes, 2>& point) const {
  std::vector<uint32_t> ranked(values_.size() / vectors_);  // the squared distance above the entry
  for (int entry = 0; entry < std::ssize(ranked); ++entry) {
    Lanes squares = {};
    for (int i = 0; i < vectors_; ++i) squares += (point[i] - values(entry)[i]) * (point[i] - values(entry)[i]);
    if (total(squares) == 0) return {1, {static_cast<uint16_t>(entry)}};
    ranked[entry] = static_cast<uint32_t>(total(squares)) << 16 | entry;
  }
  std::partial_sort(ranked.begin(), ranked.begin() + kCandidates, ranked.end());
  Cell cell = {kCandidates};
  for (int i = 0; i < kCandidates; ++i) cell.entries[i] = static_cast<uint16_t>(ranked[i]);
  return cell;
}

CodebookSearch::Match CodebookSearch::nearest(const Lanes* target, const Lanes* weights) const {
  Lanes index = {};
  for (int i = 0; i < vectors_; ++i) {
    for (const float midpoint : midpoints_) index += target[i] > midpoint ? places_[i] : Lanes{};
  }
  const Cell& cell = cells_[static_cast<int>(total(index))];
  Match best = {cell.entries[0], INFINITY};
  for (int candidate = 0; candidate < cell.count; ++candidate) {
    const Lanes* entry = values(cell.entries[candidate]);
    Lanes squares = weights[0] * (target[0] - entry[0]) * (target[0] - entry[0]);
    if (vectors_ == 2) squares += weights[1] * (target[1] - entry[1]) * (target[1] - entry[1]);
    const float error = total(squares);
    best.entry = error < best.error ? cell.entries[candidate] : best.entry;
    best.error = std::min(best.error, error);
  }
  return best;
}

}  // namespace ridge::quant
