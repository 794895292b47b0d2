#include "base/json_string.h"

#include <fmt/core.h>

namespace ridge {

void append_json_escaped(std::string& json, std::string_view bytes, std::string_view lettered) {
  constexpr std::string_view kControls = "\n\r\t", kLetters = "nrt";
  for (const char byte : bytes) {
    if (static_cast<unsigned char>(byte) >= ' ') {
      if (byte == '"' || byte == '\\') json += '\\';
      json += byte;
    } else if (lettered.find(byte) != std::string_view::npos) {
      json += {'\\', kLetters.at(kControls.find(byte))};
    } else {
      json += fmt::format("\\u{:04x}", static_cast<int>(byte));
    }
  }
}

}  // namespace ridge
