#include "text/jinja/strings.h"

#include <algorithm>
#include <cstring>
#include <unordered_set>

#include "text/jinja/limits.h"
#include "text/jinja/unicode.h"

namespace ridge::text::jinja {
namespace {

bool is_line_break(char32_t code) {
  return (code >= '\n' && code <= '\r') || (code >= 0x1C && code <= 0x1E) || code == 0x85 || code == 0x2028 ||
         code == 0x2029;
}

bool has_only_case(std::string_view bytes, bool (*has_case)(char32_t)) {
  bool any = false;
  for (size_t offset = 0; offset < bytes.size();) {
    const char32_t code = next_character(bytes, offset);
    if (is_cased(code) && !has_case(code)) return false;
    any = any || is_cased(code);
  }
  return any;
}

}  // namespace

size_t find_bytes(std::string_view text, std::string_view needle, size_t from) {
  if (from > text.size()) return std::string_view::npos;
  const void* match = memmem(text.data() + from, text.size() - from, needle.data(), needle.size());
  return match == nullptr ? std::string_view::npos : static_cast<const char*>(match) - text.data();
}

Text strip(const Text& text, const Value& characters, Side side) {
  std::unordered_set<char32_t> given;
  for (size_t offset = 0; !characters.is_none() && offset < characters.bytes().size();) {
    given.insert(next_character(characters.bytes(), offset));
  }
  const auto stripped = [&](char32_t code) { return characters.is_none() ? is_space(code) : given.contains(code); };
  size_t begin = 0;
  size_t end = text.size();
  if (side != Side::kRight) {
    for (size_t next = begin; next < end && stripped(next_character(text.bytes(), next));) begin = next;
  }
  if (side != Side::kLeft) {
    for (size_t next = end; next > begin && stripped(previous_character(text.bytes(), next));) end = next;
  }
  return text.slice(begin, std::max(begin, end));
}

Text replace(Runtime& runtime, const Text& text, const Text& from, const Text& to, int64_t count) {
  Text result;
  size_t copied = 0;
  for (size_t match = find_bytes(text.bytes(), from.bytes()); match != std::string_view::npos && count != 0; --count) {
    runtime.spend(2);
    result.append(text, copied, match).append(to);
    copied = match + from.size();
    size_t next = copied;
    if (from.empty()) {
      if (next == text.size()) break;
      next_character(text.bytes(), next);
    }
    match = find_bytes(text.bytes(), from.bytes(), next);
  }
  result.append(text, copied, text.size());
  return result;
}

std::vector<Text> split_lines(const Text& text, bool keep_ends) {
  std::vector<Text> lines;
  size_t begin = 0;
  for (size_t next = 0; next < text.size();) {
    const size_t end = next;
    const char32_t code = next_character(text.bytes(), next);
    if (!is_line_break(code)) continue;
    if (code == '\r' && text.bytes()[next] == '\n') ++next;
    lines.push_back(text.slice(begin, keep_ends ? next : end));
    check_item_count(lines.size());
    begin = next;
  }
  if (begin < text.size()) lines.push_back(text.slice(begin, text.size()));
  return lines;
}

Text pad(const Text& text, int64_t width, const Text& fill, Side side) {
  const int64_t margin = std::max<int64_t>(width - static_cast<int64_t>(count_characters(text.bytes())), 0);
  // Python's center() puts an odd character on the left when the width is odd too.
  const int64_t left = side == Side::kLeft ? margin : side == Side::kRight ? 0 : margin / 2 + (margin & width & 1);
  Text result;
  result.append_repeated(fill, left).append(text).append_repeated(fill, margin - left);
  return result;
}

Text to_upper(const Text& text) {
  return text.map([](char32_t code, size_t, std::string& out) { append_upper(code, out); });
}

Text to_lower(const Text& text) {
  return text.map([&](char32_t, size_t offset, std::string& out) { append_lower(text.bytes(), offset, out); });
}

Text capitalize(const Text& text) {
  return text.map([&](char32_t code, size_t offset, std::string& out) {
    offset == 0 ? append_title(code, out) : append_lower(text.bytes(), offset, out);
  });
}

bool is_all_lower(std::string_view bytes) { return has_only_case(bytes, is_lower); }

bool is_all_upper(std::string_view bytes) { return has_only_case(bytes, is_upper); }

}  // namespace ridge::text::jinja
