#pragma once

#include <span>
#include <vector>

#include "backends/common/timeline.h"
#include "graph/cost.h"

namespace ridge::perf {

struct KernelWork {
  double bytes = 0;  // the least that it reads and writes, activations included
  double flops = 0;
  graph::Cost own;  // its part of the graph's cost; nothing for side work
};

// Deals a step's cost out to its kernels, so that each weight is counted once. A node's kernels share its cost by
// Kernel::portion, and a projection that has no kernel, as a shared expert may not, goes to the experts after it.
std::vector<KernelWork> work_of(const graph::Graph& graph, std::span<const backends::Kernel> kernels,
                                const graph::StepShape& shape);

std::vector<KernelWork> work_of(const backends::Timeline& timeline, const graph::StepShape& shape);

}  // namespace ridge::perf
