#pragma once

#include <algorithm>
#include <cstddef>
#include <numeric>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/ascii.h"

namespace ridge {

// The fewest insertions, deletions, replacements and swaps of neighbours that turn one text into the other, whatever
// the case of their letters.
inline size_t edit_distance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) { return equal_ignoring_case(a.substr(i, 1), b.substr(j, 1)); };
  std::vector<size_t> row(b.size() + 1), above = row, two_above = row;
  std::iota(row.begin(), row.end(), size_t{0});
  for (size_t i = 0; i < a.size(); ++i) {
    two_above.swap(above);
    above.swap(row);
    row[0] = i + 1;
    for (size_t j = 0; j < b.size(); ++j) {
      row[j + 1] = std::min({row[j] + 1, above[j + 1] + 1, above[j] + (same(i, j) ? 0 : 1)});
      if (i > 0 && j > 0 && same(i, j - 1) && same(i - 1, j)) row[j + 1] = std::min(row[j + 1], two_above[j - 1] + 1);
    }
  }
  return row.back();
}

// " Did you mean NAME?" for the name that `typed` is a slip for or the start of, and otherwise nothing.
inline std::string suggestion(std::string_view typed, std::span<const std::string> names) {
  const size_t letters = typed.size() - std::min(typed.size(), typed.find_first_not_of("-/"));
  const size_t tolerated = std::clamp<size_t>(letters / 3, 1, 3);
  std::string best;
  size_t least = tolerated + 1;
  for (const std::string& name : names) {
    if (typed.size() > name.size() + tolerated) continue;
    size_t distance = edit_distance(typed, name);
    if (letters >= 3 && name.starts_with(typed)) distance = std::min(distance, tolerated);
    if (distance >= least) continue;
    least = distance;
    best = name;
  }
  return best.empty() ? "" : " Did you mean " + best + "?";
}

}  // namespace ridge
