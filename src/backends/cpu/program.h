#pragma once

#include <memory>

#include "backends/common/backend.h"
#include "backends/cpu/weight_store.h"
#include "backends/cpu/workers.h"

namespace ridge::backends::cpu {

// The values and scratch memory of a program. Those of one backend share it, so together they need the largest.
uint64_t work_bytes(const graph::Graph& graph, const ProgramOptions& options, const Workers& workers);

// A step runs within submit(), on the caller's thread and the workers. Every program is batch-invariant.
std::unique_ptr<Program> make_program(const graph::Graph& graph, const ProgramOptions& options,
                                      std::shared_ptr<const WeightStore> weights, Workers& workers,
                                      Collectives* collectives = nullptr);

}  // namespace ridge::backends::cpu
