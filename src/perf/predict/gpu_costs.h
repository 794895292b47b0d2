#pragma once

#include <span>
#include <vector>

#include "backends/cuda/card.h"
#include "graph/cost.h"
#include "hardware/card.h"
#include "perf/kernel_work.h"
#include "perf/predict/formula.h"

namespace ridge::perf {

// A step as the CUDA backend planned it for a card.
struct PlannedStep {
  const hardware::Card& card;
  int target;       // whose kernels: 75, 80 or 90
  bool overlapped;  // by dependent launch
  const graph::StepShape& shape;
  std::span<const backends::cuda::KernelLaunch> launches;
  const graph::Graph& graph;
};

// For each launch, the time from the end of the one before it to its own end.
std::vector<Formula> gpu_formulas(const PlannedStep& step, std::span<const KernelWork> works);

}  // namespace ridge::perf
