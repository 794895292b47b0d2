#include "perf/kernel_work.h"

#include <algorithm>
#include <utility>

namespace ridge::perf {

std::vector<KernelWork> work_of(const graph::Graph& graph, std::span<const backends::Kernel> kernels,
                                const graph::StepShape& shape) {
  std::vector<double> portions(graph.nodes.size());
  for (const backends::Kernel& kernel : kernels) {
    if (!kernel.side_work) portions.at(kernel.node) += kernel.portion;
  }
  std::vector<graph::Cost> costs(graph.nodes.size());
  graph::Cost absorbed;
  for (size_t index = 0; index < costs.size(); ++index) {
    const graph::Node& node = graph.nodes[index];
    costs[index] = graph::node_cost(graph, node, shape);
    if (node.on_host) continue;
    if (std::holds_alternative<graph::Experts>(node.operation)) costs[index] += std::exchange(absorbed, {});
    if (std::holds_alternative<graph::Linear>(node.operation) && portions[index] == 0) absorbed += costs[index];
  }
  std::vector<KernelWork> works(kernels.size());
  std::ranges::transform(kernels, works.begin(), [&](const backends::Kernel& kernel) -> KernelWork {
    if (kernel.side_work) return {kernel.side_work->bytes, kernel.side_work->flops};
    const double share = kernel.portion / portions[kernel.node];
    graph::Cost own = costs[kernel.node];
    for (double* amount : {&own.weight_bytes, &own.cache_bytes, &own.activation_bytes, &own.flops}) *amount *= share;
    return {own.memory_bytes() + own.activation_bytes, own.flops, own};
  });
  return works;
}

std::vector<KernelWork> work_of(const backends::Timeline& timeline, const graph::StepShape& shape) {
  std::vector<backends::Kernel> kernels(timeline.kernels.size());
  std::ranges::transform(timeline.kernels, kernels.begin(), &backends::TimedKernel::kernel);
  return work_of(*timeline.graph, kernels, shape);
}

}  // namespace ridge::perf
