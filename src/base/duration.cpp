#include "base/duration.h"

#include <algorithm>
#include <charconv>
#include <utility>

namespace ridge {

std::optional<double> read_duration(std::string_view text) {
  using Unit = std::pair<std::string_view, double>;
  constexpr Unit kUnits[] = {{"ns", 1e-9}, {"us", 1e-6}, {"\u00B5s", 1e-6}, {"\u03BCs", 1e-6},
                             {"ms", 1e-3}, {"s", 1},     {"m", 60},         {"h", 3600}};
  constexpr std::string_view kDigits = "0123456789.";
  const bool negative = text.starts_with('-');
  if (negative || text.starts_with('+')) text.remove_prefix(1);
  if (text.empty()) return std::nullopt;
  // Go wants a unit after any number but 0. People write "-1" all the same, so a bare number is seconds.
  const bool bare = text.find_first_not_of(kDigits) == std::string_view::npos;
  double seconds = 0;
  while (!text.empty()) {
    const std::string_view digits = text.substr(0, text.find_first_not_of(kDigits));
    text.remove_prefix(digits.size());
    const std::string_view name = text.substr(0, text.find_first_of(kDigits));
    text.remove_prefix(name.size());
    double count = 0;
    const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), count);
    const Unit* unit = std::ranges::find(kUnits, bare ? "s" : name, &Unit::first);
    if (error != std::errc() || end != digits.data() + digits.size() || unit == std::end(kUnits)) return std::nullopt;
    seconds += count * unit->second;
  }
  return negative ? -seconds : seconds;
}

}  // namespace ridge
