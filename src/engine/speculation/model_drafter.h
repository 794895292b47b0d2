#pragma once

#include <memory>

#include "engine/engine.h"
#include "engine/speculation/drafter.h"

namespace ridge::engine {

// Drafts with a smaller model of the same vocabulary, on an engine of its own. That model gets each request's seed,
// filters, penalties and mask, so that it makes the same draws as the larger one wherever the two agree.
// `vocabulary` is the larger model's, and `cost` is Drafter::expected_cost().
std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<backends::Program> program, const Engine::Options& options,
                                            int vocabulary, double cost);

}  // namespace ridge::engine
