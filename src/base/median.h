#pragma once

#include <algorithm>
#include <vector>

namespace ridge {

// Of one value or more. Of an even number, the upper of the middle two.
inline double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

}  // namespace ridge
