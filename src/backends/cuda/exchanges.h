#pragma once

#include <functional>
#include <span>

#include "backends/common/collectives.h"
#include "backends/cuda/card.h"
#include "backends/cuda/workspace.h"

namespace ridge::backends::cuda {

bool has_exchanges(const graph::Graph& graph);

// A kernel may start early only after another of ours, so none does after an exchange.
void wait_for_exchanges(const graph::Graph& graph, std::span<KernelLaunch> launches);

// The Exchange nodes of a graph. They have no launches, and come between those of the nodes around them.
class Exchanges {
 public:
  using Launch = std::function<void(std::span<const KernelLaunch>)>;

  // The arguments outlive it.
  Exchanges(gpu::Device& device, const graph::Graph& graph, const Workspace& workspace, const ProgramOptions& options,
            Collectives& collectives);

  // Otherwise each waits for the card, and passes through pinned memory.
  bool can_be_recorded() const { return collectives_.on_card(); }

  // Queues a step.
  void run(std::span<const KernelLaunch> launches, const StepStructure& step, const Launch& launch);

 private:
  void exchange(const graph::Node& node, const StepStructure& step);
  void exchange_on_host(const graph::Node& node, int rows, gpu::Address input, gpu::Address output);

  gpu::Device& device_;
  const graph::Graph& graph_;
  const Workspace& workspace_;
  Collectives& collectives_;
  std::vector<int> nodes_;
  gpu::PinnedBuffer sent_, received_;
};

}  // namespace ridge::backends::cuda
