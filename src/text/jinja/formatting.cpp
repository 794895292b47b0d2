#include "text/jinja/formatting.h"

#include <algorithm>
#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace ridge::text::jinja {
namespace {

constexpr size_t kNone = std::string_view::npos;

struct Field {
  Text fill{" "};
  char align = 0;  // <, >, ^, or = to pad after the sign
  char sign = 0;
  char grouping = 0;
  bool prefix = false;
  int64_t width = 0;
  int64_t precision = -1;
  char type = 0;
};

// Removes and returns the first character if it is one of `choices`, and otherwise returns 0.
char take_one_of(std::string_view& rest, std::string_view choices) {
  if (rest.empty() || choices.find(rest[0]) == kNone) return 0;
  const char taken = rest[0];
  rest.remove_prefix(1);
  return taken;
}

int64_t take_number(std::string_view& rest) {
  constexpr int64_t kMaxWidth = 10'000;
  int64_t number = 0;
  while (const char digit = take_one_of(rest, "0123456789")) {
    number = number * 10 + (digit - '0');
    if (number > kMaxWidth) throw LimitError("a number in a format exceeds the limit of {}", kMaxWidth);
  }
  return number;
}

std::string magnitude_text(const Value& value, const Field& field) {
  const bool whole = value.is_integral() && (field.type == 0 || std::string_view("dxXob").find(field.type) != kNone);
  if (whole) {
    const bool decimal = field.type == 0 || field.type == 'd';
    const std::string digits = fmt::format(fmt::runtime(std::string("{:") + (decimal ? 'd' : field.type) + "}"),
                                           value.as_integer() < 0 ? -value.as_integer() : value.as_integer());
    return field.prefix && !decimal ? std::string{'0', field.type} + digits : digits;
  }
  const double number = std::fabs(value.as_float());
  if (field.type == 0 && field.precision < 0) return to_text(Value::floating(number)).bytes();
  const int64_t precision = field.precision < 0 ? 6 : field.precision;
  if (field.type == '%') return fmt::format("{:.{}f}%", number * 100, precision);
  const char type = field.type == 0 ? 'g' : field.type;
  if (std::string_view("eEfFgG").find(type) == kNone) {
    throw InputError("the format '{}' does not work on {}", type, value.type_name());
  }
  return fmt::format(fmt::runtime(std::string("{:.{}") + type + "}"), number, precision);
}

Text aligned(const Text& text, const Field& field, char default_align) {
  const char align = field.align != 0 ? field.align : default_align;
  if (align != '^') return pad(text, field.width, field.fill, align == '<' ? Side::kRight : Side::kLeft);
  const auto size = static_cast<int64_t>(count_characters(text.bytes()));
  return pad(pad(text, size + (field.width - size) / 2, field.fill, Side::kLeft), field.width, field.fill,
             Side::kRight);
}

Text format_number(const Value& value, const Field& field) {
  std::string digits = magnitude_text(value, field);
  if (field.grouping != 0) {
    for (size_t end = std::min(digits.find_first_not_of("0123456789"), digits.size()); end > 3; end -= 3) {
      digits.insert(end - 3, 1, field.grouping);
    }
  }
  Text result(std::signbit(value.as_float()) ? "-" : field.sign == '+' ? "+" : field.sign == ' ' ? " " : "");
  if (field.align != '=') return aligned(result.append(digits), field, '>');
  return result.append(pad(Text(digits), field.width - static_cast<int64_t>(result.size()), field.fill, Side::kLeft));
}

Text format_string(const Text& text, const Field& field, char default_align) {
  const size_t end = field.precision < 0 ? text.size() : character_offset(text.bytes(), field.precision);
  return aligned(text.slice(0, end), field, default_align);
}

Field take_percent_field(std::string_view& rest) {
  Field field;
  bool zeros = false;
  while (const char flag = take_one_of(rest, "-+ 0#")) {
    if (flag == '-') field.align = '<';
    if (flag == '+' || (flag == ' ' && field.sign == 0)) field.sign = flag;
    zeros = zeros || flag == '0';
    field.prefix = field.prefix || flag == '#';
  }
  field.width = take_number(rest);
  if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take_one_of(rest, "srdixXoeEfFgG");
  if (field.type == 0) throw InputError("a % format has an unsupported conversion");
  if (zeros && field.align == 0 && field.type != 's' && field.type != 'r') {
    field.align = '=';
    field.fill = Text("0");
  }
  return field;
}

Text format_percent_field(const Value& value, Field field) {
  if (field.type == 's') return format_string(to_text(value), field, '>');
  if (field.type == 'r') return format_string(to_repr(value), field, '>');
  if (field.type != 'd' && field.type != 'i') return format_number(value, field);
  field.type = 'd';
  return format_number(value.is_integral() ? value : truncate_to_integer(value.as_float()), field);
}

Text format_brace_field(const Value& value, std::string_view rest) {
  if (rest.empty()) return to_text(value);
  Field field;
  const size_t fill_size = character_offset(rest, 1);
  if (fill_size < rest.size() && std::string_view("<>^=").find(rest[fill_size]) != kNone) {
    field.fill = Text(rest.substr(0, fill_size));
    rest.remove_prefix(fill_size);
  }
  field.align = take_one_of(rest, "<>^=");
  field.sign = take_one_of(rest, "+- ");
  field.prefix = take_one_of(rest, "#") != 0;
  if (take_one_of(rest, "0") != 0) {
    field.fill = Text("0");
    if (field.align == 0 && value.is_number()) field.align = '=';
  }
  field.width = take_number(rest);
  field.grouping = take_one_of(rest, ",_");
  if (take_one_of(rest, ".") != 0) field.precision = take_number(rest);
  field.type = take_one_of(rest, value.is_number() ? "dxXobeEfFgG%" : "s");
  if (!rest.empty()) throw InputError("the format '{}' does not work on {}", rest, value.type_name());
  return value.is_number() ? format_number(value, field) : format_string(value.text(), field, '<');
}

// The digits of a float are worked out with long arithmetic.
void append_field(Runtime& runtime, const Value& value, const Text& field, Text& out) {
  constexpr uint64_t kStepsPerDigit = 8;
  runtime.spend_bytes(value.deep_bytes());
  runtime.spend_characters(field.size() * (value.is_number() ? kStepsPerDigit : 1));
  out.append(field);
}

Value key_of(std::string_view name) {
  const bool numeric = !name.empty() && name.find_first_not_of("0123456789") == kNone;
  return numeric ? Value::integer(take_number(name)) : Value::string(name);
}

// Follows the ".name" and "[key]" parts after a field's first name.
Value follow_path(Runtime& runtime, Value value, std::string_view path) {
  while (const char opening = take_one_of(path, ".[")) {
    const std::string_view name = path.substr(0, path.find_first_of(opening == '.' ? ".[" : "]"));
    value =
        opening == '.' ? get_attribute(runtime, value, Value::string(name)) : get_item(runtime, value, key_of(name));
    path.remove_prefix(name.size());
    take_one_of(path, "]");
  }
  return value;
}

}  // namespace

