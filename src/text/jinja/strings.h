#pragma once

#include "text/jinja/runtime.h"

// Python's string operations that both methods and filters need.
namespace ridge::text::jinja {

// std::string_view::find in linear time.
size_t find_bytes(std::string_view text, std::string_view needle, size_t from = 0);

enum class Side { kLeft, kRight, kBoth };

// `characters` is a string, or none for white space.
Text strip(const Text& text, const Value& characters, Side side);
// A negative `count` has no limit.
Text replace(Runtime& runtime, const Text& text, const Text& from, const Text& to, int64_t count);
std::vector<Text> split_lines(const Text& text, bool keep_ends);
// Adds `fill` on the given side until there are `width` characters.
Text pad(const Text& text, int64_t width, const Text& fill, Side side);

Text to_upper(const Text& text);
Text to_lower(const Text& text);
Text capitalize(const Text& text);

// Whether there are cased characters and all are of one case.
bool is_all_lower(std::string_view bytes);
bool is_all_upper(std::string_view bytes);

}  // namespace ridge::text::jinja
