#pragma once

#include "server/completion_reply.h"
#include "server/dialects/field.h"

// The parts of OpenAI's routes that the C API speaks too.

namespace ridge::server::dialects {

// The bodies of /v1/chat/completions and /v1/completions.
CompletionRequest read_chat_request(const Field& body);
CompletionRequest read_completion_request(const Field& body);

// The assistant's message, with its reasoning and its calls.
Json chat_message_json(const Reply& reply);

}  // namespace ridge::server::dialects
