#include "cli/quantities.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>
#include <string>

#include "base/duration.h"
#include "base/error.h"
#include "cli/letter_case.h"

namespace ridge::cli {
namespace {

constexpr double kMostOnASheet = 1e16;

// What cannot be read is NaN, which lies in no range.
struct Quantity {
  double number = NAN;
  std::string unit;  // in lower case, without blanks
};

using Unit = std::pair<std::string_view, double>;

Quantity split_quantity(std::string_view text) {
  std::string plain = lower_case(std::string(text));
  std::erase(plain, ' ');
  Quantity quantity;
  quantity.unit = std::from_chars(plain.data(), plain.data() + plain.size(), quantity.number).ptr;
  return quantity;
}

double amount_of(const Quantity& quantity, std::span<const Unit> units) {
  const auto unit = std::ranges::find(units, quantity.unit, &Unit::first);
  return unit == units.end() ? NAN : quantity.number * unit->second;
}

// How flags differ in reading a size. KiB is always 1024.
struct Spelling {
  double k = 1024;
  double kb = 1000;
  bool needs_prefix = false;
};

double bytes_of(const Quantity& quantity, const Spelling& spelling) {
  constexpr std::string_view kPrefixes = "kmgt";
  if (quantity.unit.empty() || quantity.unit == "b") return spelling.needs_prefix ? NAN : quantity.number;
  const size_t power = kPrefixes.find(quantity.unit.front());
  if (power == std::string_view::npos) return NAN;
  const Unit bases[] = {{"", spelling.k}, {"b", spelling.kb}, {"ib", 1024}};
  return quantity.number * std::pow(amount_of({1, quantity.unit.substr(1)}, bases), power + 1);
}

double within(double amount, double least, double most, std::string_view flag, std::string_view wanted,
              std::string_view text) {
  if (amount >= least && amount <= most) return amount;
  throw UsageError("{} takes {}, not '{}'", flag, wanted, text);
}

}  // namespace

int in_range(std::string_view flag, int value, int least, int most) {
  if (value < least || value > most) throw UsageError("{} takes {} to {}, not {}", flag, least, most, value);
  return value;
}

uint64_t parse_size(std::string_view flag, std::string_view text) {
  const double bytes = bytes_of(split_quantity(text), {});
  return static_cast<uint64_t>(within(bytes, 0, 0x1p50, flag, "a size such as 500MB or 16GiB, up to 1024TiB", text));
}

double parse_bytes(std::string_view flag, std::string_view text, bool binary) {
  const double base = binary ? 1024 : 1000;
  return within(bytes_of(split_quantity(text), {base, base, true}), 1, kMostOnASheet, flag, "a size such as 24GB",
                text);
}

uint32_t parse_shared_size(std::string_view text) {
  const double bytes = bytes_of(split_quantity(text), {.kb = 1024});
  return static_cast<uint32_t>(within(bytes == std::floor(bytes) ? bytes : NAN, 0, INT32_MAX, "--shared",
                                      "a size below 2 GB, such as 4096 or 48KB", text));
}

double parse_bandwidth(std::string_view flag, std::string_view text) {
  Quantity quantity = split_quantity(text);
  if (quantity.unit.ends_with("/s") || quantity.unit.ends_with("ps")) quantity.unit.resize(quantity.unit.size() - 2);
  const bool in_bits = quantity.unit.ends_with("bit");
  if (in_bits) quantity = {quantity.number / 8, quantity.unit.substr(0, quantity.unit.size() - 2)};
  return within(bytes_of(quantity, {1000, 1000, true}), 1, kMostOnASheet, flag, "a rate such as 600GB/s or 2TB/s",
                text);
}

double parse_count(std::string_view flag, std::string_view text) {
  constexpr Unit kUnits[] = {{"", 1}, {"k", 1e3}, {"m", 1e6}, {"b", 1e9}, {"g", 1e9}, {"t", 1e12}};
  return within(amount_of(split_quantity(text), kUnits), 1, kMostOnASheet, flag, "a count such as 70B or 135M", text);
}

double parse_seconds(std::string_view flag, std::string_view text) {
  // Go's syntax has no exponents, so the first number is written out for it.
  const Quantity quantity = split_quantity(text);
  const double seconds = read_duration(fmt::format("{:.12f}{}", quantity.number, quantity.unit)).value_or(NAN);
  return within(seconds, 0, 3600 * 10'000, flag, "a time such as 30s, 5m or 2h, up to 10000h", text);
}

std::chrono::milliseconds parse_duration(std::string_view flag, std::string_view text) {
  return std::chrono::milliseconds(std::llround(1e3 * parse_seconds(flag, text)));
}

double parse_rate(std::string_view flag, std::string_view text) {
  constexpr Unit kUnits[] = {{"", 1}, {"/s", 1}, {"/min", 1.0 / 60}, {"/h", 1.0 / 3600}};
  return within(amount_of(split_quantity(text), kUnits), 1e-6, 1e7, flag,
                "a rate such as 20/s or 600/min, up to ten million a second", text);
}

}  // namespace ridge::cli
