#pragma once

#include "server/completion_request.h"
#include "server/dialects/field.h"

namespace ridge::server::dialects {

// The model's name, keep_alive and num_ctx.
ModelWish read_ollama_model(const Field& body);

CompletionRequest read_ollama_chat(const Field& body);
CompletionRequest read_ollama_generate(const Field& body);

}  // namespace ridge::server::dialects
