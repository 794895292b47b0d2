#include "text/grammar/numbers.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "text/grammar/effort.h"
#include "text/grammar/interner.h"
#include "text/grammar/language.h"
#include "text/grammar/limits.h"
#include "text/grammar/regex.h"

namespace ridge::text::grammar {
namespace {

// Decimals with this many significant digits are distinct as doubles.
constexpr int kExactDigits = 15;
constexpr int kIntegerDigits = 19;
constexpr int64_t kMaxUnits = 1'000'000'000;

int sign_of(int difference) { return difference < 0 ? -1 : difference > 0 ? 1 : 0; }

// Whether a number that compares with the lower (side 0) or upper bound in this way meets it.
bool meets(const Bound& bound, int side, int order) {
  return order == 0 ? !bound.exclusive : (order > 0) == (side == 0);
}

// Reads a number's characters and remembers only what its range depends on.
class NumberReader {
 public:
  enum Phase : int32_t { kStart, kSigned, kZero, kWhole, kPoint, kFraction };
  struct State {
    int32_t phase = kStart;
    int32_t negative = 0;
    int32_t position = 0;     // in the whole part, or after the point in the fraction
    int32_t significant = 0;  // digits
    int32_t nonzero = 0;
    int32_t fractional = 0;
    int32_t remainder = 0;
    std::array<int32_t, 2> order{};  // of the digits so far, against each bound's

    bool operator==(const State&) const = default;
  };

  NumberReader(const NumberRange& range, Numbers numbers)
      : bounds_{range.lower, range.upper}, divisor_(range.divisor), numbers_(numbers) {
    whole_digits_ = divisor_ ? kExactDigits : kIntegerDigits;
    positions_ = divisor_ ? divisor_->scale : 0;
    for (int side = 0; side < 2; ++side) {
      if (!bounds_[side]) continue;
      const auto& [negative, whole, fraction] = bounds_[side]->value;
      const bool is_nearer_zero = negative == (side == 1);
      if (is_nearer_zero) whole_digits_ = std::max<int>(whole_digits_, std::ssize(whole) + 1);
      if (whole.empty() && !fraction.empty()) free_zeros_ = std::max<int>(free_zeros_, fraction.find_first_not_of('0'));
      positions_ = std::max<int>(positions_, std::ssize(fraction));
    }
  }

  std::optional<State> next(State state, char c) const {
    if (c == '-') {
      if (state.phase != kStart || (bounds_[0] && !bounds_[0]->value.negative)) return std::nullopt;
      return State{.phase = kSigned, .negative = 1};
    }
    if (c == '.') {
      const bool has_room = numbers_ != Numbers::kIntegers && state.significant < kExactDigits;
      if (!has_room || (state.phase != kZero && state.phase != kWhole)) return std::nullopt;
      return after_whole(state);
    }
    if (state.phase >= kPoint) return fraction_digit(state, c);
    if (state.phase == kZero || state.position == whole_digits_) return std::nullopt;
    if (state.phase != kWhole && c == '0') return State{.phase = kZero, .negative = state.negative};
    return whole_digit(state, c);
  }

  bool accepts(State state) const {
    if (state.phase == kZero || state.phase == kWhole) {
      state = after_whole(state);
    } else if (state.phase != kFraction) {
      return false;
    }
    if (state.negative > state.nonzero || (numbers_ == Numbers::kFractions && state.fractional == 0)) return false;
    for (int side = 0; side < 2; ++side) {
      if (!bounds_[side]) continue;
      const Decimal& bound = bounds_[side]->value;
      int order = state.order[side] == 0 && state.position < std::ssize(bound.fraction) ? -1 : state.order[side];
      if (!has_same_sign(state, side)) order = 1;
      if (!meets(*bounds_[side], side, state.negative != 0 ? -order : order)) return false;
    }
    for (int position = state.position; divisor_ && position < divisor_->scale; ++position) divide(state, '0');
    return state.remainder == 0;
  }

 private:
  bool has_same_sign(const State& state, int side) const {
    return bounds_[side] && bounds_[side]->value.negative == (state.negative != 0);
  }

  void divide(State& state, char digit) const {
    if (divisor_)
      state.remainder = static_cast<int32_t>((int64_t{10} * state.remainder + digit - '0') % divisor_->units);
  }

  std::optional<State> whole_digit(State state, char digit) const {
    for (int side = 0; side < 2; ++side) {
      if (!has_same_sign(state, side)) continue;
      const std::string& whole = bounds_[side]->value.whole;
      if (state.position >= std::ssize(whole)) {
        if ((side == 0) == (state.negative != 0)) return std::nullopt;  // it only moves further out
        state.order[side] = 1;
      } else if (std::ssize(whole) > whole_digits_) {
        state.order[side] = -1;  // out of reach, so its digits need no states
      } else if (state.order[side] == 0) {
        state.order[side] = sign_of(digit - whole[state.position]);
      }
    }
    divide(state, digit);
    state.phase = kWhole;
    state.nonzero = 1;
    state.significant = ++state.position;
    return state;
  }

  State after_whole(State state) const {
    for (int side = 0; side < 2; ++side) {
      if (has_same_sign(state, side) && state.position < std::ssize(bounds_[side]->value.whole)) state.order[side] = -1;
    }
    state.phase = kPoint;
    state.position = 0;
    return state;
  }

