#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "quant/codebooks.h"
#include "quant/group_weights.h"

namespace ridge::quant {

// Finds the entry of a codebook that is nearest to a weighted vector. The vector is rounded to the book's levels, and
// only the entries around that point are compared.
class CodebookSearch {
 public:
  explicit CodebookSearch(const Codebook& book);

  struct Match {
    int entry;
    float error;
  };

  // Both hold one entry's width.
  Match nearest(const Lanes* target, const Lanes* weights) const;
  const Lanes* values(int entry) const { return &values_[static_cast<size_t>(entry) * vectors_]; }

 private:
  static constexpr int kCandidates = 24;

  struct Cell {
    int count;  // 1 where the point is itself an entry
    std::array<uint16_t, kCandidates> entries;
  };

  Cell cell_at(const std::array<Lanes, 2>& point) const;

  int vectors_;  // of an entry
  std::vector<Lanes> values_;
  std::vector<float> midpoints_;
  std::array<Lanes, 2> places_ = {};  // what a level's number is worth in the index of a cell
  std::vector<Cell> cells_;
};

}  // namespace ridge::quant
