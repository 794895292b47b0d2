#pragma once

#include <string>
#include <string_view>

namespace ridge {

// Appends what goes between a JSON string's quotes. It works byte by byte, so a character may be cut anywhere, and
// making the text valid UTF-8 is left to the caller. Of \n, \r and \t, those in `lettered` are written so, and any
// other control character by its number.
void append_json_escaped(std::string& json, std::string_view bytes, std::string_view lettered = "\n\r\t");

}  // namespace ridge
