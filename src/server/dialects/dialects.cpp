#include "server/dialects/dialects.h"

#include "server/dialects/errors.h"
#include "server/dialects/responses/routes.h"

namespace ridge::server::dialects {

void add_dialect_routes(http::Router& router, Models& models) {
  const auto add = [&](const char* method, std::string path, RouteHandler* handler, const http::ErrorShape& shape) {
    router.add({method, std::move(path), std::bind_front(handler, std::ref(models)), shape});
  };
  const auto responses = std::make_shared<ResponsesApi>(models);
  const auto add_responses = [&](const char* method, std::string path, auto handler) {
    router.add({method, std::move(path), std::bind_front(handler, responses), openai_error});
  };

  // A base URL that lacks /v1 is a common slip.
  for (const std::string base : {"/v1", ""}) {
    add("POST", base + "/chat/completions", openai_chat, openai_error);
    add("POST", base + "/completions", openai_completions, openai_error);
    add("POST", base + "/embeddings", openai_embeddings, openai_error);
    add("POST", base + "/rerank", rerank, llama_server_error);
    add("POST", base + "/reranking", rerank, llama_server_error);
    add("GET", base + "/models", list_models, openai_error);
    add("GET", base + "/models/*", describe_model, openai_error);
    add_responses("POST", base + "/responses", &ResponsesApi::create);
    add_responses("POST", base + "/responses/input_tokens", &ResponsesApi::count_tokens);
    add_responses("GET", base + "/responses/*", &ResponsesApi::retrieve);
    add_responses("DELETE", base + "/responses/*", &ResponsesApi::remove);
  }

  add("POST", "/v1/messages", anthropic_messages, anthropic_error);
  add("POST", "/v1/messages/count_tokens", anthropic_count_tokens, anthropic_error);

  add("POST", "/api/chat", ollama_chat, ollama_error);
  add("POST", "/api/generate", ollama_generate, ollama_error);
  add("POST", "/api/embed", ollama_embed, ollama_error);
  add("POST", "/api/embeddings", ollama_embeddings, ollama_error);
  add("GET", "/api/tags", ollama_tags, ollama_error);
  add("POST", "/api/show", ollama_show, ollama_error);
  add("GET", "/api/ps", ollama_ps, ollama_error);
  add("POST", "/api/pull", ollama_pull, ollama_error);
  add("GET", "/api/version", ollama_version, ollama_error);

  add("POST", "/completion", llama_server_completion, llama_server_error);
  add("POST", "/infill", llama_server_infill, llama_server_error);
  add("POST", "/tokenize", llama_server_tokenize, llama_server_error);
  add("POST", "/detokenize", llama_server_detokenize, llama_server_error);
}

}  // namespace ridge::server::dialects
