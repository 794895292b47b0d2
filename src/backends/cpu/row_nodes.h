#pragma once

#include "backends/cpu/frame.h"
#include "backends/cpu/weight_store.h"

namespace ridge::backends::cpu {

// For the operations that make each row of their one output in a single pass; others are an InputError.
// The arguments outlive the runner.
Runner bind_row_node(const graph::Node& node, const Frame& frame, const WeightStore& weights);

}  // namespace ridge::backends::cpu
