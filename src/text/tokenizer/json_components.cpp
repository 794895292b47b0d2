#include "text/tokenizer/json_components.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/utf8.h"
#include "text/tokenizer/families.h"
#include "text/tokenizer/json_document.h"
#include "text/tokenizer/limits.h"

namespace ridge::text {
namespace {

using nlohmann::json;
using Behavior = Split::Behavior;

std::string string_at(const json& component, const char* key) { return component.at(key).get<std::string>(); }

void check_count(size_t count, size_t limit, std::string_view what) {
  if (count > limit) throw InputError("it has more than the limit of {} {}", limit, what);
}

Pattern read_pattern(const json& component) {
  const json& pattern = component.at("pattern");
  return pattern.contains("Regex") ? Pattern(string_at(pattern, "Regex"))
                                   : Pattern::literal(string_at(pattern, "String"));
}

Behavior read_behavior(const json& component) {
  const std::string name = component.value("behavior", "Isolated");
  if (name == "Isolated") return Behavior::kIsolated;
  if (name == "Removed") return Behavior::kRemoved;
  if (name == "MergedWithPrevious") return Behavior::kMergedWithPrevious;
  if (name == "MergedWithNext") return Behavior::kMergedWithNext;
  if (name == "Contiguous") return Behavior::kContiguous;
  throw InputError("the split behavior '{}' is not supported", name);
}

MarkSpaces read_metaspace(const json& component) {
  MarkSpaces step{string_at(component, "replacement"),
                  parse_prefix_scheme(component.value("prepend_scheme", "always"))};
  if (step.mark.empty()) throw InputError("Metaspace has an empty replacement");
  if (utf8::decode(step.mark).size != step.mark.size()) throw InputError("Metaspace's replacement is no one character");
  if (!component.value("add_prefix_space", true)) step.prefix = MarkSpaces::Prefix::kNever;
  return step;
}

Normalizer read_bert_normalizer(const json& component) {
  const bool lowercase = component.value("lowercase", true);
  const json& strip_accents = member(component, "strip_accents");
  return bert_normalizer({.clean = component.value("clean_text", true),
                          .separate_ideographs = component.value("handle_chinese_chars", true),
                          .strip_accents = strip_accents.is_null() ? lowercase : strip_accents.get<bool>(),
                          .lowercase = lowercase});
}

void read_template(const json& component, std::vector<Token>& prefix, std::vector<Token>& suffix) {
  std::vector<Token> before;
  std::vector<Token>* side = &before;
  for (const json& piece : component.at("single")) {
    if (piece.contains("Sequence")) {
      side = &suffix;
      continue;
    }
    const json& special = component.at("special_tokens").at(string_at(piece.at("SpecialToken"), "id"));
    for (const json& id : special.at("ids")) side->push_back(to_token(id));
    check_count(before.size() + prefix.size() + suffix.size(), kMaxTokensAround, "tokens around a text");
  }
  prefix.insert(prefix.begin(), before.begin(), before.end());
}

bool strips_one_leading_space(const json& strip) {
  return strip.at("content") == " " && strip.at("start") == 1 && strip.at("stop") == 0;
}

}  // namespace

void read_normalizer(const json& component, Normalizer& steps) {
  if (component.is_null()) return;
  const std::string type = string_at(component, "type");
  if (type == "Sequence") {
    for (const json& inner : component.at("normalizers")) read_normalizer(inner, steps);
  } else if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD") {
    steps.emplace_back(UnicodeForm{.composed = type.ends_with('C'), .compatible = type.starts_with("NFK")});
  } else if (type == "Lowercase") {
    steps.emplace_back(Lowercase{});
  } else if (type == "StripAccents") {
    steps.emplace_back(Replace{Pattern(R"(\p{M})"), ""});
  } else if (type == "Strip") {
    if (component.value("strip_left", true)) steps.emplace_back(Replace{Pattern(R"(\A\s+)"), ""});
    if (component.value("strip_right", true)) steps.emplace_back(Replace{Pattern(R"((?<!\s)\s+\z)"), ""});
  } else if (type == "Prepend") {
    steps.emplace_back(Prepend{string_at(component, "prepend")});
  } else if (type == "Replace") {
    steps.emplace_back(Replace{read_pattern(component), string_at(component, "content")});
  } else if (type == "BertNormalizer") {
    std::ranges::move(read_bert_normalizer(component), std::back_inserter(steps));
  } else {
    throw InputError("the normalizer '{}' is not supported", type);
  }
  check_count(steps.size(), kMaxTokenizerSteps, "steps in its normalizer");
}

