#pragma once

#include <memory>

#include "backends/common/backend.h"
#include "engine/speculation/drafter.h"

namespace ridge::engine {

// Drafts with a multi-token prediction head: a graph that receives the model's hidden state at one position, embeds the
// token at the next, and samples the one after that. Its own hidden state stands in for the model's in further drafts.
//
// The model's program must carry its hidden states, of `width` values, and the head's must give its own. The head has
// one cache, of full attention, with a whole context for each of limits.max_spans sequences. It counts positions from
// the first row that it is shown, so it can start anywhere: after a cached prefix, a long pause or a full context.
std::unique_ptr<Drafter> make_head_drafter(std::unique_ptr<backends::Program> program,
                                           const backends::ProgramOptions& limits, int width, double cost);

}  // namespace ridge::engine
