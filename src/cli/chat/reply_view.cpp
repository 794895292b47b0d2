#include "cli/chat/reply_view.h"

#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <utility>

#include "base/error.h"
#include "base/utf8.h"
#include "cli/command.h"

namespace ridge::cli {
namespace {

void show_aside(const std::string& text) {
  if (isatty(STDOUT_FILENO) != 0) return show_on_terminal(text);
  std::fputs(text.c_str(), stderr);
}

}  // namespace

void show_on_terminal(std::string_view text) {
  try {
    write_output(text);
  } catch (const Interrupted&) {
    std::clearerr(stdout);
  }
}

bool output_takes_styles() {
  const char* no_color = std::getenv("NO_COLOR");
  const char* terminal = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (no_color == nullptr || *no_color == '\0') &&
         (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string excerpt(std::string_view text) {
  constexpr size_t kBytes = 70;
  const size_t size = utf8::valid_prefix(text.substr(0, kBytes));
  std::string line = printable(text.substr(0, size));
  std::ranges::replace(line, '\n', ' ');
  return size < text.size() ? line + "..." : line;
}

void ReplyView::reasoning(std::string_view text) {
  if (!std::exchange(in_reasoning_, true) && !styled_) show_aside("[thinking]\n");
  show_aside(styled_ ? "\033[2m" + printable(text) + "\033[0m" : printable(text));
}

void ReplyView::answer(std::string_view text) {
  end_reasoning();
  show_on_terminal(styled_ ? markdown_.push(text) : printable(text));
}

void ReplyView::finish() {
  end_reasoning();
  show_on_terminal(markdown_.finish() + "\n");
}

void ReplyView::end_reasoning() {
  if (std::exchange(in_reasoning_, false)) show_aside(styled_ ? "\n\n" : "\n[end of thinking]\n\n");
}

}  // namespace ridge::cli
