#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>

#include "text/jinja/builtins.h"
#include "text/jinja/unicode.h"

namespace ridge::text::jinja {
namespace {

constexpr Integer kIntegerBound = Integer{1} << 126;

struct Numeral {
  bool negative = false;
  std::string digits;  // in lower case, without the underscores that may stand between them
};

Numeral read_numeral(std::string_view text) {
  text = text.substr(0, trailing_spaces_begin(text));
  text.remove_prefix(skip_spaces(text, 0));
  Numeral numeral{.negative = text.starts_with('-')};
  if (numeral.negative || text.starts_with('+')) text.remove_prefix(1);
  for (size_t i = 0; i < text.size(); ++i) {
    const bool separator = text[i] == '_' && i > 0 && i + 1 < text.size() && text[i - 1] != '_';
    if (!separator) numeral.digits += static_cast<char>(std::tolower(static_cast<unsigned char>(text[i])));
  }
  return numeral;
}

Value to_int(Call& call) {
  Value fallback = call.optional(0, "default", Value::integer(0));
  const auto base = static_cast<int>(std::clamp<int64_t>(call.index(1, "base", 10), 0, 36));
  std::optional<Value> number = call.self.defined();
  if (call.self.is_string()) {
    number = parse_integer(call.self.bytes(), base);
    if (!number) number = parse_float(call.self.bytes());
  }
  if (!number || !number->is_number() || !std::isfinite(number->as_float())) return fallback;
  return number->is_integral() ? Value::integer(number->as_integer()) : truncate_to_integer(number->as_float());
}

Value to_float(Call& call) {
  const Value fallback = call.optional(0, "default", Value::floating(0));
  if (call.self.defined().is_string()) return parse_float(call.self.bytes()).value_or(fallback);
  return call.self.is_number() ? Value::floating(call.self.as_float()) : fallback;
}

Value absolute(Call& call) {
  if (!call.self.is_integral()) return Value::floating(std::fabs(call.self.as_float()));
  return Value::integer(std::max(call.self.as_integer(), -call.self.as_integer()));
}

Value round(Call& call) {
  constexpr int64_t kMaxDigits = 300;
  const int64_t digits = std::clamp(call.index(0, "precision", 0), -kMaxDigits, kMaxDigits);
  const std::string method = call.optional(1, "method", Value::string("common")).bytes();
  const double number = call.self.as_float();
  // Each digit on either side of the point is worked out with long arithmetic.
  call.runtime.spend(32 + 8 * (std::abs(digits) + std::clamp(std::ilogb(number), 0, 1024) / 3));
  const double scale = std::pow(10.0, static_cast<double>(digits));
  if (method == "ceil") return Value::floating(std::ceil(number * scale) / scale + 0.0);
  if (method == "floor") return Value::floating(std::floor(number * scale) / scale);
  if (method != "common") throw InputError("round() takes the method 'common', 'ceil' or 'floor', not '{}'", method);
  if (digits >= 0) {
    // Printing rounds the exact binary value, as Python does; scaling first would turn 2.675 into a tie.
    return call.self.is_integral() ? Value::integer(call.self.as_integer())
                                   : *parse_float(fmt::format("{:.{}f}", number, digits));
  }
  const double unit = std::pow(10.0, static_cast<double>(-digits));
  const double rounded = std::nearbyint(number / unit) * unit;
  return call.self.is_integral() ? truncate_to_integer(rounded) : Value::floating(rounded);
}

constexpr NamedBuiltin kFilters[] = {{"int", to_int}, {"float", to_float}, {"abs", absolute}, {"round", round}};

}  // namespace

Builtin find_number_filter(std::string_view name) { return find_builtin(kFilters, name); }

Value truncate_to_integer(double number) {
  if (!(std::fabs(number) < static_cast<double>(kIntegerBound))) throw InputError("{} is no 126-bit integer", number);
  return Value::integer(static_cast<Integer>(number));
}

std::optional<Value> parse_integer(std::string_view text, int base) {
  const Numeral numeral = read_numeral(text);
  std::string_view digits = numeral.digits;
  const int named = digits.starts_with("0x") ? 16 : digits.starts_with("0o") ? 8 : digits.starts_with("0b") ? 2 : 10;
  if (base == 0) base = named;
  if (base == named && named != 10) digits.remove_prefix(2);
  if (digits.empty()) return std::nullopt;
  Integer number = 0;
  for (const char c : digits) {
    const int digit = c >= '0' && c <= '9' ? c - '0' : c >= 'a' && c <= 'z' ? c - 'a' + 10 : base;
    if (digit >= base || number >= kIntegerBound / base) return std::nullopt;
    number = number * base + digit;
  }
  return Value::integer(numeral.negative ? -number : number);
}

std::optional<Value> parse_float(std::string_view text) {
  const Numeral numeral = read_numeral(text);
  const char* end = numeral.digits.data() + numeral.digits.size();
  double number = 0;
  const auto [stop, error] = std::from_chars(numeral.digits.data(), end, number);
  if (error == std::errc::invalid_argument || stop != end || numeral.digits.starts_with('-')) return std::nullopt;
  if (error == std::errc::result_out_of_range) number = numeral.digits.find("e-") == std::string::npos ? HUGE_VAL : 0;
  return Value::floating(numeral.negative ? -number : number);
}

}  // namespace ridge::text::jinja
