#include "text/chat/argument_readers.h"

#include <utility>

#include "base/error.h"
#include "base/json_string.h"
#include "text/chat/json_value.h"
#include "text/jinja/unicode.h"

namespace ridge::text {
namespace {

std::string json_string(std::string_view bytes) {
  std::string json = "\"";
  append_json_escaped(json, bytes);
  return json + '"';
}

std::string_view trimmed(std::string_view text) {
  text.remove_prefix(jinja::skip_spaces(text, 0));
  return text.substr(0, jinja::trailing_spaces_begin(text));
}

// Text without quotes as JSON: the value that it spells if that is of one of these types, and otherwise a string.
std::string bare_value(std::string_view text, unsigned types) {
  std::string_view json = trimmed(text);
  // Templates print these as Python does, so models learn both spellings.
  json = json == "True" ? "true" : json == "False" ? "false" : json == "None" ? "null" : json;
  if ((types & kStringType) == 0) types = kAnyType;
  try {
    if ((json_type_of(parse_json_value(json)) & types & ~kStringType) != 0) return std::string(json);
  } catch (const InputError&) {
    return json_string(text);
  }
  return json_string(text);
}

// Copies one JSON object or array.
class JsonReader : public ArgumentReader {
 public:
  explicit JsonReader(Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {}

  bool push(Symbol symbol, std::string& json) override {
    if (!is_byte(symbol)) {
      if (in_string_) append_json_escaped(json, tokenizer_.bytes(token_of(symbol)));
      return false;
    }
    const char byte = static_cast<char>(symbol);
    const bool opens = byte == '{' || byte == '[';
    if (depth_ == 0 && !opens) return false;
    if (in_string_ && symbol < ' ') {
      append_json_escaped(json, {&byte, 1});
      return false;
    }
    json += byte;
    if (std::exchange(escaped_, false)) return false;
    if (byte == '"') in_string_ = !in_string_;
    escaped_ = in_string_ && byte == '\\';
    if (in_string_) return false;
    depth_ += opens ? 1 : byte == '}' || byte == ']' ? -1 : 0;
    return depth_ == 0;
  }

 private:
  Tokenizer tokenizer_;
  int64_t depth_ = 0;
  bool in_string_ = false;
  bool escaped_ = false;
};

class BracesReader : public ArgumentReader {
 public:
  BracesReader(Tokenizer tokenizer, std::string_view quote)
      : tokenizer_(std::move(tokenizer)), quote_({spell(tokenizer_, quote)}) {}

  bool push(Symbol symbol, std::string& json) override {
    Symbols released;
    const bool at_quote = scan_.search(quote_, symbol, released).has_value();
    const std::string text = text_of(tokenizer_, released);
    if (in_string_) {
      append_json_escaped(json, text);
    } else {
      for (const char byte : text) {
        if (push_outside_string(byte, json)) return true;
      }
    }
    if (at_quote && !open_.empty()) {
      json += '"';
      in_string_ = !in_string_;
    }
    return false;
  }

 private:
  bool push_outside_string(char byte, std::string& json) {
    if (open_.empty() && byte != '{') return false;
    // Until its colon, a key may hold any punctuation.
    const std::string_view marks = !expects_key_ ? "{}[]," : word_.empty() ? ":}" : ":";
    if (marks.find(byte) == std::string_view::npos) {
      if (!word_.empty() || !is_blank(byte)) word_ += byte;
      return false;
    }
    if (!word_.empty()) json += expects_key_ ? json_string(trimmed(word_)) : bare_value(word_, kAnyType);
    word_.clear();
    json += byte;
    if (byte == '{' || byte == '[') open_ += byte;
    if (byte == '}' || byte == ']') open_.pop_back();
    expects_key_ = byte == '{' || (byte == ',' && open_.ends_with('{'));
    return open_.empty();
  }

  Tokenizer tokenizer_;
  Markers quote_;
  MarkerScan scan_;
  std::string open_;  // the brackets that are not closed yet
  std::string word_;  // a key, or a value that is no string
  bool expects_key_ = false;
  bool in_string_ = false;
};

class TagsReader : public ArgumentReader {
 public:
  TagsReader(Tokenizer tokenizer, const ArgumentTags& tags, const Tool* tool)
      : tokenizer_(std::move(tokenizer)),
        tags_(tags),
        tool_(tool),
        between_({loose(tags.key_open), loose(tags.end)}),
        value_open_({loose(tags.value_open), loose(tags.json_open)}),
        value_close_({spell(tokenizer_, tags.value_close),
                      tags.padded ? U'\n' + spell(tokenizer_, tags.value_close) : Symbols()}),
        key_end_(loose(tags.value_open).front()) {}

