#include <set>

#include "server/dialects/common_fields.h"
#include "server/dialects/dialects.h"
#include "server/dialects/openai/choices.h"
#include "server/dialects/openai/requests.h"

namespace ridge::server::dialects {
namespace {

void refuse_what_is_lacking(const Field& body) {
  refuse_fields(body, {"functions", "function_call"}, "use tools and tool_choice");
  refuse_fields(body, {"audio"}, "this server writes only text");
  if (body["web_search_options"]) body["web_search_options"].refuse("is not supported; this server cannot search");
  for (const Field& modality : body["modalities"].items()) {
    if (modality.string() != "text") modality.refuse_value("this server writes only text");
  }
  for (const Field& tool : body["tools"].items()) {
    if (tool["type"].string_or("function") != "function") {
      tool["type"].refuse_value("this route takes functions, and /v1/responses also custom tools");
    }
  }
}

void add_tools(const Field& body, Json& fields) {
  const Field choice = body["tool_choice"];
  if (!choice.is_object() || choice["type"].string_or("") != "allowed_tools") {
    return copy_fields(body, {"tools", "tool_choice"}, fields);
  }
  const Field allowed = choice["allowed_tools"];
  std::set<std::string> names;
  for (const Field& tool : allowed["tools"].items()) names.insert(tool["function"]["name"].string());
  Json tools = Json::list();
  for (const Field& tool : body["tools"].items()) {
    if (names.contains(tool["function"]["name"].string())) tools.push(tool.json());
  }
  fields.add({{"tools", tools}, {"tool_choice", allowed["mode"].string_or("auto")}});
}

// Besides OpenAI's spelling, those of llama-server, OpenRouter and DeepSeek.
void add_reasoning(const Field& body, Json& fields) {
  const Field reasoning = body["reasoning"];
  const auto add = [&](std::string_view key, const Field& value) {
    if (value) fields.add(key, value.json());
  };
  add("reasoning_effort", either(body["reasoning_effort"], reasoning["effort"]));
  const Field enabled = either(body["enable_thinking"], reasoning["enabled"]);
  add("enable_thinking", enabled);
  if (const Field thinking = body["thinking"]; !enabled && thinking.is_object() && thinking["type"]) {
    fields.add("enable_thinking", thinking["type"].string() != "disabled");
  }
  add("reasoning_budget",
      either(body["reasoning_budget"], either(body["thinking_budget_tokens"], reasoning["max_tokens"])));
}

Json call_json(const Part& call) {
  return Json::object({{"id", "call_" + call.id},
                       {"type", "function"},
                       {"function", Json::object({{"name", call.name}, {"arguments", call.text}})}});
}

Json logprobs_json(const Completion& completion, std::span<const TokenScore> scores) {
  return Json::object({{"content", scores_json(completion.model().tokenizer(), scores)}, {"refusal", Json()}});
}

class ChatStream final : public ChoiceStream {
 public:
  ChatStream(http::Response& response, Completion& completion, bool with_usage)
      : ChoiceStream(response, completion, openai_head("chatcmpl-", "chat.completion.chunk", completion), with_usage) {}

  void part_began(const Reply& reply) override {
    if (reply.parts.size() == 1) put_role(reply);
    if (const Part& part = reply.parts.back(); part.kind == Part::Kind::kCall) put_call(reply, call_json(part));
  }

  void part_grew(const Reply& reply, std::string_view piece, std::span<const TokenScore> scores) override {
    switch (reply.parts.back().kind) {
      case Part::Kind::kReasoning:
        return put_delta(reply, Json::object({{"reasoning_content", piece}}));
      case Part::Kind::kText:
        return put_delta(reply, Json::object({{"content", piece}}), scores);
      case Part::Kind::kCall:
        return put_call(reply, Json::object({{"function", Json::object({{"arguments", piece}})}}));
    }
  }

  void reply_ended(const Reply& reply) override {
    if (reply.parts.empty()) put_role(reply);
    put_choice(reply, Json::object({{"delta", Json::object()}, {"logprobs", Json()}}), true);
  }

 private:
  // It waits for the first token, since load generators take the first chunk for that.
  void put_role(const Reply& reply) {
    const bool calls = !reply.parts.empty() && reply.parts.front().kind == Part::Kind::kCall;
    put_delta(reply, Json::object({{"role", "assistant"}, {"content", calls ? Json() : Json("")}}));
  }

  void put_call(const Reply& reply, Json call) {
    put_delta(reply, Json::object({{"tool_calls", Json::list({call.add("index", reply.parts.back().call)})}}));
  }

  void put_delta(const Reply& reply, const Json& delta, std::span<const TokenScore> scores = {}) {
    const Json logprobs = scores.empty() ? Json() : logprobs_json(completion(), scores);
    put_choice(reply, Json::object({{"delta", delta}, {"logprobs", logprobs}}));
  }
};

}  // namespace

CompletionRequest read_chat_request(const Field& body) {
  refuse_what_is_lacking(body);
  if (body["messages"].required().empty()) body["messages"].refuse("is empty");
  Json fields = Json::object();
  copy_fields(body,
              {"messages", "parallel_tool_calls", "documents", "chat_template_kwargs", "add_generation_prompt",
               "continue_final_message"},
              fields);
  add_tools(body, fields);
  add_reasoning(body, fields);
  copy_constraints(body, fields);

  CompletionRequest request = read_openai_request(body);
  request.text_fields = fields.text();
  const int alternatives = body["top_logprobs"].integer(0, kMaxAlternatives).value_or(0);
  if (body["logprobs"].bool_or(false)) {
    request.alternatives = alternatives;
  } else if (alternatives > 0) {
    body["top_logprobs"].refuse("needs logprobs to be true");
  }
  return request;
}

Json chat_message_json(const Reply& reply) {
  Json calls = Json::list();
  for (const Part& part : reply.parts) {
    if (part.kind == Part::Kind::kCall) calls.push(call_json(part));
  }
  const std::string content = reply.text(Part::Kind::kText);
  Json message = Json::object({{"role", "assistant"},
                               {"content", content.empty() && !calls.empty() ? Json() : Json(content)},
                               {"refusal", Json()}});
  if (const std::string reasoning = reply.text(Part::Kind::kReasoning); !reasoning.empty()) {
    message.add("reasoning_content", reasoning);
  }
  if (!calls.empty()) message.add("tool_calls", calls);
  return message;
}

void openai_chat(Models& models, const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const bool streamed = body["stream"].bool_or(false);
  const bool with_usage = wants_usage(body);
  Completion completion(models, read_chat_request(body), request, response);
  if (streamed) return ChatStream(response, completion, with_usage).run();

  completion.wait();
  const bool scored = body["logprobs"].bool_or(false);
  Json choices = Json::list();
  for (const Reply& reply : completion.replies()) {
    choices.push(Json::object({{"index", reply.index},
                               {"message", chat_message_json(reply)},
                               {"logprobs", scored ? logprobs_json(completion, reply.scores()) : Json()},
                               {"finish_reason", finish_reason(reply)}}));
  }
  send_choices(response, openai_head("chatcmpl-", "chat.completion", completion), choices, completion);
}

}  // namespace ridge::server::dialects
