#pragma once

#include <string_view>

namespace ridge::cli {

// Writes the time and the text to standard error, from any thread.
// Drops the line if standard error is a pipe that nobody empties, since waiting for it would stop every request.
void log_line(std::string_view text);

}  // namespace ridge::cli
