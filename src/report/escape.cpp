#include "report/escape.h"

#include <fmt/core.h>

#include <cmath>

#include "base/json_string.h"
#include "base/utf8.h"

namespace ridge::report {

std::string escape_html(std::string_view text) {
  std::string html;
  for (const char c : utf8::sanitize(text)) {
    switch (c) {
      case '&':
        html += "&amp;";
        break;
      case '<':
        html += "&lt;";
        break;
      case '>':
        html += "&gt;";
        break;
      case '"':
        html += "&quot;";
        break;
      case '\'':
        html += "&#39;";
        break;
      default:
        html += static_cast<unsigned char>(c) < ' ' && c != '\n' && c != '\t' ? ' ' : c;
    }
  }
  return html;
}

std::string json_string(std::string_view text) {
  std::string json = "\"";
  append_json_escaped(json, utf8::sanitize(text), "");
  return json + '"';
}

std::string json_number(double value) { return std::isfinite(value) ? fmt::format("{}", value) : "null"; }

}  // namespace ridge::report
