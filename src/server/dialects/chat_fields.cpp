#include "server/dialects/chat_fields.h"

#include <map>

#include "text/chat/tools.h"

namespace ridge::server::dialects {

Json messages_json(std::span<const Turn> turns) {
  std::map<std::string_view, std::string_view> names;
  Json messages = Json::list();
  for (const Turn& turn : turns) {
    Json message = Json::object({{"role", turn.role}, {"content", turn.content}});
    if (!turn.reasoning.empty()) message.add("reasoning_content", turn.reasoning);
    Json calls = Json::list();
    for (const Turn::Call& call : turn.calls) {
      // Each result of a call repeats its name.
      if (call.name.size() <= text::kMaxToolNameBytes) names[call.id] = call.name;
      const Json function = Json::object({{"name", call.name}, {"arguments", call.arguments}});
      calls.push(Json::object({{"id", call.id}, {"type", "function"}, {"function", function}}));
    }
    if (!calls.empty()) message.add("tool_calls", calls);
    if (!turn.call_id.empty()) message.add("tool_call_id", turn.call_id);
    if (const auto name = names.find(turn.call_id); turn.role == "tool" && name != names.end()) {
      message.add("name", name->second);
    }
    messages.push(message);
  }
  return messages;
}

void add_messages_with_prefill(std::vector<Turn> turns, Json& text_fields) {
  if (turns.size() > 1 && turns.back().role == "assistant" && turns.back().calls.empty()) {
    if (turns.back().content.empty()) {
      turns.pop_back();
    } else {
      text_fields.add("continue_final_message", true);
    }
  }
  text_fields.add("messages", messages_json(turns));
}

Json function_tool(std::string_view name, std::string_view description, const Json& parameters, const Json& strict) {
  Json function = Json::object({{"name", name}, {"description", description}, {"parameters", parameters}});
  if (strict.text() != "null") function.add("strict", strict);
  return Json::object({{"type", "function"}, {"function", function}});
}

Json no_parameters() { return Json::object({{"type", "object"}, {"properties", Json::object()}}); }

Json forced_function(std::string_view name) {
  return Json::object({{"type", "function"}, {"function", Json::object({{"name", name}})}});
}

void append_paragraph(std::string& text, std::string_view more) {
  if (!text.empty() && !more.empty()) text += "\n\n";
  text += more;
}

}  // namespace ridge::server::dialects
