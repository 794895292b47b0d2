#include "capi/request.h"

#include <cmath>
#include <map>

#include "capi/boundary.h"
#include "server/dialects/common_fields.h"
#include "server/dialects/openai/requests.h"

namespace ridge::capi {
namespace {

using server::dialects::Field;
using server::dialects::Json;
using Members = std::map<std::string, Json, std::less<>>;

constexpr int kUnset = -1;
constexpr ridge_request kDefaultRequest{
    .seed = kUnset, .max_tokens = kUnset, .temperature = kUnset, .top_p = kUnset, .min_p = kUnset, .top_k = kUnset};

Field parse_object(const char* text, std::string_view name) {
  try {
    return Field::parse(text);
  } catch (const InputError& error) {
    throw InputError("{} has to be a JSON object: {}", name, error.what());
  }
}

// All but the prompt.
Members members_of(const ridge_request& request) {
  Members members;
  if (request.json != nullptr) {
    const Field given = parse_object(request.json, "the request's json");
    for (const auto& [key, value] : given.members()) members[std::string(key)] = value.json();
  }
  const auto set = [&](const char* key, auto value) {
    if (!std::isfinite(value)) throw UsageError("{} is {}", key, value);
    if (value != kUnset) members[key] = value;
  };
  set("seed", request.seed);
  set("max_completion_tokens", request.max_tokens);  // the spelling that wins over the others
  set("temperature", request.temperature);
  set("top_p", request.top_p);
  set("min_p", request.min_p);
  set("top_k", request.top_k);
  if (request.schema != nullptr) {
    members["response_format"] = server::dialects::schema_format(parse_object(request.schema, "the schema"));
  }
  return members;
}

Field body_of(const Members& members) {
  Json body = Json::object();
  for (const auto& [key, value] : members) body.add(key, value);
  return Field::parse(body.text());
}

server::CompletionRequest with_one_reply(server::CompletionRequest request) {
  const auto* prompts = std::get_if<std::vector<server::RawPrompt>>(&request.prompt);
  if (request.replies == 1 && (prompts == nullptr || prompts->size() == 1)) return request;
  throw InputError("a stream holds one reply to one prompt; start several streams, which run as one batch");
}

}  // namespace

server::CompletionRequest chat_request(const ridge_request* request) {
  const ridge_request given = read_struct(required(request, "request"), kDefaultRequest, "request");
  Json messages = Json::list();
  for (const auto& [role, content] : array(given.messages, given.message_count, "messages")) {
    messages.push(Json::object({{"role", required(role, "a role")}, {"content", required(content, "a content")}}));
  }
  if (given.prompt != nullptr) messages.push(Json::object({{"role", "user"}, {"content", given.prompt}}));
  Members members = members_of(given);
  if (!messages.empty()) members["messages"] = messages;
  return with_one_reply(server::dialects::read_chat_request(body_of(members)));
}

server::CompletionRequest completion_request(const ridge_request* request) {
  const ridge_request given = read_struct(required(request, "request"), kDefaultRequest, "request");
  if (given.message_count != 0) throw UsageError("messages are for ridge_chat(); ridge_complete() takes a prompt");
  Members members = members_of(given);
  if (given.prompt != nullptr) members["prompt"] = given.prompt;
  if (!members.contains("n_predict")) members.try_emplace("max_tokens", kUnset);  // the route's own default is 16
  const Field body = body_of(members);
  server::dialects::refuse_fields(body, {"echo"}, "ridge_logits() scores a prompt");
  return with_one_reply(server::dialects::read_completion_request(body));
}

}  // namespace ridge::capi

void ridge_request_init(ridge_request* request, size_t size) noexcept {
  ridge::capi::write_struct(request, size, ridge::capi::kDefaultRequest);
}
