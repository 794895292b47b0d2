#pragma once

#include <optional>
#include <span>

#include "engine/runtime.h"
#include "models/convert/importance.h"

namespace ridge::perf {

struct ImportanceOptions {
  int max_chunks = 0;                // 0 takes all
  std::optional<engine::Token> bos;  // replaces the first token of each chunk
  std::function<void(engine::Runtime&)> loaded;
};

// llama-imatrix's method: the tokens are cut into whole chunks of load.context, each starts from an empty cache, and
// the squared inputs of every projection but the head are summed. An expert sees the rows that are routed to it.
models::Importance measure_importance(const models::Model& model, engine::LoadOptions load,
                                      std::span<const engine::Token> tokens, const ImportanceOptions& options);

}  // namespace ridge::perf
