#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace ridge::vgpu::ptx {

struct Number {
  enum class Kind : uint8_t { kInteger, kFloat32, kFloat64 };
  Kind kind = Kind::kInteger;
  uint64_t bits = 0;
};

// Reads the tokens of PTX, passing over white space and comments. Every failure throws InputError with the line.
class Scanner {
 public:
  Scanner(std::string_view name, std::string_view text);

  // Of the next token.
  int line() const { return line_; }
  bool at_end() const { return position_ >= text_.size(); }
  char peek(size_t ahead = 0) const { return position_ + ahead < text_.size() ? text_[position_ + ahead] : '\0'; }
  bool at_name() const;

  bool accept(char symbol);
  void expect(char symbol);

  std::string_view name();
  // A name with the dots and double colons that follow it: an opcode or a special register.
  std::string_view dotted_name();
  // The next directive without its dot, or nothing if the next token is not one.
  std::string_view peek_directive() const;
  std::string_view directive();
  bool accept_directive(std::string_view word);
  std::string_view quoted();

  // A literal, or an integer expression of literals.
  Number number();
  int64_t integer();
  // An integer from 0 to `most`.
  uint64_t count(uint64_t most, std::string_view what);

  // Passes the next `symbol`.
  void skip_past(char symbol);
  // For what a few bytes of a declaration make the host allocate. All of a module's share one limit.
  void charge(uint64_t bytes);

  [[noreturn]] void fail(std::string_view message) const { fail_at(line_, message); }
  [[noreturn]] void fail_at(int line, std::string_view message) const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  void skip_space();
  size_t name_end(size_t from) const;
  std::string_view take_until(size_t end);
  Number literal();
  Number unary(int depth);
  Number binary(int least_precedence, int depth);

  std::string_view name_;
  std::string_view text_;
  size_t position_ = 0;
  uint64_t charged_ = 0;
  int line_ = 1;
  int previous_line_ = 1;  // of the last token taken
};

}  // namespace ridge::vgpu::ptx
