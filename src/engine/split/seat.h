#pragma once

#include "backends/open.h"
#include "engine/split/protocol.h"
#include "engine/split/ranks.h"

// What every rank does alike.
namespace ridge::engine {

// The ranks of a machine take the devices of options.device in turn. `auto` and `cuda` stand for all its cards. Ranks
// that are processes also read the whole model here, to compare it.
Seat take_seat(const Ranks& ranks, const models::Model& model, const LoadOptions& options);

// With NCCL, it returns when all ranks have theirs. `threads` counts if the options name no number.
backends::OpenedDevice open_seat(const Ranks& ranks, const Seat& seat, const LoadOptions& options, bool over_nccl,
                                 int threads);

// Drops those of the share's copies that the program no longer needs, which for a card is all.
std::unique_ptr<backends::Program> load_share(backends::Backend& backend, graph::Share& share,
                                              const backends::ProgramOptions& options);

DeviceFacts facts_of(const backends::Backend& backend);
ProgramFacts facts_of(const backends::Program& program, const graph::Graph& graph);

}  // namespace ridge::engine
