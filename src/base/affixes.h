#pragma once

#include <algorithm>
#include <cstddef>
#include <ranges>
#include <string_view>

// The starts and ends of texts and other sequences.
namespace ridge {

// How many elements two sequences share at their starts.
template <std::ranges::random_access_range A, std::ranges::random_access_range B>
size_t common_length(const A& a, const B& b) {
  return static_cast<size_t>(std::ranges::mismatch(a, b).in1 - std::ranges::begin(a));
}

// Removes the suffix if the text has it, and says whether it did.
inline bool cut_suffix(std::string_view& text, std::string_view suffix) {
  if (!text.ends_with(suffix)) return false;
  text.remove_suffix(suffix.size());
  return true;
}

}  // namespace ridge