void read_pre_tokenizer(const json& component, PreTokenizer& steps) {
  if (component.is_null()) return;
  const std::string type = string_at(component, "type");
  if (type == "Sequence") {
    for (const json& inner : component.at("pretokenizers")) read_pre_tokenizer(inner, steps);
  } else if (type == "ByteLevel") {
    if (component.value("add_prefix_space", true)) steps.emplace_back(MarkSpaces{.mark = " "});
    if (component.value("use_regex", true)) steps.emplace_back(Split{Pattern(kGpt2Pattern)});
    steps.emplace_back(ToByteAlphabet{});
  } else if (type == "Metaspace") {
    const MarkSpaces marks = read_metaspace(component);
    steps.emplace_back(marks);
    if (component.value("split", true))
      steps.emplace_back(Split{Pattern::literal(marks.mark), Behavior::kMergedWithNext});
  } else if (type == "Split") {
    steps.emplace_back(Split{read_pattern(component), read_behavior(component), component.value("invert", false)});
  } else if (type == "Digits") {
    steps.emplace_back(Split{Pattern(component.value("individual_digits", false) ? kDigitPattern : kDigitsPattern)});
  } else if (type == "Punctuation") {
    steps.emplace_back(Split{Pattern(kPunctuationPattern), read_behavior(component)});
  } else if (type == "Whitespace") {
    steps.emplace_back(Split{Pattern(R"([\w\u200C\u200D]+|[^\w\u200C\u200D\s]+)"), Behavior::kRemoved, true});
  } else if (type == "WhitespaceSplit") {
    steps.emplace_back(Split{Pattern(R"(\s+)"), Behavior::kRemoved});
  } else if (type == "CharDelimiterSplit") {
    steps.emplace_back(Split{Pattern::literal(string_at(component, "delimiter")), Behavior::kRemoved});
  } else if (type == "BertPreTokenizer") {
    std::ranges::move(bert_pre_tokenizer(), std::back_inserter(steps));
  } else {
    throw InputError("the pre-tokenizer '{}' is not supported", type);
  }
  check_count(steps.size(), kMaxTokenizerSteps, "steps in its pre-tokenizer");
}

void read_post_processor(const json& component, std::vector<Token>& prefix, std::vector<Token>& suffix) {
  if (component.is_null()) return;
  const std::string type = string_at(component, "type");
  if (type == "Sequence") {
    for (const json& inner : component.at("processors")) read_post_processor(inner, prefix, suffix);
  } else if (type == "TemplateProcessing") {
    read_template(component, prefix, suffix);
  } else if (type == "BertProcessing" || type == "RobertaProcessing") {
    prefix.insert(prefix.begin(), to_token(component.at("cls").at(1)));
    suffix.push_back(to_token(component.at("sep").at(1)));
    check_count(prefix.size() + suffix.size(), kMaxTokensAround, "tokens around a text");
  } else if (type != "ByteLevel") {  // which only trims offsets
    throw InputError("the post-processor '{}' is not supported", type);
  }
}

void read_decoder(const json& component, Decoding& decoding) {
  if (component.is_null()) return;
  const std::string type = string_at(component, "type");
  if (type == "Sequence") {
    for (const json& inner : component.at("decoders")) read_decoder(inner, decoding);
  } else if (type == "ByteLevel") {
    decoding.byte_alphabet = true;
  } else if (type == "ByteFallback") {
    decoding.byte_tokens = true;
  } else if (type == "Replace" && component.at("pattern").contains("String")) {
    decoding.replacements.emplace_back(string_at(component.at("pattern"), "String"), string_at(component, "content"));
  } else if (type == "Strip" && strips_one_leading_space(component)) {
    decoding.drops_first_space = true;
  } else if (type == "Metaspace") {
    const MarkSpaces marks = read_metaspace(component);
    decoding.replacements.emplace_back(marks.mark, " ");
    decoding.drops_first_space |= marks.prefix != MarkSpaces::Prefix::kNever;
  } else if (type == "WordPiece") {
    decoding.continuation_prefix = component.value("prefix", "##");
    decoding.drops_first_space = true;
    if (component.value("cleanup", true)) decoding.attach_punctuation();
  } else if (type != "Fuse") {  // which only joins the tokens
    throw InputError("the decoder {} is not supported", component.dump());
  }
  check_count(decoding.replacements.size(), kMaxTokenizerSteps, "steps in its decoder");
}

}  // namespace ridge::text
