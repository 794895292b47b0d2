#include "text/tokenizer/added_tokens.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/utf8.h"
#include "text/tokenizer/limits.h"

namespace ridge::text {
namespace {

utf8proc_category_t category_of(char32_t code) { return utf8proc_category(static_cast<int32_t>(code)); }

bool is_space(char32_t code) {
  const auto category = category_of(code);
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

// Letters, marks, digits, connectors and the two joiners.
bool is_word_part(char32_t code) {
  const auto category = category_of(code);
  return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) || category == UTF8PROC_CATEGORY_PC ||
         code == 0x200C || code == 0x200D;
}

utf8::Character last_character(std::string_view text) {
  for (size_t size = 1; size <= std::min<size_t>(4, text.size()); ++size) {
    const utf8::Character last = utf8::decode(text.substr(text.size() - size));
    if (last.valid && last.size == size) return last;
  }
  return {};
}

bool stands_alone(std::string_view text, ByteRange match) {
  return !is_word_part(last_character(text.substr(0, match.begin)).code) &&
         (match.end == text.size() || !is_word_part(utf8::decode(text.substr(match.end)).code));
}

// Widens a match over the spaces that its token takes, down to `floor` at most.
ByteRange take_spaces(const AddedToken& token, std::string_view text, size_t floor, ByteRange match) {
  while (token.strip_left && match.begin > floor) {
    const utf8::Character before = last_character(text.substr(floor, match.begin - floor));
    if (!is_space(before.code)) break;
    match.begin -= before.size;
  }
  while (token.strip_right && match.end < text.size()) {
    const utf8::Character after = utf8::decode(text.substr(match.end));
    if (!is_space(after.code)) break;
    match.end += after.size;
  }
  return match;
}

}  // namespace

AddedTokens::AddedTokens(std::vector<AddedToken> tokens) : tokens_(std::move(tokens)) {
  std::erase_if(tokens_, [](const AddedToken& token) { return token.text.empty(); });
  std::ranges::sort(tokens_, {}, &AddedToken::text);
  for (const AddedToken& token : tokens_) {
    if (token.text.size() > kMaxSearchedBytes) {
      throw InputError("added token {} is longer than the limit of {} bytes", token.token, kMaxSearchedBytes);
    }
    first_bytes_.set(static_cast<uint8_t>(token.text[0]));
    has_control_ |= token.control;
  }
}

const AddedToken* AddedTokens::longest_prefix_of(std::string_view text) const {
  if (!first_bytes_[static_cast<uint8_t>(text[0])]) return nullptr;
  const AddedToken* longest = nullptr;
  // The candidates share their first `depth` bytes with the text, and those that end there sort first.
  std::span<const AddedToken> candidates = tokens_;
  for (size_t depth = 0; depth < text.size() && !candidates.empty(); ++depth) {
    const auto byte_at_depth = [depth](const AddedToken& token) {
      return depth < token.text.size() ? int{static_cast<uint8_t>(token.text[depth])} : -1;
    };
    candidates = std::ranges::equal_range(candidates, int{static_cast<uint8_t>(text[depth])}, {}, byte_at_depth);
    if (!candidates.empty() && candidates.front().text.size() == depth + 1) longest = candidates.data();
  }
  return longest;
}

std::vector<Segment> AddedTokens::split(std::string_view text, std::span<const ByteRange> literal) const {
  std::vector<Segment> segments;
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_prefix_of(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    ByteRange match{at, at + token->text.size()};
    while (!literal.empty() && literal.front().end <= std::max(at, literal.front().begin)) literal = literal.subspan(1);
    if (token->control && !literal.empty() && literal.front().begin < match.end) {
      at = std::min(match.end, literal.front().end);
      continue;
    }
    if (!token->single_word || stands_alone(text, match)) {
      match = take_spaces(*token, text, done, match);
      if (done < match.begin) segments.push_back({{done, match.begin}});
      segments.push_back({match, token->token});
      done = match.end;
    }
    at = match.end;
  }
  if (done < text.size()) segments.push_back({{done, text.size()}});
  return segments;
}

}  // namespace ridge::text
