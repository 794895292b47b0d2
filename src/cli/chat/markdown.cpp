#include "cli/chat/markdown.h"

#include <algorithm>
#include <utility>

#include "base/utf8.h"

namespace ridge::cli {
namespace {

// Bit N of a style is the terminal's graphic rendition N, but for the colour.
constexpr unsigned kBold = 1 << 1, kDim = 1 << 2, kItalic = 1 << 3, kUnderline = 1 << 4, kStruck = 1 << 9, kCode = 1;
constexpr size_t kMostHeldBytes = 300;
constexpr size_t kNowhere = std::string_view::npos;

std::string rendition(unsigned style) {
  std::string codes = (style & kCode) != 0 ? "\033[0;36" : "\033[0";
  for (int code = 1; code <= 9; ++code) {
    if ((style >> code & 1) != 0) codes += {';', static_cast<char>('0' + code)};
  }
  return codes + "m";
}

bool is_word(char c) { return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

size_t run_length(std::string_view text) {
  return text.empty() ? 0 : std::min(text.find_first_not_of(text[0]), text.size());
}

// 0 if these marks open nothing. Two underscores are more often Python than bold.
unsigned style_of(std::string_view marks) {
  if (marks[0] == '`') return kCode;
  if (marks == "*" || marks == "_") return kItalic;
  if (marks == "**") return kBold;
  if (marks == "***") return kBold | kItalic;
  return marks == "~~" ? kStruck : 0;
}

// Where the run of marks that starts the text is closed.
size_t find_closing(std::string_view text, size_t marks, bool whole) {
  for (size_t at = text.find(text[0], marks); at != kNowhere;) {
    const size_t end = at + run_length(text.substr(at));
    if (end == text.size() && !whole) break;
    const bool ends_word = text[at - 1] != ' ' && (end == text.size() || !is_word(text[end]));
    if (end - at == marks && (text[0] == '`' || ends_word)) return at;
    at = text.find(text[0], end);
  }
  return kNowhere;
}

}  // namespace

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    const utf8::Character c = utf8::decode(text);
    const bool control = (c.code < 0x20 && c.code != '\n' && c.code != '\t') || (c.code >= 0x7f && c.code < 0xa0);
    if (c.code != '\r') utf8::append(shown, control ? utf8::kReplacement : c.code);
    text.remove_prefix(c.size);
  }
  return shown;
}

std::string MarkdownStream::push(std::string_view text) {
  pending_ += printable(text);
  return drain(false);
}

std::string MarkdownStream::finish() { return drain(true); }

std::string MarkdownStream::drain(bool ended) {
  std::string_view rest = pending_;
  while (!rest.empty()) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    const bool whole = ended || line.size() < rest.size();
    if (line.empty()) {
      write("\n", 0);
      line_started_ = false;
      rest.remove_prefix(1);
    } else if (!line_started_) {
      rest.remove_prefix(start_line(line, whole));
      if (!line_started_) break;
    } else if (line_is_literal_) {
      write(line, line_style_);
      rest.remove_prefix(line.size());
    } else {
      const size_t used = take_inline(line, whole, line_style_);
      if (used == 0) break;
      rest.remove_prefix(used);
    }
  }
  pending_.erase(0, pending_.size() - rest.size());
  if (std::exchange(shown_style_, 0) != 0) output_ += rendition(0);
  return std::exchange(output_, {});
}

size_t MarkdownStream::start_line(std::string_view text, bool whole) {
  const size_t end = std::min({text.find_first_not_of(" \t#-*+_`~>"), text.size(), kMostHeldBytes});
  if (end == text.size() && !whole) return 0;
  line_started_ = true;
  line_is_literal_ = !fence_.empty();
  line_style_ = fence_.empty() ? 0 : kCode;
  const size_t indent = std::min(text.find_first_not_of(" \t"), end);
  write(text.substr(0, indent), 0);
  return indent + start_block(text.substr(indent, end - indent), end == text.size());
}

