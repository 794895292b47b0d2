#include "vgpu/ptx/scanner.h"

#include <algorithm>
#include <bit>
#include <charconv>

#include "base/error.h"

namespace ridge::vgpu::ptx {
namespace {

constexpr int kMaxExpressionDepth = 64;
constexpr uint64_t kMaxDeclaredBytes = uint64_t{256} << 20;
constexpr uint64_t kDeclaredBytesPerByte = 16;  // more for each byte of text, which what is written out never reaches

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' || c == '$'; }

int precedence_of(char first, char second) {
  switch (first) {
    case '*':
    case '/':
      return 6;
    case '+':
    case '-':
      return 5;
    case '<':
    case '>':
      return second == first ? 4 : 0;
    case '&':
      return 3;
    case '^':
      return 2;
    case '|':
      return 1;
    default:
      return 0;
  }
}

uint64_t apply(char operation, uint64_t a, uint64_t b) {
  switch (operation) {
    case '*':
      return a * b;
    case '/':
      return b == ~uint64_t{0} ? 0 - a : static_cast<int64_t>(a) / static_cast<int64_t>(b);
    case '+':
      return a + b;
    case '-':
      return a - b;
    case '<':
      return a << (b & 63);
    case '>':
      return static_cast<int64_t>(a) >> (b & 63);
    case '&':
      return a & b;
    case '^':
      return a ^ b;
    default:
      return a | b;
  }
}

template <class T, class... Base>
bool read_whole(std::string_view digits, T& value, Base... base) {
  const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value, base...);
  return error == std::errc() && end == digits.data() + digits.size();
}

}  // namespace

Scanner::Scanner(std::string_view name, std::string_view text) : name_(name), text_(text) {
  if (text_.starts_with("\xEF\xBB\xBF")) position_ = 3;
  while (text_.ends_with('\0')) text_.remove_suffix(1);
  skip_space();
}

