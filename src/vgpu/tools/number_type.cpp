#include "vgpu/tools/number_type.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "base/ascii.h"
#include "base/error.h"
#include "base/half.h"

namespace ridge::vgpu::tools {
namespace {

using Kind = NumberType::Kind;

struct Spellings {
  NumberType type;
  std::string_view names[4];  // the first is the one printed
};

constexpr Spellings kSpellings[] = {
    {{Kind::kFloat, 2}, {"f16", "float16", "half", "__half"}},
    {{Kind::kBfloat, 2}, {"bf16", "bfloat16", "__nv_bfloat16"}},
    {{Kind::kFloat, 4}, {"f32", "float32", "float"}},
    {{Kind::kFloat, 8}, {"f64", "float64", "double"}},
    {{Kind::kSigned, 1}, {"i8", "s8", "int8", "signed char"}},
    {{Kind::kSigned, 2}, {"i16", "s16", "int16", "short"}},
    {{Kind::kSigned, 4}, {"i32", "s32", "int32", "int"}},
    {{Kind::kSigned, 8}, {"i64", "s64", "int64", "long"}},
    {{Kind::kSigned, 8}, {"long long"}},
    {{Kind::kUnsigned, 1}, {"u8", "uint8", "unsigned char"}},
    {{Kind::kUnsigned, 2}, {"u16", "uint16", "unsigned short"}},
    {{Kind::kUnsigned, 4}, {"u32", "uint32", "unsigned int", "unsigned"}},
    {{Kind::kUnsigned, 8}, {"u64", "uint64", "unsigned long", "unsigned long long"}},
    {{Kind::kEitherSign, 1}, {"char"}},
    {{Kind::kBool, 1}, {"bool"}},
};

template <class T, class... Base>
std::optional<T> parse_whole_text(std::string_view text, Base... base) {
  T value{};
  const auto [stop, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  return error == std::errc() && stop == text.data() + text.size() ? std::optional(value) : std::nullopt;
}

uint64_t float_bits(double value, NumberType type) {
  const auto single = static_cast<float>(value);
  if (type.bytes == 8) return std::bit_cast<uint64_t>(value);
  if (type.bytes == 4) return std::bit_cast<uint32_t>(single);
  return type.kind == Kind::kBfloat ? f32_to_bf16(single) : f32_to_f16(single);
}

std::optional<uint64_t> encode_float(std::string_view text, NumberType type) {
  std::optional<double> value = parse_whole_text<double>(text);
  if (!value && (text.ends_with('f') || text.ends_with('F'))) {
    value = parse_whole_text<double>(text.substr(0, text.size() - 1));
  }
  if (!value) return std::nullopt;
  const uint64_t bits = float_bits(*value, type);
  const bool overflows = std::isfinite(*value) && bits == float_bits(std::copysign(INFINITY, *value), type);
  return overflows ? std::nullopt : std::optional(bits);
}

// Decimal, hexadecimal, or with an exponent as in 1e6.
std::optional<uint64_t> parse_magnitude(std::string_view text) {
  if (text.starts_with("0x") || text.starts_with("0X")) return parse_whole_text<uint64_t>(text.substr(2), 16);
  if (text.find_first_of("eE") == std::string_view::npos) return parse_whole_text<uint64_t>(text);
  const double value = parse_whole_text<double>(text).value_or(-1);
  return value >= 0 && value <= 0x1p53 && value == std::floor(value) ? std::optional<uint64_t>(value) : std::nullopt;
}

std::optional<uint64_t> encode_integer(std::string_view text, NumberType type) {
  const bool is_truth = equal_ignoring_case(text, "true") || equal_ignoring_case(text, "false");
  if (is_truth && type.bytes == 1) return equal_ignoring_case(text, "true") ? 1 : 0;
  const bool negative = text.starts_with('-');
  const std::optional<uint64_t> magnitude = parse_magnitude(text.substr(negative ? 1 : 0));
  const uint64_t all_ones = type.kind == Kind::kBool ? 1 : ~uint64_t{0} >> (64 - 8 * type.bytes);
  const bool has_sign = type.kind == Kind::kSigned || type.kind == Kind::kEitherSign;
  const uint64_t most_negative = has_sign ? all_ones / 2 + 1 : 0;
  const uint64_t most_positive = type.kind == Kind::kSigned ? all_ones / 2 : all_ones;
  if (!magnitude || *magnitude > (negative ? most_negative : most_positive)) return std::nullopt;
  return (negative ? -*magnitude : *magnitude) & all_ones;
}

}  // namespace

std::optional<NumberType> find_number_type(std::string_view name) {
  for (const Spellings& row : kSpellings) {
    for (const std::string_view spelling : row.names) {
      if (!spelling.empty() && equal_ignoring_case(spelling, name)) return row.type;
    }
  }
  return std::nullopt;
}

std::string type_name(NumberType type) {
  if (type.kind == Kind::kEitherSign) return fmt::format("{}-bit integer", 8 * type.bytes);
  for (const Spellings& row : kSpellings) {
    if (row.type == type) return std::string(row.names[0]);
  }
  return fmt::format("{}-byte elements", type.bytes);
}

NumberType from_npy(NpyType type) {
  switch (type.kind) {
    case 'f':
      return {Kind::kFloat, type.bytes};
    case 'i':
      return {Kind::kSigned, type.bytes};
    case 'u':
      return {Kind::kUnsigned, type.bytes};
    case 'b':
      return {Kind::kBool, type.bytes};
    default:
      return {Kind::kOther, type.bytes};
  }
}

NpyType to_npy(NumberType type) {
  constexpr std::string_view kLetters = "fuiuibV";  // by Kind
  return {kLetters[static_cast<size_t>(type.kind)], type.bytes};
}

std::optional<uint64_t> encode_number(std::string_view text, NumberType type) {
  if (text.starts_with('+')) text.remove_prefix(1);
  return type.is_float() ? encode_float(text, type) : encode_integer(text, type);
}

uint64_t encode_index(uint64_t index, NumberType type) {
  if (type.is_float()) return float_bits(static_cast<double>(index), type);
  return type.kind == Kind::kBool ? index % 2 : index;
}

}  // namespace ridge::vgpu::tools
