#pragma once

#include <optional>
#include <string_view>

namespace ridge {

// The seconds of a time as Go writes it, such as "250ms", "1h30m" or "-1.5s". A bare number is seconds.
std::optional<double> read_duration(std::string_view text);

}  // namespace ridge