// `marks` are the punctuation and blanks that follow a line's indentation, and `alone` says that they are all of it.
size_t MarkdownStream::start_block(std::string_view marks, bool alone) {
  const std::string_view run = marks.substr(0, run_length(marks));
  const bool only_run = alone && marks.find_first_not_of(' ', run.size()) == kNowhere;
  if (fence_.empty() ? run.starts_with("```") || run.starts_with("~~~") : only_run && run.starts_with(fence_)) {
    fence_ = fence_.empty() ? run : "";
    line_is_literal_ = true;
    line_style_ = kDim;
    return 0;
  }
  if (line_is_literal_ || run.empty()) return 0;
  if (only_run && (run.starts_with("---") || run.starts_with("***") || run.starts_with("___"))) {
    write("────────────────────────", kDim);
    return marks.size();
  }
  if (run == ">" && only_run) {
    write("│", kDim);
    return marks.size();
  }
  if (!marks.substr(run.size()).starts_with(' ')) return 0;
  if (run[0] == '#' && run.size() <= 6) {
    line_style_ = run.size() <= 2 ? kBold | kUnderline : kBold;
  } else if (run == "-" || run == "*" || run == "+") {
    write("• ", 0);
  } else if (run == ">") {
    write("│ ", kDim);
  } else {
    return 0;
  }
  return run.size() + 1;
}

size_t MarkdownStream::take_inline(std::string_view text, bool whole, unsigned style) {
  const auto literal = [&](size_t bytes) {
    write(text.substr(0, bytes), style);
    return bytes;
  };
  if (const size_t plain = std::min(text.find_first_of("\\`*_~["), text.size()); plain != 0) return literal(plain);
  whole = whole || text.size() >= kMostHeldBytes;
  text = text.substr(0, kMostHeldBytes);
  if (text[0] == '[') return take_link(text, whole, style);
  const size_t marks = text[0] == '\\' ? 1 : run_length(text);
  if (marks == text.size()) return whole ? literal(marks) : 0;
  if (text[0] == '\\') {
    if (text[1] != '*' && text[1] != '_' && text[1] != '`') return literal(1);
    write(text.substr(1, 1), style);
    return 2;
  }
  const unsigned added = style_of(text.substr(0, marks));
  if (added == 0 || (added != kCode && (after_word_ || text[marks] == ' '))) return literal(marks);
  const size_t closing = find_closing(text, marks, whole);
  if (closing == kNowhere) return whole ? literal(marks) : 0;
  const std::string_view inner = text.substr(marks, closing - marks);
  added == kCode ? write(inner, style | added) : write_span(inner, style | added);
  return closing + marks;
}

// The address stays in sight, so that a link cannot pass for another.
size_t MarkdownStream::take_link(std::string_view text, bool whole, unsigned style) {
  constexpr std::string_view kMiddle = "](http";
  const size_t middle = std::min(text.find(']'), text.size());
  const size_t end = text.find(')', middle);
  const bool may_be_link = kMiddle.starts_with(text.substr(middle, kMiddle.size()));
  if (may_be_link && end == kNowhere && !whole) return 0;
  if (!may_be_link || end == kNowhere) {
    write("[", style);
    return 1;
  }
  write_span(text.substr(1, middle - 1), style | kUnderline);
  write(" ", style);
  write(text.substr(middle + 1, end - middle), kDim);
  return end + 1;
}

void MarkdownStream::write_span(std::string_view text, unsigned style) {
  while (!text.empty()) text.remove_prefix(take_inline(text, true, style));
}

void MarkdownStream::write(std::string_view text, unsigned style) {
  if (text.empty()) return;
  if (std::exchange(shown_style_, style) != style) output_ += rendition(style);
  output_ += text;
  after_word_ = is_word(text.back());
}

}  // namespace ridge::cli