Text percent_format(Runtime& runtime, const Text& pattern, const Value& arguments) {
  const List values = arguments.type() == Value::Type::kTuple ? arguments.items() : List{arguments};
  size_t used = 0;
  Text result;
  for (std::string_view rest = pattern.bytes(); !rest.empty();) {
    const size_t begin = pattern.size() - rest.size();
    rest.remove_prefix(std::min(rest.find('%'), rest.size()));
    result.append(pattern, begin, pattern.size() - rest.size());
    if (take_one_of(rest, "%") == 0) break;
    if (take_one_of(rest, "%") != 0) {
      result.append("%");
      continue;
    }
    const Value* value = nullptr;
    if (const size_t close = rest.starts_with('(') ? rest.find(')') : kNone; close != kNone) {
      value = arguments.entries().find(rest.substr(1, close - 1));
      rest.remove_prefix(close + 1);
    } else if (used < values.size()) {
      value = &values[used++];
    }
    if (value == nullptr) throw InputError("a % format has too few arguments");
    append_field(runtime, *value, format_percent_field(*value, take_percent_field(rest)), result);
  }
  if (used < values.size() && !arguments.is_dict()) throw InputError("a % format has too many arguments");
  return result;
}

Text brace_format(Runtime& runtime, const Text& pattern, const List& positional, const Dict& keywords) {
  Dict arguments = keywords;
  for (size_t i = 0; i < positional.size(); ++i) arguments.set(Value::integer(i), positional[i]);
  const std::string_view source = pattern.bytes();
  Integer automatic = 0;
  Text result;
  for (size_t begin = 0; begin < source.size();) {
    const size_t open = std::min(source.find_first_of("{}", begin), source.size());
    const bool doubled = open + 1 < source.size() && source[open + 1] == source[open];
    result.append(pattern, begin, open + (doubled ? 1 : 0));
    begin = open + 2;
    if (open == source.size() || doubled) continue;
    const size_t close = source.find('}', open);
    if (close == kNone || close == open) throw InputError("a format has a single '{}'", source[open]);
    begin = close + 1;

    std::string_view rest = source.substr(open + 1, close - open - 1);
    const std::string_view path = rest.substr(0, rest.find_first_of("!:"));
    const std::string_view name = path.substr(0, path.find_first_of(".["));
    const Value* argument = arguments.find(name.empty() ? Value::integer(automatic++) : key_of(name));
    if (argument == nullptr) throw InputError("format() has no argument for '{{{}}}'", path);
    Value value = follow_path(runtime, *argument, path.substr(name.size()));
    rest.remove_prefix(path.size());
    if (take_one_of(rest, "!") != 0) {
      value = Value::string(take_one_of(rest, "rs") == 'r' ? to_repr(value) : to_text(value));
    }
    take_one_of(rest, ":");
    append_field(runtime, value, format_brace_field(value, rest), result);
  }
  return result;
}

}  // namespace ridge::text::jinja
