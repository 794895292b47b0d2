#include "server/dialects/responses/routes.h"

#include "base/ascii.h"
#include "server/dialects/responses/events.h"
#include "server/dialects/responses/input.h"

namespace ridge::server::dialects {
namespace {

bool from_codex(const http::Request& request) {
  constexpr std::string_view kName = "codex";
  return equal_ignoring_case(request.header("originator").value_or("").substr(0, kName.size()), kName);
}

[[noreturn]] void refuse_unknown_response() { throw http::Refusal(404, "this server keeps no response with that id"); }

std::string items_text(const std::vector<Field>& items) {
  Json list = Json::list();
  for (const Field& item : items) list.push(item.json());
  return Json::object({{"items", list}}).text();
}

}  // namespace

void ResponsesApi::create(const http::Request& request, http::Response& response) {
  const Field body = Field::parse(request.body);
  const bool streamed = body["stream"].bool_or(false);
  const bool stored = body["store"].bool_or(true);
  ResponseInput input = read_response_input(body, store_, request.tenant);
  std::optional<Completion> completion;
  try {
    completion.emplace(models_, std::move(input.request), request, response);
  } catch (const engine::ContextOverflow& overflow) {
    // Older releases of Codex recognise an overflow only in a stream that fails, and never in a status 400.
    if (!streamed || !from_codex(request)) throw;
    response.note("context overflow");
    return send_failed_stream(response, http::describe_failure(overflow));
  }

  const ResponseOutput output(body, input.tools, *completion);
  // A proxy sends the requests that name this response to this server, which alone has it.
  if (stored) response.set_header("Ridge-Response-Id", output.id());
  // Before the client sees the end, since its next request may name this response.
  const auto finish = [&] {
    Json finished = output.finished();
    if (stored) store_.put(request.tenant, {output.id(), items_text(input.items), finished.text()});
    return finished;
  };
  if (!streamed) {
    completion->wait();
    return send_json(response, finish());
  }
  ResponseEvents events(response, output);
  try {
    completion->stream(events);
  } catch (const Error& error) {
    response.note("failed in mid-stream");
    return events.end("response.failed", output.failed(http::describe_failure(error)));
  }
  events.end(completion->replies().front().cut_off() ? "response.incomplete" : "response.completed", finish());
}

void ResponsesApi::count_tokens(const http::Request& request, http::Response& response) {
  const ResponseInput input = read_response_input(Field::parse(request.body), store_, request.tenant);
  send_json(response, Json::object({{"object", "response.input_tokens"},
                                    {"input_tokens", count_prompt_tokens(models_, input.request, response)}}));
}

void ResponsesApi::retrieve(const http::Request& request, http::Response& response) {
  if (request.tail.ends_with("/input_items")) throw http::Refusal(404, "this server does not list a response's input");
  const std::shared_ptr<const StoredResponse> stored = store_.find(request.tenant, request.tail);
  if (!stored) refuse_unknown_response();
  if (request.query.find("stream=true") != std::string::npos) {
    throw http::Refusal(400, "a stored response cannot be streamed again; leave 'stream' out");
  }
  response.send(200, http::kJson, stored->response);
}

void ResponsesApi::remove(const http::Request& request, http::Response& response) {
  if (!store_.erase(request.tenant, request.tail)) refuse_unknown_response();
  send_json(response, Json::object({{"id", request.tail}, {"object", "response"}, {"deleted", true}}));
}

}  // namespace ridge::server::dialects
