#pragma once

#include "server/http/router.h"
#include "server/models.h"

// Each API only translates: its request to a CompletionRequest, and the replies back. docs/api.md lists the fields.

namespace ridge::server::dialects {

// `models` outlives the router.
void add_dialect_routes(http::Router& router, Models& models);

using RouteHandler = void(Models& models, const http::Request& request, http::Response& response);

RouteHandler openai_chat;
RouteHandler openai_completions;
RouteHandler openai_embeddings;
RouteHandler list_models;  // OpenAI's and Anthropic's, which share a path
RouteHandler describe_model;

RouteHandler anthropic_messages;
RouteHandler anthropic_count_tokens;

RouteHandler ollama_chat;
RouteHandler ollama_generate;
RouteHandler ollama_embed;
RouteHandler ollama_embeddings;
RouteHandler ollama_tags;
RouteHandler ollama_show;
RouteHandler ollama_ps;
RouteHandler ollama_pull;
RouteHandler ollama_version;

RouteHandler llama_server_completion;
RouteHandler llama_server_infill;
RouteHandler llama_server_tokenize;
RouteHandler llama_server_detokenize;
RouteHandler rerank;

}  // namespace ridge::server::dialects
