#include "text/tokenizer/normalizer.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>

#include "base/utf8.h"
#include "text/tokenizer/limits.h"

namespace ridge::text {
namespace {

constexpr char32_t kCapitalIWithDot = 0x130;

// Calls convert(character) on each valid character, and keep(bytes) on the rest.
void for_each_character(std::string_view text, const auto& convert, const auto& keep) {
  while (!text.empty()) {
    const utf8::Character next = utf8::decode(text);
    next.valid ? convert(static_cast<int32_t>(next.code)) : keep(text.substr(0, next.size));
    text.remove_prefix(next.size);
  }
}

int combining_class(int32_t code) { return utf8proc_get_property(code)->combining_class; }

// utf8proc's own ordering of marks takes quadratic time on a long run of them.
void order_marks(std::vector<int32_t>& codes) {
  const auto is_base = [](int32_t code) { return combining_class(code) == 0; };
  for (auto first = codes.begin(); (first = std::find_if_not(first, codes.end(), is_base)) != codes.end();) {
    const auto last = std::find_if(first, codes.end(), is_base);
    std::stable_sort(first, last, [](int32_t a, int32_t b) { return combining_class(a) < combining_class(b); });
    first = last;
  }
}

std::string run_step(const UnicodeForm& form, std::string_view text) {
  if (std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; })) return std::string(text);
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (form.composed ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                     (form.compatible ? UTF8PROC_COMPAT : 0));
  std::string out;
  std::vector<int32_t> codes;
  const auto decompose = [&](int32_t code) {
    std::array<int32_t, 32> parts;  // the longest decomposition has 18
    const auto count = utf8proc_decompose_char(code, parts.data(), parts.size(), options, nullptr);
    codes.insert(codes.end(), parts.begin(), parts.begin() + count);
  };
  const auto flush = [&](std::string_view invalid) {
    order_marks(codes);
    codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), options));
    for (const int32_t code : codes) utf8::append(out, code);
    codes.clear();
    out += invalid;
  };
  for_each_character(text, decompose, flush);
  flush({});
  return out;
}

std::string run_step(Lowercase /*step*/, std::string_view text) {
  std::string out;
  const auto lower = [&](int32_t code) {
    utf8::append(out, utf8proc_tolower(code));
    if (code == kCapitalIWithDot) utf8::append(out, 0x307);  // the one lower case of two characters
  };
  for_each_character(text, lower, [&](std::string_view invalid) { out += invalid; });
  return out;
}

std::string run_step(const Prepend& step, std::string_view text) {
  return text.empty() ? std::string() : step.prefix + std::string(text);
}

std::string rewrite_matches(const Pattern& pattern, std::string_view text, const auto& append_rewritten) {
  std::string out;
  size_t at = 0;
  Matcher matcher(pattern);
  for (const ByteRange match : matcher.find_all(text)) {
    out += text.substr(at, match.begin - at);
    append_rewritten(out, text.substr(match.begin, match.end - match.begin));
    check_growth(text.size(), out.size());
    at = match.end;
  }
  return out.append(text.substr(at));
}

std::string run_step(const Replace& step, std::string_view text) {
  return rewrite_matches(step.pattern, text, [&](std::string& out, std::string_view) { out += step.replacement; });
}

std::string run_step(const SurroundWithSpaces& step, std::string_view text) {
  return rewrite_matches(step.pattern, text,
                         [](std::string& out, std::string_view match) { out.append(" ").append(match).append(" "); });
}

}  // namespace

std::string normalize(const Normalizer& normalizer, std::string_view text) {
  std::string out(text);
  for (const NormalizerStep& step : normalizer) {
    out = std::visit([&](const auto& kind) { return run_step(kind, out); }, step);
    check_growth(text.size(), out.size());
  }
  return out;
}

Normalizer bert_normalizer(const BertNormalizerOptions& options) {
  Normalizer steps;
  if (options.clean) {
    steps.emplace_back(Replace{Pattern(R"([\x{FFFD}\p{Cf}\p{Co}]|(?![\t\n\r])\p{Cc})"), ""});
    steps.emplace_back(Replace{Pattern(R"((?! )\s)"), " "});
  }
  if (options.separate_ideographs) {
    steps.emplace_back(SurroundWithSpaces{
        Pattern(R"([\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF}\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F})"
                R"(\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])")});
  }
  if (options.strip_accents) {
    steps.emplace_back(UnicodeForm{.composed = false});
    steps.emplace_back(Replace{Pattern(R"(\p{Mn})"), ""});
  }
  if (options.lowercase) steps.emplace_back(Lowercase{});
  return steps;
}

}  // namespace ridge::text
