#pragma once

#include <algorithm>
#include <cctype>
#include <string>

namespace ridge::cli {

inline std::string lower_case(std::string text) {
  std::ranges::transform(text, text.begin(), [](unsigned char c) { return std::tolower(c); });
  return text;
}

}  // namespace ridge::cli
