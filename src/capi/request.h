#pragma once

#include "ridge/ridge.h"
#include "server/completion_request.h"

// A caller's request becomes the body of the server's route, and is read by that route's own code.
namespace ridge::capi {

server::CompletionRequest chat_request(const ridge_request* request);
server::CompletionRequest completion_request(const ridge_request* request);

}  // namespace ridge::capi
