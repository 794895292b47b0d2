#include <cctype>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/printing.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace ridge::text::jinja {
namespace {

// The filter's input as a string; markup stays markup.
Value input_string(Call& call) {
  if (call.self.is_string()) return call.self;
  call.self = Value::string(to_text(call.self));
  call.runtime.spend_characters(call.self.shallow_bytes());
  return call.self;
}

template <Text (*kConvert)(const Text&)>
Value convert(Call& call) {
  const Value input = input_string(call);
  return Value::string(kConvert(input.text()), input.type());
}

Value trim(Call& call) {
  const Value input = input_string(call);
  return Value::string(strip(input.text(), call.optional(0, "chars"), Side::kBoth), input.type());
}

// Unlike str.title, a word starts only after white space, a hyphen or an opening bracket.
Text title_words(const Text& text) {
  bool starts_word = true;
  return text.map([&](char32_t code, size_t offset, std::string& out) {
    const bool separates = is_space(code) || std::u32string_view(U"-({[<").find(code) != std::u32string_view::npos;
    std::exchange(starts_word, separates) ? append_upper(code, out) : append_lower(text.bytes(), offset, out);
  });
}

Value replace_filter(Call& call) {
  const Text from = to_text(call.required(0, "old"));
  const Text to = to_text(call.required(1, "new"));
  return Value::string(replace(call.runtime, input_string(call).text(), from, to, call.index(2, "count", -1)));
}

// A string, or that many spaces.
Text indentation(const Value& width) {
  return width.is_string() ? width.text() : pad(Text(), width.as_index(), Text(" "), Side::kLeft);
}

Value indent(Call& call) {
  const Text margin = indentation(call.optional(0, "width", Value::integer(4)));
  call.runtime.spend_bytes(margin.size());
  const bool first = call.flag(1, "first");
  const bool blank = call.flag(2, "blank");
  const std::vector<Text> lines = split_lines(Text(call.self.text()).append("\n"), false);
  Text result;
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) result.append("\n");
    if (i == 0 ? first : blank || !lines[i].empty()) result.append(margin);
    result.append(lines[i]);
  }
  return Value::string(std::move(result), call.self.type());
}

Value truncate(Call& call) {
  const int64_t limit = call.index(0, "length", 255);
  const bool split_words = call.flag(1, "killwords");
  const Value ending = call.optional(2, "end", Value::string("..."));
  const int64_t leeway = call.index(3, "leeway", 5);
  const int64_t kept = limit - static_cast<int64_t>(length(ending));
  if (kept < 0) throw InputError("truncate() needs a length of at least {}", length(ending));
  if (static_cast<int64_t>(length(call.self)) <= limit + leeway) return call.self;
  const std::string_view head =
      std::string_view(call.self.bytes()).substr(0, character_offset(call.self.bytes(), kept));
  const size_t end = split_words ? head.size() : std::min(head.rfind(' '), head.size());
  return Value::string(call.self.text().slice(0, end).append(ending.text()));
}

Value wordcount(Call& call) {
  const Value input = input_string(call);
  Integer words = 0;
  bool in_word = false;
  for (size_t offset = 0; offset < input.bytes().size();) {
    const char32_t code = next_character(input.bytes(), offset);
    const bool was_in_word = std::exchange(in_word, is_letter(code) || is_numeric(code) || code == '_');
    if (in_word && !was_in_word) ++words;
  }
  return Value::integer(words);
}

Value format(Call& call) {
  const Value arguments = call.keywords.empty() ? Value::tuple(call.take_rest(0)) : Value::dict(call.take_keywords());
  return Value::string(percent_format(call.runtime, input_string(call).text(), arguments));
}

Value urlencode(Call& call) {
  if (call.self.is_dict() || call.self.has_items()) throw InputError("urlencode() takes only a string");
  return Value::string(input_string(call).text().map([](char32_t code, size_t, std::string& out) {
    std::string bytes;
    append_character(code, bytes);
    for (const unsigned char byte : bytes) {
      const bool safe = std::isalnum(byte) != 0 || std::string_view("_.-~/").find(bytes) != std::string_view::npos;
      out += byte < 0x80 && safe && bytes.size() == 1 ? bytes : fmt::format("%{:02X}", byte);
    }
  }));
}

// transformers replaces Jinja2's tojson with json.dumps, which does not escape HTML.
Value tojson(Call& call) {
  JsonStyle style;
  style.ascii_only = call.flag(0, "ensure_ascii");
  if (const Value width = call.optional(1, "indent"); !width.is_none()) {
    style.indent = indentation(width);
    style.item_separator = Text(",");
    call.runtime.spend_bytes(style.indent->size());
  }
  if (const Value separators = call.optional(2, "separators"); !separators.is_none()) {
    const Value pair = iterate(call.runtime, separators);
    if (pair.items().size() != 2) throw InputError("tojson() needs two separators");
    style.item_separator = pair.items()[0].text();
    style.key_separator = pair.items()[1].text();
  }
  style.sort_keys = call.flag(3, "sort_keys");
  return Value::string(to_json(call.self, style));
}

Value or_default(Call& call) {
  const Value fallback = call.optional(0, "default_value", Value::string(""));
  const bool if_false = call.flag(1, "boolean");
  return call.self.is_undefined() || (if_false && !call.self.truthy()) ? fallback : call.self;
}

Value center(Call& call) {
  return Value::string(pad(input_string(call).text(), call.index(0, "width", 80), Text(" "), Side::kBoth));
}

Value escape(Call& call) { return escape_markup(call.self); }

Value force_escape(Call& call) { return escape_markup(Value::string(to_text(call.self))); }

constexpr NamedBuiltin kFilters[] = {
    {"tojson", by_character<tojson>},
    {"trim", trim},
    {"string", input_string},
    {"default", or_default},
    {"d", or_default},
    {"replace", replace_filter},
    {"upper", by_character<convert<to_upper>>},
    {"lower", by_character<convert<to_lower>>},
    {"capitalize", by_character<convert<capitalize>>},
    {"title", by_character<convert<title_words>>},
    {"indent", indent},
    {"center", center},
    {"truncate", truncate},
    {"wordcount", wordcount},
    {"format", format},
    {"urlencode", by_character<urlencode>},
    {"safe", [](Call& call) { return Value::string(input_string(call).text(), Value::Type::kMarkup); }},
    {"escape", by_character<escape>},
    {"e", by_character<escape>},
    {"forceescape", by_character<force_escape>},
};

}  // namespace

Builtin find_text_filter(std::string_view name) { return find_builtin(kFilters, name); }

Builtin find_filter(std::string_view name) {
  for (const auto find : {find_text_filter, find_sequence_filter, find_number_filter}) {
    if (const Builtin filter = find(name)) return filter;
  }
  return nullptr;
}

}  // namespace ridge::text::jinja
