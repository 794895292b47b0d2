#include <algorithm>

#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/formatting.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace ridge::text::jinja {
namespace {

constexpr size_t kNotFound = std::string_view::npos;

// The last match that ends by `end`. Searching the reversed bytes keeps the time linear.
class BackwardSearch {
 public:
  BackwardSearch(std::string_view text, std::string_view needle)
      : text_(text.rbegin(), text.rend()), needle_(needle.rbegin(), needle.rend()) {}

  size_t find(size_t end) const {
    const size_t match = find_bytes(text_, needle_, text_.size() - end);
    return match == kNotFound ? kNotFound : text_.size() - match - needle_.size();
  }

 private:
  std::string text_;
  std::string needle_;
};

// The part of the string between the optional arguments `start` and `end`, which follow the first.
std::optional<std::string_view> window(Call& call) {
  const std::string_view bytes = call.self.bytes();
  if (call.positional.size() < 2) return bytes;
  const auto size = static_cast<int64_t>(count_characters(bytes));
  const auto from_start = [size](int64_t index) { return index < 0 ? std::max<int64_t>(index + size, 0) : index; };
  const int64_t start = from_start(call.index(1, "start", 0));
  const int64_t end = std::min(from_start(call.index(2, "end", size)), size);
  if (start > end) return std::nullopt;
  return bytes.substr(0, character_offset(bytes, end)).substr(character_offset(bytes, start));
}

template <Side kSide>
Value has_affix(Call& call) {
  const Value given = call.required(0, "affix");
  const List affixes = given.type() == Value::Type::kTuple ? given.items() : List{given};
  call.runtime.spend_bytes(given.deep_bytes());
  const auto part = window(call);
  return Value::boolean(part && std::ranges::any_of(affixes, [&](const Value& affix) {
                          return kSide == Side::kLeft ? part->starts_with(affix.bytes())
                                                      : part->ends_with(affix.bytes());
                        }));
}

template <Side kSide>
Value remove_affix(Call& call) {
  const Value affix = call.required(0, "affix");
  const Text& text = call.self.text();
  const size_t size = affix.bytes().size();
  if (kSide == Side::kLeft) {
    return text.bytes().starts_with(affix.bytes()) ? Value::string(text.slice(size, text.size())) : call.self;
  }
  return text.bytes().ends_with(affix.bytes()) ? Value::string(text.slice(0, text.size() - size)) : call.self;
}

template <Side kSide>
size_t find_from(std::string_view text, std::string_view needle) {
  return kSide == Side::kLeft ? find_bytes(text, needle) : BackwardSearch(text, needle).find(text.size());
}

template <Side kSide, bool kMustExist>
Value find(Call& call) {
  const Value needle = call.required(0, "sub");
  const auto part = window(call);
  const size_t match = part ? find_from<kSide>(*part, needle.bytes()) : kNotFound;
  if (match != kNotFound) return Value::integer(count_characters({call.self.bytes().data(), part->data() + match}));
  if (kMustExist) throw InputError("{}() did not find the substring", call.name);
  return Value::integer(-1);
}

Value count(Call& call) {
  const std::string needle = call.required(0, "sub").bytes();
  const auto part = window(call);
  if (!part) return Value::integer(0);
  if (needle.empty()) return Value::integer(count_characters(*part) + 1);
  Integer matches = 0;
  for (size_t at = find_bytes(*part, needle); at != kNotFound; at = find_bytes(*part, needle, at + needle.size())) {
    call.runtime.spend(1);
    ++matches;
  }
  return Value::integer(matches);
}

void add_piece(const Text& text, size_t begin, size_t end, List& pieces) {
  pieces.push_back(Value::string(text.slice(begin, end)));
  check_item_count(pieces.size());
}

List split_words(const Text& text, int64_t limit) {
  const std::string_view bytes = text.bytes();
  List pieces;
  for (size_t begin = skip_spaces(bytes, 0); begin < bytes.size(); --limit) {
    size_t end = limit == 0 ? bytes.size() : begin;
    for (size_t next = end; next < bytes.size() && !is_space(next_character(bytes, next));) end = next;
    add_piece(text, begin, end, pieces);
    begin = skip_spaces(bytes, end);
  }
  return pieces;
}

List split_words_backward(const Text& text, int64_t limit) {
  const std::string_view bytes = text.bytes();
  List pieces;
  for (size_t end = trailing_spaces_begin(bytes); end > 0; --limit) {
    size_t begin = limit == 0 ? 0 : end;
    for (size_t next = begin; next > 0 && !is_space(previous_character(bytes, next));) begin = next;
    add_piece(text, begin, end, pieces);
    end = trailing_spaces_begin(bytes.substr(0, begin));
  }
  return pieces;
}

List split_at(const Text& text, std::string_view separator, int64_t limit) {
  List pieces;
  size_t begin = 0;
  for (size_t match = find_bytes(text.bytes(), separator); limit != 0 && match != kNotFound; --limit) {
    add_piece(text, begin, match, pieces);
    begin = match + separator.size();
    match = find_bytes(text.bytes(), separator, begin);
  }
  add_piece(text, begin, text.size(), pieces);
  return pieces;
}

List split_backward_at(const Text& text, std::string_view separator, int64_t limit) {
  const BackwardSearch search(text.bytes(), separator);
  List pieces;
  size_t end = text.size();
  for (size_t match = search.find(end); limit != 0 && match != kNotFound; --limit) {
    add_piece(text, match + separator.size(), end, pieces);
    end = match;
    match = search.find(end);
  }
  add_piece(text, 0, end, pieces);
  return pieces;
}

std::string_view separator_bytes(const Value& separator) {
  if (separator.bytes().empty()) throw InputError("the separator is empty");
  return separator.bytes();
}

template <Side kSide>
Value split(Call& call) {
  const Value separator = call.optional(0, "sep");
  const int64_t limit = call.index(1, "maxsplit", -1);
  constexpr bool kForward = kSide == Side::kLeft;
  List pieces = separator.is_none()
                    ? (kForward ? split_words : split_words_backward)(call.self.text(), limit)
                    : (kForward ? split_at : split_backward_at)(call.self.text(), separator_bytes(separator), limit);
  if (!kForward) std::ranges::reverse(pieces);
  return Value::list(std::move(pieces));
}

template <Side kSide>
Value partition(Call& call) {
  const Value separator = call.required(0, "sep");
  const Text& text = call.self.text();
  size_t begin = find_from<kSide>(text.bytes(), separator_bytes(separator));
  size_t end = begin + separator.bytes().size();
  if (begin == kNotFound) begin = end = kSide == Side::kLeft ? text.size() : 0;
  return Value::tuple({Value::string(text.slice(0, begin)), Value::string(text.slice(begin, end)),
                       Value::string(text.slice(end, text.size()))});
}

Value splitlines(Call& call) {
  List lines;
  for (Text& line : split_lines(call.self.text(), call.flag(0, "keepends"))) {
    lines.push_back(Value::string(std::move(line)));
  }
  return Value::list(std::move(lines));
}

Value join(Call& call) {
  const Value items = iterate(call.runtime, call.required(0, "iterable"));
  Text joined;
  for (const Value& item : items.items()) {
    if (&item != items.items().data()) joined.append(call.self.text());
    joined.append(item.text());
  }
  return Value::string(std::move(joined));
}

Value replace_method(Call& call) {
  const Value from = call.required(0, "old");
  const Value to = call.required(1, "new");
  return Value::string(replace(call.runtime, call.self.text(), from.text(), to.text(), call.index(2, "count", -1)));
}

template <Side kSide>
Value strip_method(Call& call) {
  return Value::string(strip(call.self.text(), call.optional(0, "chars"), kSide), call.self.type());
}

template <Side kSide>
Value justify(Call& call) {
  const int64_t width = call.required(0, "width").as_index();
  return Value::string(pad(call.self.text(), width, call.optional(1, "fillchar", Value::string(" ")).text(), kSide));
}

Value zfill(Call& call) {
  const Text& text = call.self.text();
  const int sign = text.bytes().starts_with('-') || text.bytes().starts_with('+') ? 1 : 0;
  const int64_t width = call.required(0, "width").as_index() - sign;
  return Value::string(text.slice(0, sign).append(pad(text.slice(sign, text.size()), width, Text("0"), Side::kLeft)));
}

Text to_title(const Text& text) {
  bool in_word = false;
  return text.map([&](char32_t code, size_t offset, std::string& out) {
    std::exchange(in_word, is_cased(code)) ? append_lower(text.bytes(), offset, out) : append_title(code, out);
  });
}

Text swap_case(const Text& text) {
  return text.map([&](char32_t code, size_t offset, std::string& out) {
    is_upper(code) ? append_lower(text.bytes(), offset, out) : append_upper(code, out);
  });
}

template <Text (*kConvert)(const Text&)>
Value convert(Call& call) {
  return Value::string(kConvert(call.self.text()), call.self.type());
}

template <bool (*kHolds)(char32_t)>
Value all_characters(Call& call) {
  const std::string_view bytes = call.self.bytes();
  for (size_t offset = 0; offset < bytes.size();) {
    if (!kHolds(next_character(bytes, offset))) return Value::boolean(false);
  }
  return Value::boolean(!bytes.empty());
}

bool is_alphanumeric(char32_t code) { return is_letter(code) || is_numeric(code); }

Value format(Call& call) {
  return Value::string(brace_format(call.runtime, call.self.text(), call.take_rest(0), call.take_keywords()));
}

constexpr NamedBuiltin kMethods[] = {
    {"startswith", has_affix<Side::kLeft>},
    {"endswith", has_affix<Side::kRight>},
    {"split", split<Side::kLeft>},
    {"rsplit", split<Side::kRight>},
    {"strip", strip_method<Side::kBoth>},
    {"lstrip", strip_method<Side::kLeft>},
    {"rstrip", strip_method<Side::kRight>},
    {"replace", replace_method},
    {"format", format},
    {"join", join},
    {"splitlines", splitlines},
    {"partition", partition<Side::kLeft>},
    {"rpartition", partition<Side::kRight>},
    {"removeprefix", remove_affix<Side::kLeft>},
    {"removesuffix", remove_affix<Side::kRight>},
    {"find", find<Side::kLeft, false>},
    {"rfind", find<Side::kRight, false>},
    {"index", find<Side::kLeft, true>},
    {"rindex", find<Side::kRight, true>},
    {"count", count},
    {"upper", by_character<convert<to_upper>>},
    {"lower", by_character<convert<to_lower>>},
    {"capitalize", by_character<convert<capitalize>>},
    {"title", by_character<convert<to_title>>},
    {"swapcase", by_character<convert<swap_case>>},
    {"center", justify<Side::kBoth>},
    {"ljust", justify<Side::kRight>},
    {"rjust", justify<Side::kLeft>},
    {"zfill", zfill},
    {"isalpha", all_characters<is_letter>},
    {"isalnum", all_characters<is_alphanumeric>},
    {"isdigit", all_characters<is_digit>},
    {"isdecimal", all_characters<is_digit>},
    {"isnumeric", all_characters<is_numeric>},
    {"isspace", all_characters<is_space>},
    {"islower", [](Call& call) { return Value::boolean(is_all_lower(call.self.bytes())); }},
    {"isupper", [](Call& call) { return Value::boolean(is_all_upper(call.self.bytes())); }},
};

}  // namespace

Builtin find_string_method(std::string_view name) { return find_builtin(kMethods, name); }

}  // namespace ridge::text::jinja