  bool push(Symbol symbol, std::string& json) override {
    if (phase_ == Phase::kBetween) return push_between(symbol, json);
    if (phase_ == Phase::kKey && symbol != key_end_) {
      text_ += symbol;
    } else if (phase_ == Phase::kKey || phase_ == Phase::kValueOpen) {
      phase_ = Phase::kValueOpen;
      if (const auto which = scan_.skip_to(value_open_, symbol)) start_value(*which == 1, json);
    } else if (!std::exchange(at_padding_, false) || symbol != '\n') {
      push_value(symbol, json);
    }
    return false;
  }

 private:
  enum class Phase : uint8_t { kBetween, kKey, kValueOpen, kString, kBare, kJson };

  Symbols loose(std::string_view marker) const { return without_blanks(spell(tokenizer_, marker)); }

  bool push_between(Symbol symbol, std::string& json) {
    const std::optional<size_t> which = scan_.skip_to(between_, symbol);
    if (which == 0) phase_ = Phase::kKey;
    if (which == 1) json += is_first_ ? "{}" : "}";
    return which == 1;
  }

  void start_value(bool marked_as_json, std::string& json) {
    key_ = text_of(tokenizer_, std::exchange(text_, {}));
    json += (std::exchange(is_first_, false) ? "{" : ", ") + json_string(key_) + ": ";
    if (!tags_.json_open.empty()) {
      types_ = marked_as_json ? kAnyType & ~kStringType : kStringType;
    } else {
      types_ = tool_ != nullptr ? argument_types(*tool_, key_) : kAnyType;
    }
    at_padding_ = tags_.padded;
    phase_ = types_ == kStringType ? Phase::kString : Phase::kBare;
    if (phase_ == Phase::kString) json += '"';
  }

  void push_value(Symbol symbol, std::string& json) {
    const bool starts_json = (symbol == '{' || symbol == '[') && (types_ & kStringType) == 0;
    if (phase_ == Phase::kBare && starts_json && text_.empty() && scan_.holds_nothing()) {
      phase_ = Phase::kJson;
      nested_.emplace(tokenizer_);
    }
    if (phase_ == Phase::kJson) {
      if (nested_->push(symbol, json)) phase_ = Phase::kBetween;
      return;
    }
    const bool ended = scan_.search(value_close_, symbol, text_).has_value();
    if (phase_ == Phase::kString) append_json_escaped(json, text_of(tokenizer_, std::exchange(text_, {})));
    if (!ended) return;
    json += phase_ == Phase::kString ? "\"" : typed(text_of(tokenizer_, std::exchange(text_, {})));
    phase_ = Phase::kBetween;
  }

  // A string that the schema lists stays one, though it reads as a number or as None.
  std::string typed(std::string_view text) const {
    const bool listed = (types_ & kStringType) != 0 && tool_ != nullptr && lists_string(*tool_, key_, text);
    return listed ? json_string(text) : bare_value(text, types_);
  }

  Tokenizer tokenizer_;
  const ArgumentTags& tags_;
  const Tool* tool_;
  Markers between_;
  Markers value_open_;
  Markers value_close_;
  Symbol key_end_;

  Phase phase_ = Phase::kBetween;
  MarkerScan scan_;
  std::string key_;
  Symbols text_;  // the key, or a value whose type its text decides
  std::optional<JsonReader> nested_;
  unsigned types_ = kAnyType;
  bool is_first_ = true;
  bool at_padding_ = false;
};

}  // namespace

std::unique_ptr<ArgumentReader> make_argument_reader(const Tokenizer& tokenizer, const ToolFormat& format,
                                                     const Tool* tool) {
  if (format.style == ArgumentStyle::kTags) return std::make_unique<TagsReader>(tokenizer, format.tags, tool);
  if (format.style == ArgumentStyle::kBraces) return std::make_unique<BracesReader>(tokenizer, format.quote);
  return std::make_unique<JsonReader>(tokenizer);
}

}  // namespace ridge::text
