#pragma once

#include <chrono>
#include <functional>
#include <memory>

#include "engine/load_options.h"

namespace ridge::cli {

// Whether a launcher has started this process as one of several.
bool is_launched();

// Joins the others, runs `lead` on rank 0 and `follow` on the rest, and returns the exit status. Rank 0 alone reports.
// When a rank is lost, the command is stopped as by SIGTERM, and soon afterwards the process ends in any case.
int run_launched(std::chrono::milliseconds timeout, const std::function<int(std::shared_ptr<engine::Ranks>)>& lead,
                 const std::function<void(const engine::Ranks&)>& follow);

}  // namespace ridge::cli
