#include "backends/cuda/planner.h"

#include <algorithm>

#include "backends/cuda/exchanges.h"
#include "backends/cuda/host_nodes.h"
#include "graph/inspect.h"

namespace ridge::backends::cuda {

GateKind gate_kind(graph::Activation activation) {
  static_assert(static_cast<int>(GateKind::kClampedSwish) == static_cast<int>(graph::Activation::kClampedSwish) + 1);
  return static_cast<GateKind>(static_cast<int>(activation) + 1);
}

Planner::Planner(Card& card, const Tuning& tuning, const graph::Graph& graph, const Weights& weights,
                 const Workspace& workspace, const StepStructure& step, gpu::Address times, const HostNodes* host)
    : card_(card),
      tuning_(tuning),
      graph_(graph),
      weights_(weights),
      workspace_(workspace),
      step_(step),
      times_(times),
      host_(host),
      readers_(graph::readers_of(graph)) {}

std::vector<KernelLaunch> Planner::plan() && {
  const FetchStepParams fetch{reinterpret_cast<gpu::Address>(workspace_.step_data(step_.slot)), step_data(0)};
  launch("rows", "fetch_step", grid_of(1), kRowThreads, fetch);
  for (const graph::Node& node : graph_.nodes) {
    ++node_;
    if (step_.outputs == 0 && graph::runs_on_outputs(graph_, node)) continue;
    if (node.on_host && add_trip_to_host(node)) continue;
    std::visit([&](const auto& operation) { add(operation, node); }, node.operation);
  }
  // Kernels read the step's data and the cache of earlier steps before they wait, so both must be complete.
  for (size_t i = 0; i < std::min<size_t>(2, launches_.size()); ++i) launches_[i].dependent = false;
  wait_for_exchanges(graph_, launches_);
  return std::move(launches_);
}

bool Planner::add_trip_to_host(const graph::Node& node) {
  if (host_ == nullptr) throw InputError("{} is on the host, where this kind of run cannot follow it", node.name);
  const int rows = rows_of(node.outputs[0]);
  if (host_->streams(node_, rows, step_)) return false;
  const auto [send, receive] = host_->trip(node_, rows, trips_++, workspace_, step_);
  launch("host", std::string(kSendKernel), grid_of(1), kExchangeThreads, send);
  launch("host", std::string(kReceiveKernel), grid_of(1), kExchangeThreads, receive);
  return true;
}

int Planner::rows_of(graph::ValueId id) const {
  return graph_.values[id].rows == graph::Rows::kTokens ? step_.rows : step_.outputs;
}

Activations Planner::activations(graph::ValueId id, const graph::Norm* norm) const {
  return {.values = address_of(id),
          .gain = norm != nullptr ? weights_.vector(norm->gain) : 0,
          .epsilon = norm != nullptr ? norm->epsilon : 0,
          .columns = graph_.values[id].width,
          .stride = stride_of(graph_.values[id]),
          .tokens = rows_of(id)};
}

// The program uploads what is received.
void Planner::add(const graph::Receive& /*receive*/, const graph::Node& /*node*/) {}

}  // namespace ridge::backends::cuda
