#pragma once

#include <string_view>

#include "cli/chat/markdown.h"

namespace ridge::cli {

// Writes to standard output. Ctrl-C may come while a slow terminal holds up the write, and that is no error here.
void show_on_terminal(std::string_view text);

// Whether standard output is a terminal that may be styled: NO_COLOR is not set, and TERM is not dumb.
bool output_takes_styles();

// The start of a text, printable and on one line.
std::string excerpt(std::string_view text);

// Shows one reply as it arrives, without its control characters.
class ReplyView {
 public:
  explicit ReplyView(bool styled) : styled_(styled) {}

  // Dimmed, or else between two labels. It goes to standard error unless standard output is a terminal.
  void reasoning(std::string_view text);
  void answer(std::string_view text);
  void finish();

 private:
  void end_reasoning();

  bool styled_;
  bool in_reasoning_ = false;
  MarkdownStream markdown_;
};

}  // namespace ridge::cli
