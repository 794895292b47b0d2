#pragma once

#include "text/jinja/runtime.h"

namespace ridge::text::jinja {

// Python's `pattern % arguments`.
Text percent_format(Runtime& runtime, const Text& pattern, const Value& arguments);

// Python's `pattern.format(*positional, **keywords)`.
Text brace_format(Runtime& runtime, const Text& pattern, const List& positional, const Dict& keywords);

}  // namespace ridge::text::jinja
