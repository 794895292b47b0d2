#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

namespace ridge::cli {

// The text with each of these characters spelled as its string.
inline std::string escape(std::string_view text, std::initializer_list<std::pair<char, std::string_view>> spellings) {
  std::string escaped;
  for (const char& c : text) {
    std::string_view spelled(&c, 1);
    for (const auto& [special, spelling] : spellings) {
      if (c == special) spelled = spelling;
    }
    escaped += spelled;
  }
  return escaped;
}

}  // namespace ridge::cli
