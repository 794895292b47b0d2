#pragma once

#include <functional>
#include <span>
#include <vector>

#include "backends/common/step.h"
#include "backends/cpu/workers.h"
#include "graph/memory_plan.h"

namespace ridge::backends::cpu {

// Runs one node of the current step.
using Runner = std::function<void()>;

// A program's current step, and where the graph's values lie while it runs.
struct Frame {
  int64_t width(graph::ValueId id) const { return graph.values[id].width; }
  int rows(graph::ValueId id) const {
    return static_cast<int>(graph.values[id].rows == graph::Rows::kTokens ? step->tokens.size() : step->outputs.size());
  }
  float* data(graph::ValueId id, int64_t row = 0) const {
    return reinterpret_cast<float*>(workers.scratch.values() + plan.offsets[id]) + row * width(id);
  }
  std::span<const float> whole(graph::ValueId id) const { return {data(id), data(id, rows(id))}; }

  const graph::Graph& graph;
  graph::MemoryPlan plan;
  Workers& workers;
  const Step* step = nullptr;
  std::vector<int32_t> sampled;  // by the step before
};

}  // namespace ridge::backends::cpu