void Scanner::skip_space() {
  previous_line_ = line_;
  while (!at_end()) {
    const char c = text_[position_];
    if (c == '\n') {
      ++line_;
      ++position_;
    } else if (c == ' ' || c == '\t' || c == '\r') {
      ++position_;
    } else if (c == '/' && peek(1) == '/') {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else if (c == '/' && peek(1) == '*') {
      const size_t end = text_.find("*/", position_ + 2);
      if (end == std::string_view::npos) fail("this comment never ends");
      line_ += static_cast<int>(std::count(text_.begin() + position_, text_.begin() + end, '\n'));
      position_ = end + 2;
    } else {
      return;
    }
  }
}

size_t Scanner::name_end(size_t from) const {
  while (from < text_.size() && (is_letter(text_[from]) || is_digit(text_[from]))) ++from;
  return from;
}

std::string_view Scanner::take_until(size_t end) {
  const std::string_view token = text_.substr(position_, end - position_);
  position_ = end;
  skip_space();
  return token;
}

bool Scanner::at_name() const { return is_letter(peek()) || peek() == '%'; }

bool Scanner::accept(char symbol) {
  if (peek() != symbol) return false;
  take_until(position_ + 1);
  return true;
}

void Scanner::expect(char symbol) {
  if (accept(symbol)) return;
  // A missing semicolon belongs to the statement that it should have ended.
  if (symbol == ';' && previous_line_ != line_) fail_at(previous_line_, "expected ';' at the end of the line");
  fail_expecting(fmt::format("'{}'", symbol));
}

std::string_view Scanner::name() {
  if (!at_name()) fail_expecting("a name");
  return take_until(name_end(position_ + 1));
}

std::string_view Scanner::dotted_name() {
  if (!at_name()) fail_expecting("a name");
  size_t end = name_end(position_ + 1);
  while (end + 1 < text_.size()) {
    if (text_[end] == '.') {
      end = name_end(end + 1);
    } else if (text_[end] == ':' && text_[end + 1] == ':') {
      end = name_end(end + 2);
    } else {
      break;
    }
  }
  return take_until(end);
}

std::string_view Scanner::peek_directive() const {
  if (peek() != '.') return {};
  return text_.substr(position_ + 1, name_end(position_ + 1) - position_ - 1);
}

std::string_view Scanner::directive() {
  const std::string_view word = peek_directive();
  if (word.empty()) fail_expecting("a directive");
  take_until(position_ + 1 + word.size());
  return word;
}

bool Scanner::accept_directive(std::string_view word) {
  if (peek_directive() != word) return false;
  directive();
  return true;
}

std::string_view Scanner::quoted() {
  if (peek() != '"') fail_expecting("a string");
  const size_t end = text_.find_first_of("\"\n", position_ + 1);
  if (end == std::string_view::npos || text_[end] != '"') fail("this string never ends");
  const std::string_view token = take_until(end + 1);
  return token.substr(1, token.size() - 2);
}

Number Scanner::literal() {
  if (!is_digit(peek())) fail_expecting("a number");
  const char radix = peek() == '0' ? static_cast<char>(peek(1) | 0x20) : '\0';
  const bool prefixed = radix == 'x' || radix == 'f' || radix == 'd' || radix == 'b';
  size_t end = name_end(position_);
  if (!prefixed && peek(end - position_) == '.') end = name_end(end + 1);
  const char after = peek(end - position_);
  if (!prefixed && (text_[end - 1] | 0x20) == 'e' && (after == '-' || after == '+')) end = name_end(end + 1);

  std::string_view token = text_.substr(position_, end - position_);
  Number number;
  bool valid = false;
  if (radix == 'f' || radix == 'd') {
    number.kind = radix == 'f' ? Number::Kind::kFloat32 : Number::Kind::kFloat64;
    valid = token.size() == (radix == 'f' ? 10 : 18) && read_whole(token.substr(2), number.bits, 16);
  } else if (!prefixed && token.find_first_of(".eE") != std::string_view::npos) {
    double value = 0;
    valid = read_whole(token, value);
    number = {Number::Kind::kFloat64, std::bit_cast<uint64_t>(value)};
  } else {
    if (token.ends_with('U')) token.remove_suffix(1);
    valid = prefixed ? read_whole(token.substr(2), number.bits, radix == 'x' ? 16 : 2)
                     : read_whole(token, number.bits, token[0] == '0' ? 8 : 10);
  }
  if (!valid) fail_expecting("a number");
  take_until(end);
  return number;
}

Number Scanner::unary(int depth) {
  if (depth > kMaxExpressionDepth) {
    fail(fmt::format("this expression is nested too deeply: the limit is {}", kMaxExpressionDepth));
  }
  if (accept('+')) return unary(depth + 1);
  if (accept('~')) return {Number::Kind::kInteger, ~unary(depth + 1).bits};
  if (accept('-')) {
    const Number value = unary(depth + 1);
    if (value.kind == Number::Kind::kInteger) return {value.kind, 0 - value.bits};
    return {value.kind, value.bits ^ uint64_t{1} << (value.kind == Number::Kind::kFloat32 ? 31 : 63)};
  }
  if (!accept('(')) return literal();
  const Number value = binary(1, depth + 1);
  expect(')');
  return value;
}

Number Scanner::binary(int least_precedence, int depth) {
  Number left = unary(depth);
  while (precedence_of(peek(), peek(1)) >= least_precedence) {
    const char operation = peek();
    const int precedence = precedence_of(operation, peek(1));
    take_until(position_ + (operation == '<' || operation == '>' ? 2 : 1));
    const Number right = binary(precedence + 1, depth + 1);
    if (left.kind != Number::Kind::kInteger || right.kind != Number::Kind::kInteger) {
      fail("only integers may be combined in an expression");
    }
    if (operation == '/' && right.bits == 0) fail("division by zero");
    left.bits = apply(operation, left.bits, right.bits);
  }
  return left;
}

Number Scanner::number() { return binary(1, 0); }

int64_t Scanner::integer() {
  const Number value = number();
  if (value.kind != Number::Kind::kInteger) fail_at(previous_line_, "expected an integer");
  return static_cast<int64_t>(value.bits);
}

uint64_t Scanner::count(uint64_t most, std::string_view what) {
  const int64_t value = integer();
  if (static_cast<uint64_t>(value) > most) {
    fail_at(previous_line_, fmt::format("{} is {}, but must be from 0 to {}", what, value, most));
  }
  return value;
}

void Scanner::skip_past(char symbol) {
  const size_t end = text_.find(symbol, position_);
  if (end == std::string_view::npos) fail(fmt::format("no '{}' ends this", symbol));
  line_ += static_cast<int>(std::count(text_.begin() + position_, text_.begin() + end, '\n'));
  take_until(end + 1);
}

void Scanner::charge(uint64_t bytes) {
  charged_ += bytes;
  if (charged_ > kMaxDeclaredBytes + kDeclaredBytesPerByte * text_.size()) {
    fail(fmt::format("the registers and initialisers so far take more than the limit of {} MiB",
                     kMaxDeclaredBytes >> 20));
  }
}

void Scanner::fail_at(int line, std::string_view message) const { throw InputError("{}:{}: {}", name_, line, message); }

void Scanner::fail_expecting(std::string_view what) const {
  if (at_end()) fail_at(previous_line_, fmt::format("expected {}, but the file ends", what));
  const auto byte = static_cast<unsigned char>(peek());
  if (byte < ' ' || byte > '~') fail(fmt::format("expected {}, but found the byte 0x{:02x}", what, byte));
  const size_t length = std::min<size_t>(name_end(position_ + 1) - position_, 60);
  fail(fmt::format("expected {}, but found '{}'", what, text_.substr(position_, length)));
}

}  // namespace ridge::vgpu::ptx
