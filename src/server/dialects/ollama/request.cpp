#include "server/dialects/ollama/request.h"

#include <algorithm>
#include <cmath>
#include <deque>

#include "base/ascii.h"
#include "base/duration.h"
#include "server/dialects/chat_fields.h"
#include "server/dialects/common_fields.h"

namespace ridge::server::dialects {
namespace {

using Seconds = std::chrono::duration<double>;

std::optional<std::chrono::milliseconds> read_keep_alive(const Field& field) {
  constexpr std::chrono::years kForEver{10};
  if (!field) return std::nullopt;
  const std::optional<double> time =
      field.is_string() ? read_duration(field.string()) : field.number(-HUGE_VAL, HUGE_VAL);
  if (!time) field.refuse_value("give seconds as a number, or a duration such as \"5m\" or \"1h30m\"");
  if (*time < 0 || Seconds(*time) > kForEver) return std::chrono::milliseconds(-1);
  return std::chrono::ceil<std::chrono::milliseconds>(Seconds(*time));
}

void add_format(const Field& format, Json& fields) {
  if (format.is_object()) {
    fields.add("response_format", schema_format(format));
  } else if (const std::string name = format.string_or(""); name == "json") {
    fields.add("response_format", Json::object({{"type", "json_object"}}));
  } else if (!name.empty()) {
    format.refuse_value("give \"json\" or a JSON schema");
  }
}

void add_think(const Field& think, Json& fields) {
  if (think.is_string()) {
    fields.add("reasoning_effort", think.string());
  } else if (think) {
    fields.add("enable_thinking", think.bool_or(false));
  }
}

// What the two routes share. `fields` has what they do not.
CompletionRequest read_request(const Field& body, Json fields) {
  const Field options = body["options"];
  copy_fields(options, {"stop"}, fields);
  add_format(body["format"], fields);
  add_think(body["think"], fields);
  CompletionRequest request{.model = read_ollama_model(body),
                            .text_fields = fields.text(),
                            .sampling = read_sampling(options, PenaltyScope::kRecentTokens),
                            .max_tokens = read_token_limit(options["num_predict"])};
  if (request.max_tokens == 0) request.max_tokens.reset();
  const int alternatives = body["top_logprobs"].integer(0, kMaxAlternatives).value_or(0);
  if (body["logprobs"].bool_or(false)) request.alternatives = alternatives;
  return request;
}

// Ollama's calls need no ids, and some templates do. A result answers the first open call of its tool.
class CallIds {
 public:
  void start_turn() { open_.clear(); }

  std::string of_call(const Field& call) {
    const std::string id = call["id"].empty() ? "call_" + std::to_string(count_++) : call["id"].string();
    open_.emplace_back(call["function"]["name"].string(), id);
    return id;
  }

  std::string of_result(const Field& message) {
    if (!message["tool_call_id"].empty()) return message["tool_call_id"].string();
    if (open_.empty()) return "";
    const auto end = open_.begin() + std::min(std::ssize(open_), kMaxSearched);
    auto call = std::ranges::find(open_.begin(), end, message["tool_name"].string_or(""), &Open::first);
    if (call == end) call = open_.begin();
    std::string id = std::move(call->second);
    open_.erase(call);
    return id;
  }

 private:
  using Open = std::pair<std::string, std::string>;  // the tool's name, and the id
  static constexpr ptrdiff_t kMaxSearched = 128;     // keeps the work linear

  std::deque<Open> open_;
  int count_ = 0;
};

Turn read_message(const Field& message, CallIds& ids) {
  refuse_fields(message, {"images"}, kTextOnly);
  Turn turn{.role = message["role"].string(),
            .content = message["content"].string_or(""),
            .reasoning = message["thinking"].string_or("")};
  for (const char* role : {"assistant", "tool"}) {
    if (equal_ignoring_case(turn.role, role)) turn.role = role;
  }
  if (turn.role == "assistant") ids.start_turn();
  for (const Field& call : message["tool_calls"].items()) {
    const Field function = call["function"];
    turn.calls.push_back({ids.of_call(call), function["name"].string(), function["arguments"].json_or(Json::object())});
  }
  if (turn.role == "tool") turn.call_id = ids.of_result(message);
  return turn;
}

// Editors turn the model's template off with one that is only the prompt.
bool is_raw(const Field& body) {
  std::string given = body["template"].string_or("");
  std::erase(given, ' ');
  if (given == "{{.Prompt}}") return true;
  refuse_fields(body, {"template"}, "this server runs no Go templates; send the whole prompt with \"raw\": true");
  return body["raw"].bool_or(false);
}

}  // namespace

ModelWish read_ollama_model(const Field& body) {
  // `name` is the older spelling. Go's client sends both, one of them empty.
  return {.name = body[body["model"].empty() ? "name" : "model"].string_or(""),
          .keep_alive = read_keep_alive(body["keep_alive"]),
          .context = std::max(0, body["options"]["num_ctx"].count(-1).value_or(0))};
}

CompletionRequest read_ollama_chat(const Field& body) {
  std::vector<Turn> turns;
  CallIds ids;
  for (const Field& message : body["messages"].items()) turns.push_back(read_message(message, ids));
  Json fields = Json::object();
  add_messages_with_prefill(std::move(turns), fields);
  Json tools = Json::list();
  for (const Field& tool : body["tools"].items()) {
    const Field function = tool["function"];
    tools.push(function_tool(function["name"].string(), function["description"].string_or(""),
                             function["parameters"].json_or(no_parameters())));
  }
  if (!tools.empty()) fields.add("tools", tools);
  return read_request(body, fields);
}

CompletionRequest read_ollama_generate(const Field& body) {
  const std::string prompt = body["prompt"].string_or("");
  const bool raw = is_raw(body);
  if (raw || !body["suffix"].empty()) {
    refuse_fields(body, {"context"}, "it continues only a prompt that goes through the chat template");
    CompletionRequest request = read_request(body, Json::object());
    if (body["suffix"].empty()) {
      request.prompt = std::vector<RawPrompt>{prompt};
    } else {
      request.prompt = text::Infill{.prefix = prompt, .suffix = body["suffix"].string()};
    }
    return request;
  }
  std::vector<Turn> turns;
  if (!body["system"].empty()) turns.push_back({.role = "system", .content = body["system"].string()});
  turns.push_back({.role = "user", .content = prompt});
  CompletionRequest request = read_request(body, Json::object({{"messages", messages_json(turns)}}));
  request.prompt = ChatPrompt{body["context"].tokens()};
  return request;
}

}  // namespace ridge::server::dialects
