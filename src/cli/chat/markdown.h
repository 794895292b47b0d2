#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace ridge::cli {

// A terminal would obey control characters, so they become U+FFFD. Line feeds and tabs stay, and carriage returns go.
std::string printable(std::string_view text);

// Styles Markdown for a terminal as it arrives. The screen ends up the same wherever the text is cut. A mark is hidden
// only once its partner has come, so `2 * 3` and `*args` stay as they are. Each result is printable() but for its
// styles, and leaves none of them on.
class MarkdownStream {
 public:
  // Takes whole characters. Holds back what may yet turn out to be markup, for a few hundred bytes at most.
  std::string push(std::string_view text);
  std::string finish();

 private:
  std::string drain(bool ended);
  // These three take the start of a line's rest, of which there is no more if it is `whole`, and return the bytes used.
  // Nothing is used, and a line stays unstarted, until there is enough to decide.
  size_t start_line(std::string_view text, bool whole);
  size_t take_inline(std::string_view text, bool whole, unsigned style);
  size_t take_link(std::string_view text, bool whole, unsigned style);

  size_t start_block(std::string_view marks, bool alone);
  void write_span(std::string_view text, unsigned style);
  void write(std::string_view text, unsigned style);

  std::string pending_;
  std::string output_;
  std::string fence_;  // that opened the block of code; empty outside one
  bool line_started_ = false;
  bool line_is_literal_ = false;
  bool after_word_ = false;
  unsigned line_style_ = 0;
  unsigned shown_style_ = 0;
};

}  // namespace ridge::cli
