#include "report/numbers.h"

#include <fmt/core.h>

#include <array>
#include <cmath>

namespace ridge::report {

std::string grouped(uint64_t number) {
  std::string text = std::to_string(number);
  for (size_t at = text.size(); at > 3;) text.insert(at -= 3, ",");
  return text;
}

std::string counted(uint64_t number, std::string_view noun) {
  return fmt::format("{} {}{}", grouped(number), noun, number == 1 ? "" : "s");
}

std::string rounded(double value) {
  if (!std::isfinite(value)) return "n/a";
  const double size = std::abs(value);
  if (size < 100 || size > 1e18) return fmt::format("{:.3g}", value);
  return (value < 0 ? "-" : "") + grouped(std::llround(size));
}

std::string metric(double value, std::string_view unit) {
  constexpr std::array kPrefixes = {"n", "µ", "m", "", "k", "M", "G", "T", "P", "E"};
  constexpr size_t kPlain = 3;
  const bool is_time = unit == "s";
  size_t prefix = kPlain;
  // 999.5 and up would be written as 1,000.
  for (; !is_time && std::abs(value) >= 999.5 && prefix + 1 < kPrefixes.size(); ++prefix) value /= 1000;
  for (; is_time && value != 0 && std::abs(value) < 0.9995 && prefix > 0; --prefix) value *= 1000;
  return fmt::format("{} {}{}", rounded(value), kPrefixes[std::isfinite(value) ? prefix : kPlain], unit);
}

std::string binary_bytes(double bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
  size_t unit = 0;
  for (; std::abs(bytes) >= 1024 && unit + 1 < kUnits.size(); ++unit) bytes /= 1024;
  return fmt::format("{} {}", rounded(bytes), kUnits[unit]);
}

std::string percent(double fraction) {
  if (fraction > 0 && fraction < 0.001) return "<0.1%";
  return rounded(std::round(1000 * fraction) / 10) + '%';
}

}  // namespace ridge::report
