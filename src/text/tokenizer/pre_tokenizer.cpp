#include "text/tokenizer/pre_tokenizer.h"

#include <algorithm>
#include <array>

#include "base/error.h"
#include "text/tokenizer/limits.h"

namespace ridge::text {
namespace {

constexpr std::array<std::string_view, 3> kPrefixSchemes{"always", "first", "never"};

bool joins_previous(Split::Behavior behavior, bool previous_is_match, bool is_match) {
  switch (behavior) {
    case Split::Behavior::kMergedWithPrevious:
      return is_match && !previous_is_match;
    case Split::Behavior::kMergedWithNext:
      return previous_is_match && !is_match;
    case Split::Behavior::kContiguous:
      return previous_is_match == is_match;
    default:
      return false;
  }
}

void split_word(const Split& split, ByteRange word, const std::vector<ByteRange>& matches,
                std::vector<ByteRange>& out) {
  size_t at = word.begin;
  bool previous_is_match = false;
  const auto cut = [&](size_t end, bool is_match) {
    if (end == at) return;
    if (at > word.begin && joins_previous(split.behavior, previous_is_match, is_match)) {
      out.back().end = end;
    } else if (!is_match || split.behavior != Split::Behavior::kRemoved) {
      out.push_back({at, end});
    }
    at = end;
    previous_is_match = is_match;
  };
  for (const ByteRange match : matches) {
    cut(word.begin + match.begin, split.invert);
    cut(word.begin + match.end, !split.invert);
  }
  cut(word.end, split.invert);
}

void cut_or_respell(const Split& split, Words& words) {
  std::vector<ByteRange> ranges;
  Matcher matcher(split.pattern);
  for (const ByteRange word : words.ranges) split_word(split, word, matcher.find_all(words.at(word)), ranges);
  words.ranges = std::move(ranges);
}

// append_respelled(out, word, starts_text) must append at least one byte.
void respell(Words& words, const auto& append_respelled) {
  if (words.ranges.empty()) return;
  words.starts_text &= words.ranges.front().begin == 0;
  std::string text;
  for (ByteRange& word : words.ranges) {
    const size_t begin = text.size();
    append_respelled(text, words.at(word), words.starts_text && begin == 0);
    word = {begin, text.size()};
  }
  words.text = std::move(text);
}

void cut_or_respell(ToByteAlphabet /*step*/, Words& words) {
  respell(words, [](std::string& out, std::string_view word, bool) { append_in_byte_alphabet(out, word); });
}

void cut_or_respell(const MarkSpaces& step, Words& words) {
  respell(words, [&](std::string& out, std::string_view word, bool starts_text) {
    const std::string marked = replace_all(word, " ", step.mark);
    const bool wants_prefix =
        step.prefix == MarkSpaces::Prefix::kAlways || (step.prefix == MarkSpaces::Prefix::kFirst && starts_text);
    if (wants_prefix && !marked.starts_with(step.mark)) out += step.mark;
    out += marked;
  });
}

}  // namespace

Words pre_tokenize(const PreTokenizer& steps, std::string_view text, bool starts_text) {
  if (text.empty()) return {};
  Words words{std::string(text), {{0, text.size()}}, starts_text};
  for (const PreTokenizerStep& step : steps) {
    std::visit([&](const auto& kind) { cut_or_respell(kind, words); }, step);
    check_growth(text.size(), words.text.size());
  }
  return words;
}

bool uses_byte_alphabet(const PreTokenizer& steps) {
  return std::ranges::any_of(steps, [](const auto& step) { return std::holds_alternative<ToByteAlphabet>(step); });
}

MarkSpaces::Prefix parse_prefix_scheme(std::string_view name) {
  for (size_t i = 0; i < kPrefixSchemes.size(); ++i) {
    if (kPrefixSchemes[i] == name) return static_cast<MarkSpaces::Prefix>(i);
  }
  throw InputError("the prepend scheme '{}' is none of always, first and never", name);
}

std::string_view prefix_scheme_name(MarkSpaces::Prefix prefix) { return kPrefixSchemes[static_cast<size_t>(prefix)]; }

PreTokenizer bert_pre_tokenizer() {
  return {Split{Pattern(R"(\s+)"), Split::Behavior::kRemoved}, Split{Pattern(kPunctuationPattern)}};
}

}  // namespace ridge::text
