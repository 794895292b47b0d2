#include "server/http/json.h"

#include <charconv>
#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/json_parsing.h"
#include "base/json_string.h"
#include "base/utf8.h"

namespace ridge::server::http {
namespace {

constexpr size_t kEscapeSize = 6;  // \uXXXX

enum class Half { kNone, kHigh, kLow };

Half surrogate_at(std::string_view text, size_t at) {
  if (at + kEscapeSize > text.size() || text.substr(at, 2) != "\\u") return Half::kNone;
  unsigned code = 0;
  std::from_chars(&text[at + 2], text.data() + at + kEscapeSize, code, 16);
  if (code < 0xD800 || code > 0xDFFF) return Half::kNone;
  return code < 0xDC00 ? Half::kHigh : Half::kLow;
}

// Returns the place of the closing quote of the string that opens at `at`, and lists its unpaired surrogates.
size_t skip_string(std::string_view text, size_t at, std::vector<size_t>& unpaired) {
  for (++at; at < text.size() && text[at] != '"'; ++at) {
    if (text[at] != '\\') continue;
    const Half half = surrogate_at(text, at);
    if (half == Half::kHigh && surrogate_at(text, at + kEscapeSize) == Half::kLow) {
      at += kEscapeSize;
    } else if (half != Half::kNone) {
      unpaired.push_back(at);
    }
    ++at;
  }
  return at;
}

std::vector<size_t> unpaired_surrogates(std::string_view text) {
  std::vector<size_t> unpaired;
  for (size_t at = text.find('"'); at != std::string_view::npos; at = text.find('"', at + 1)) {
    at = skip_string(text, at, unpaired);
  }
  return unpaired;
}

// Python's splitlines(), on which some clients read a stream, also ends a line at U+0085, U+2028 and U+2029.
size_t line_break_size(std::string_view text) {
  if (text.starts_with("\xC2\x85")) return 2;
  return text.starts_with("\xE2\x80\xA8") || text.starts_with("\xE2\x80\xA9") ? 3 : 0;
}

}  // namespace

nlohmann::ordered_json parse_json_object(std::string_view body) {
  if (body.empty()) throw InputError("the request has no body; it needs a JSON object");
  // The parser takes a zero byte for the end of its input.
  if (body.find('\0') != std::string_view::npos) throw InputError("the body is not valid JSON: it holds a zero byte");
  check_json_bounds(body, "the JSON", {.depth = kMaxJsonDepth, .values = kMaxJsonValues, .keys = kMaxJsonKeys});
  std::string repaired;
  if (const std::vector<size_t> unpaired = unpaired_surrogates(body); !unpaired.empty()) {
    repaired = body;
    for (const size_t at : unpaired) repaired.replace(at, kEscapeSize, "\\ufffd");
    body = repaired;
  }
  nlohmann::ordered_json json = parse_ordered_json(body, "the body is not valid JSON");
  if (!json.is_object()) throw InputError("the body must be a JSON object, not {}", json.type_name());
  return json;
}

void append_json_string(std::string& out, std::string_view text) {
  std::string sanitized;
  if (!utf8::is_valid(text)) text = sanitized = utf8::sanitize(text);
  out += '"';
  size_t plain = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t size = line_break_size(text.substr(at));
    if (size == 0) continue;
    append_json_escaped(out, text.substr(plain, at - plain), "\n");
    out += fmt::format("\\u{:04x}", static_cast<unsigned>(utf8::decode(text.substr(at)).code));
    plain = at + size;
  }
  append_json_escaped(out, text.substr(plain), "\n");
  out += '"';
}

std::string json_string(std::string_view text) {
  std::string out;
  append_json_string(out, text);
  return out;
}

}  // namespace ridge::server::http
