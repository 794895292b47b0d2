#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

// What every reader of JSON from outside needs beyond the library. Its parser has no limits, and takes quadratic time
// with a callback or with ordered keys.
namespace ridge {

// A parsed value takes up to 150 bytes, where its text may take 3.
inline constexpr int64_t kMaxJsonDocumentValues = int64_t{1} << 21;

struct JsonBounds {
  int depth = 0;  // copying, comparing and printing a value all recurse
  int64_t values = kMaxJsonDocumentValues;
  int64_t keys = INT64_MAX;  // in one object
};

// Throws an InputError that starts with `subject` if the text is past a bound. The text need not be valid JSON.
void check_json_bounds(std::string_view text, std::string_view subject, const JsonBounds& bounds);

// As ordered_json::parse, in linear time. Throws an InputError: "`complaint`: CAUSE".
nlohmann::ordered_json parse_ordered_json(std::string_view text, std::string_view complaint);

}  // namespace ridge