  std::optional<State> fraction_digit(State state, char digit) const {
    if (state.significant >= kExactDigits) return std::nullopt;
    if (divisor_ && state.position >= divisor_->scale) {
      if (digit != '0') return std::nullopt;
    } else {
      divide(state, digit);
    }
    for (int side = 0; side < 2; ++side) {
      if (!has_same_sign(state, side) || state.order[side] != 0) continue;
      const std::string& fraction = bounds_[side]->value.fraction;
      state.order[side] = sign_of(digit - (state.position < std::ssize(fraction) ? fraction[state.position] : '0'));
    }
    if (digit != '0') state.nonzero = 1;
    if (digit != '0' && numbers_ == Numbers::kFractions) state.fractional = 1;
    if (state.nonzero != 0 || state.position >= free_zeros_) ++state.significant;
    state.position = std::min(state.position + 1, positions_);
    state.phase = kFraction;
    return state;
  }

  std::array<std::optional<Bound>, 2> bounds_;
  std::optional<Divisor> divisor_;
  Numbers numbers_;
  int whole_digits_ = 0;
  int free_zeros_ = 0;  // after the point, which do not count as significant
  int positions_ = 0;   // in the fraction, past which all are alike
};

Dfa explore(const NumberReader& reader, Effort effort) {
  constexpr int64_t kStepsPerState = 100;
  Interner<NumberReader::State> states;
  const auto id_for = [&](const NumberReader::State& state) { return states.intern({&state, 1}); };
  id_for({});
  Dfa dfa;
  Interner<char> labels;
  for (int32_t id = 0; id < states.size(); ++id) {
    if (id >= kMaxStates) Effort::give_up();
    effort.spend(kStepsPerState);
    const NumberReader::State state = states[id][0];
    dfa.accepting.push_back(reader.accepts(state));
    std::map<int32_t, std::string> ways;
    for (const char c : std::string_view("-.0123456789")) {
      if (const auto next = reader.next(state, c)) ways[id_for(*next)] += c;
    }
    for (const auto& [next, characters] : ways) {
      dfa.edges.push_back({id, next, labels.intern(characters)});
      if (labels.size() > std::ssize(dfa.labels)) dfa.labels.push_back(CharSet::of(characters));
    }
  }
  return dfa;
}

std::string key_of(const NumberRange& range, Numbers numbers) {
  std::string key = fmt::format("number {}", static_cast<int>(numbers));
  for (const std::optional<Bound>& bound : {range.lower, range.upper}) {
    key += bound ? fmt::format(" {} {}", bound->value.text(), bound->exclusive) : " open";
  }
  return range.divisor ? fmt::format("{} {} {}", key, range.divisor->units, range.divisor->scale) : key;
}

}  // namespace

void NumberRange::raise_lower(const Bound& bound) {
  if (!lower || bound.value > lower->value || (bound.value == lower->value && bound.exclusive)) lower = bound;
}

void NumberRange::reduce_upper(const Bound& bound) {
  if (!upper || bound.value < upper->value || (bound.value == upper->value && bound.exclusive)) upper = bound;
}

bool NumberRange::require_multiple_of(const Decimal& number) {
  Divisor added{0, static_cast<int>(number.fraction.size())};
  for (const char digit : number.whole + number.fraction)
    added.units = std::min(10 * added.units + digit - '0', kMaxUnits);
  Divisor known = divisor.value_or(added);
  for (; known.scale < added.scale; ++known.scale) known.units = std::min(10 * known.units, kMaxUnits);
  for (; added.scale < known.scale; ++added.scale) added.units = std::min(10 * added.units, kMaxUnits);
  known.units = std::lcm(known.units, added.units);
  if (known.units >= kMaxUnits) return false;
  divisor = known;
  return true;
}

bool NumberRange::bounds_cross() const {
  if (!lower || !upper) return false;
  return lower->value > upper->value || (lower->value == upper->value && (lower->exclusive || upper->exclusive));
}

bool NumberRange::contains(const Decimal& number) const {
  NumberRange point = *this;
  point.raise_lower({number});
  point.reduce_upper({number});
  if (point.bounds_cross()) return false;
  if (!divisor) return true;
  if (std::ssize(number.fraction) > divisor->scale) return false;
  int64_t remainder = 0;
  for (const char digit : number.whole + number.fraction + std::string(divisor->scale - number.fraction.size(), '0')) {
    remainder = (10 * remainder + digit - '0') % divisor->units;
  }
  return remainder == 0;
}

Expression number_expression(Syntax& syntax, const NumberRange& range, Numbers numbers) {
  return syntax.remembered(key_of(range, numbers), [&] {
    if (!range.lower && !range.upper && !range.divisor && numbers != Numbers::kFractions) {
      const std::string integer = fmt::format(R"(-?(0|[1-9]\d{{0,{}}}))", kIntegerDigits);
      return parse_regex(syntax,
                         numbers == Numbers::kIntegers ? integer : integer + R"((\.\d{1,20})?([eE][+-]?\d\d?)?)");
    }
    std::vector<Expression> options{expression_of(syntax, explore(NumberReader(range, numbers), Effort(syntax)))};
    for (const std::optional<Bound>& bound : {range.lower, range.upper}) {  // which may have more digits
      if (!bound || !range.contains(bound->value)) continue;
      const Numbers unwanted = bound->value.fraction.empty() ? Numbers::kFractions : Numbers::kIntegers;
      const bool is_long = bound->value.whole.size() + bound->value.fraction.size() > kExactDigits;
      if (is_long && numbers != unwanted) options.push_back(syntax.literal(bound->value.text()));
    }
    return syntax.choice(options);
  });
}

}  // namespace ridge::text::grammar
