#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/load_options.h"

namespace ridge::engine {

// Sets program.pages and program.max_outputs from its other limits.
//
// Full attention gets a context for each sequence, or the shared pool. A sliding window gets only the window of each
// running sequence and one step's rows, and a recurrent cache a state for each; both also have room for checkpoints.
// `chosen_pool` is the tokens of a shared pool whose size the user has left open, and `free_bytes` is the device's.
void size_pools(std::span<const graph::Cache> caches, const LoadOptions& options, int chosen_pool, uint64_t free_bytes,
                backends::ProgramOptions& program);

}  // namespace ridge::engine
