#include "text/jinja/operators.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "text/jinja/access.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"

namespace ridge::text::jinja {
namespace {

using Type = Value::Type;

[[noreturn]] void refuse(Operator op, const Value& a, const Value& b) {
  static constexpr std::array kSymbols = {"+", "-", "*", "/", "//", "%", "**", "~", "==", "!=", "<"};
  a.defined();
  throw InputError("'{}' does not work on {} and {}", kSymbols.at(static_cast<size_t>(op)), a.type_name(),
                   b.defined().type_name());
}

bool is_list_or_tuple(const Value& value) { return value.type() == Type::kList || value.type() == Type::kTuple; }

// Magnitudes stay under 2^126, so that sums, negation and division cannot overflow.
Integer checked(Integer result, bool overflowed = false) {
  constexpr Integer kBound = Integer{1} << 126;
  if (overflowed || result >= kBound || result <= -kBound) throw LimitError("an integer exceeds the limit of 126 bits");
  return result;
}

Integer multiply(Integer a, Integer b) {
  Integer product = 0;
  const bool overflowed = __builtin_mul_overflow(a, b, &product);
  return checked(product, overflowed);
}

Integer power(Integer base, Integer exponent) {
  if (exponent == 0) return 1;
  const Integer half = power(base, exponent / 2);
  return multiply(multiply(half, half), exponent % 2 == 0 ? 1 : base);
}

Integer integer_arithmetic(Operator op, Integer a, Integer b) {
  if (op == Operator::kAdd) return checked(a + b);
  if (op == Operator::kSubtract) return checked(a - b);
  if (op == Operator::kMultiply) return multiply(a, b);
  if (op == Operator::kPower) return power(a, b);
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::kModulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

double float_arithmetic(Operator op, double a, double b) {
  if (op == Operator::kAdd) return a + b;
  if (op == Operator::kSubtract) return a - b;
  if (op == Operator::kMultiply) return a * b;
  if (op == Operator::kDivide) return a / b;
  if (op == Operator::kPower) return std::pow(a, b);
  double remainder = std::fmod(a, b);
  if (remainder != 0 && (remainder < 0) != (b < 0)) remainder += b;
  return op == Operator::kModulo ? std::copysign(remainder, b) : std::copysign(std::round((a - remainder) / b), a / b);
}

Value arithmetic(Runtime& runtime, Operator op, const Value& a, const Value& b) {
  // Both take a turn for each bit: of the exponent, or between the sizes of two floats.
  constexpr uint64_t kStepsPerPower = 128;
  constexpr uint64_t kStepsPerFloatRemainder = 1024;
  const bool takes_remainder = op == Operator::kFloorDivide || op == Operator::kModulo;
  const bool divides = op == Operator::kDivide || takes_remainder;
  const bool integral = a.is_integral() && b.is_integral();
  runtime.spend(op == Operator::kPower ? kStepsPerPower : takes_remainder && !integral ? kStepsPerFloatRemainder : 1);
  const bool inverts = op == Operator::kPower && b.as_float() < 0;
  if ((divides && !b.truthy()) || (inverts && !a.truthy())) throw InputError("division by zero");
  if (integral && op != Operator::kDivide && !inverts) {
    return Value::integer(integer_arithmetic(op, a.as_integer(), b.as_integer()));
  }
  return Value::floating(float_arithmetic(op, a.as_float(), b.as_float()));
}

Value add(const Value& a, const Value& b) {
  if (a.is_string() && b.is_string()) {
    const bool markup = a.type() == Type::kMarkup || b.type() == Type::kMarkup;
    Text sum = (markup ? escape_markup(a) : a).text();
    sum.append((markup ? escape_markup(b) : b).text());
    return Value::string(std::move(sum), markup ? Type::kMarkup : Type::kString);
  }
  if (!is_list_or_tuple(a) || a.type() != b.type()) refuse(Operator::kAdd, a, b);
  List items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return Value::list(std::move(items), a.type());
}

Value repeat(const Value& sequence, const Value& times) {
  if (!times.is_integral() || !(sequence.is_string() || is_list_or_tuple(sequence))) {
    refuse(Operator::kMultiply, sequence, times);
  }
  const size_t count = sequence.truthy() ? std::max<int64_t>(times.as_index(), 0) : 0;
  if (sequence.is_string()) return Value::string(Text().append_repeated(sequence.text(), count), sequence.type());
  check_item_count(count);
  check_item_count(count * sequence.items().size());
  List items;
  for (size_t i = 0; i < count; ++i) items.insert(items.end(), sequence.items().begin(), sequence.items().end());
  return Value::list(std::move(items), sequence.type());
}

Value combine(Runtime& runtime, Operator op, const Value& a, const Value& b) {
  if (op == Operator::kConcatenate) {
    Text joined = to_text(a);
    append_text(b, joined);
    const size_t copied = (a.is_string() ? a.bytes().size() : 0) + (b.is_string() ? b.bytes().size() : 0);
    if (!a.is_string() || !b.is_string()) runtime.spend_characters(joined.size() - copied);
    return Value::string(std::move(joined));
  }
  if (a.is_number() && b.is_number()) return arithmetic(runtime, op, a, b);
  if (op == Operator::kAdd) {
    // The side that is not markup gets escaped.
    if (a.type() != b.type()) runtime.spend_characters((a.type() == Type::kMarkup ? b : a).shallow_bytes());
    return add(a, b);
  }
  if (op == Operator::kMultiply) return a.is_integral() ? repeat(b, a) : repeat(a, b);
  if (op == Operator::kModulo && a.is_string()) return Value::string(percent_format(runtime, a.text(), b));
  refuse(op, a, b);
}

bool contains(Runtime& runtime, const Value& container, const Value& item) {
  runtime.spend_bytes(item.deep_bytes());
  if (container.is_dict()) return container.entries().find(item) != nullptr;
  if (container.is_string()) {
    runtime.spend_bytes(container.shallow_bytes());
    return find_bytes(container.bytes(), item.bytes()) != std::string_view::npos;
  }
  const Value candidates = iterate(runtime, container);
  return std::ranges::any_of(candidates.items(), [&](const Value& candidate) {
    return apply(runtime, Operator::kEqual, candidate, item).truthy();
  });
}

bool compare(Operator op, const Value& a, const Value& b) {
  if (op == Operator::kEqual || op == Operator::kNotEqual) return equal(a, b) == (op == Operator::kEqual);
  const bool ordered = op == Operator::kLess || op == Operator::kLessOrEqual ? less(a, b) : less(b, a);
  return ordered || ((op == Operator::kLessOrEqual || op == Operator::kGreaterOrEqual) && equal(a, b));
}

}  // namespace

bool less(const Value& a, const Value& b) {
  if (a.is_integral() && b.is_integral()) return a.as_integer() < b.as_integer();
  if (a.is_number() && b.is_number()) return a.as_float() < b.as_float();
  if (a.is_string() && b.is_string()) return a.bytes() < b.bytes();
  if (!is_list_or_tuple(a) || a.type() != b.type()) refuse(Operator::kLess, a, b);
  const auto [in_a, in_b] = std::ranges::mismatch(a.items(), b.items(), equal);
  return in_b != b.items().end() && (in_a == a.items().end() || less(*in_a, *in_b));
}

Value apply(Runtime& runtime, Operator op, const Value& a, const Value& b) {
  if (op >= Operator::kIn) return Value::boolean(contains(runtime, b, a) == (op == Operator::kIn));
  if (op >= Operator::kEqual) {
    runtime.spend_bytes(std::min(a.deep_bytes(), b.deep_bytes()));
    return Value::boolean(compare(op, a, b));
  }
  Value result = combine(runtime, op, a, b);
  runtime.spend_bytes(std::max(result.shallow_bytes(), a.shallow_bytes()));
  return result;
}

}  // namespace ridge::text::jinja
