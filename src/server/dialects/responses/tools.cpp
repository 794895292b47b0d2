#include "server/dialects/responses/tools.h"

#include <charconv>
#include <optional>
#include <set>

#include "base/error.h"
#include "base/utf8.h"
#include "server/dialects/chat_fields.h"
#include "text/chat/tools.h"

namespace ridge::server::dialects {
namespace {

std::string joined_name(const std::string& space, const std::string& name) {
  return space.empty() || space.ends_with("__") ? space + name : space + "__" + name;
}

bool is_client_tool(const Field& tool) {
  return tool["type"].string() == "function" || tool["type"].string() == "custom";
}

constexpr size_t kUnitBytes = sizeof("\\u0000") - 1;

char32_t code_unit(std::string_view escape) {
  uint32_t unit = utf8::kReplacement;
  std::from_chars(escape.data() + 2, escape.data() + kUnitBytes, unit, 16);
  return unit;
}

// Appends what the JSON escape at the start of `text` stands for. Gives its length, or 0 if it is not all there yet.
size_t unescape(std::string_view text, std::string& out) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kMeanings = "\b\f\n\r\t";
  if (text.size() < 2) return 0;
  if (text[1] != 'u') {
    const size_t letter = kLetters.find(text[1]);
    out += letter == std::string_view::npos ? text[1] : kMeanings[letter];
    return 2;
  }
  if (text.size() < kUnitBytes) return 0;
  const char32_t high = code_unit(text);
  const std::string_view next = text.substr(kUnitBytes, kUnitBytes);
  if (high >> 10 == 0xD800 >> 10 && std::string_view("\\u").starts_with(next.substr(0, 2))) {
    if (next.size() < kUnitBytes) return 0;
    if (const char32_t low = code_unit(next); low >> 10 == 0xDC00 >> 10) {
      utf8::append(out, 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
      return 2 * kUnitBytes;
    }
  }
  utf8::append(out, high);
  return kUnitBytes;
}

}  // namespace

void ResponseTools::add(const Field& tools) {
  for (const Field& tool : tools.items()) {
    if (tool["type"].string() != "namespace") {
      add_tool(tool, "", "");
      continue;
    }
    if (tool["name"].string_or("").size() > text::kMaxToolNameBytes) {
      tool["name"].refuse(fmt::format("is longer than the limit of {} bytes", text::kMaxToolNameBytes));
    }
    // The namespace's own description goes with its first tool.
    std::string description = tool["description"].string_or("");
    for (const Field& member : tool["tools"].items()) {
      add_tool(member, tool["name"].string(), std::exchange(description, ""));
    }
  }
}

void ResponseTools::add_tool(const Field& tool, const std::string& space, std::string description) {
  // Codex offers web_search unasked. A model may always leave a tool unused, so that is no reason to refuse.
  if (!is_client_tool(tool)) return unenforced_.push_back(tool["type"].string().substr(0, 64) + ": left out");
  Tool added{joined_name(space, tool["name"].string()), tool["name"].string(), space,
             tool["type"].string() == "custom"};
  append_paragraph(description, tool["description"].string_or(""));
  const Json parameters = added.custom ? custom_parameters(tool["format"], added.shown_name, description)
                                       : tool["parameters"].json_or(no_parameters());
  added.function = function_tool(added.shown_name, description, parameters, tool["strict"].json());
  const auto [place, fresh] = places_.try_emplace(added.shown_name, tools_.size());
  if (fresh) tools_.emplace_back();
  tools_[place->second] = std::move(added);
}

Json ResponseTools::custom_parameters(const Field& format, const std::string& shown_name, std::string& description) {
  Json input = Json::object({{"type", "string"}, {"description", "The tool's whole input, as free text"}});
  if (format["type"].string_or("text") == "grammar") {
    const std::string syntax = format["syntax"].string();
    const std::string definition = format["definition"].string();
    if (syntax == "regex") {
      input.add("pattern", "^(?:" + definition + ")$");
    } else {
      append_paragraph(description, "`input` has to follow this " + syntax + " grammar:\n" + definition);
      unenforced_.push_back(shown_name.substr(0, 64) + ": " + syntax.substr(0, 16) + " grammar");
    }
  }
  return Json::object({{"type", "object"},
                       {"properties", Json::object({{"input", input}})},
                       {"required", Json::list({"input"})},
                       {"additionalProperties", false}});
}

void ResponseTools::add_text_fields(const Field& choice, Json& text_fields) const {
  std::optional<std::set<std::string>> allowed;
  if (!choice.is_object()) {
    text_fields.add("tool_choice", choice.string_or("auto"));
  } else if (choice["type"].string() == "allowed_tools") {
    allowed.emplace();
    for (const Field& tool : choice["tools"].items()) {
      if (is_client_tool(tool)) allowed->insert(shown_name(tool));
    }
    text_fields.add("tool_choice", choice["mode"].string_or("auto"));
  } else {
    if (!is_client_tool(choice)) choice["type"].refuse_value("this server runs no tools of its own");
    text_fields.add("tool_choice", forced_function(shown_name(choice)));
  }
  Json functions = Json::list();
  for (const Tool& tool : tools_) {
    if (!allowed || allowed->contains(tool.shown_name)) functions.push(tool.function);
  }
  if (!functions.empty()) text_fields.add("tools", functions);
}

ResponseTools::Tool ResponseTools::find(const std::string& shown_name) const {
  const auto place = places_.find(shown_name);
  return place != places_.end() ? tools_[place->second] : Tool{shown_name, shown_name};
}

std::string shown_name(const Field& item) {
  return joined_name(item["namespace"].string_or(""), item["name"].string());
}

Json custom_arguments(std::string_view input) { return Json::object({{"input", input}}); }

std::string CustomInput::take(std::string_view arguments) {
  if (at_ == 0) at_ = arguments.find('"', arguments.find(':')) + 1;
  std::string fresh;
  while (at_ != 0 && at_ < arguments.size() && arguments[at_] != '"') {
    if (arguments[at_] != '\\') {
      fresh += arguments[at_++];
    } else if (const size_t length = unescape(arguments.substr(at_), fresh); length != 0) {
      at_ += length;
    } else {
      break;
    }
  }
  return fresh;
}

}  // namespace ridge::server::dialects
