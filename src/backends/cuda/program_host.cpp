// How CudaProgram runs a step that has nodes on the host.

#include <algorithm>

#include "backends/cuda/describe.h"
#include "backends/cuda/host_nodes.h"
#include "backends/cuda/program.h"

namespace ridge::backends::cuda {
namespace {

bool is_trip(const KernelLaunch& launch) { return launch.name == kSendKernel || launch.name == kReceiveKernel; }

int rows_of_trip(const KernelLaunch& launch) { return parameters_of<ExchangeParams>(launch).copies[0].rows; }

std::vector<int> streamed_nodes(const graph::Graph& graph, std::span<const KernelLaunch> launches) {
  std::vector<int> nodes;
  for (const KernelLaunch& launch : launches) {
    if (launch.node < 0 || !graph.nodes[launch.node].on_host || is_trip(launch)) continue;
    if (nodes.empty() || nodes.back() != launch.node) nodes.push_back(launch.node);
  }
  return nodes;
}

}  // namespace

const HostSide* CudaProgram::host_side() const { return host_ ? &host_->side() : nullptr; }

// A kernel that waits for the CPU holds the card, which a driver allows only briefly where it also draws a screen.
bool CudaProgram::can_replay_with_host(std::span<const KernelLaunch> launches) const {
  constexpr int kMostRows = 32;
  return tuning_.handshake && !device_.properties().is_virtual && host_->side().in_memory && last_.rows <= kMostRows &&
         streamed_nodes(graph_, launches).empty();
}

void CudaProgram::replay_with_host(gpu::Recording recording, std::span<const KernelLaunch> launches) {
  host_->begin(last_.slot);
  try {
    device_.replay(recording);
    device_.flush();
    for (const KernelLaunch& launch : launches) {
      if (launch.name == kReceiveKernel) host_->answer(launch.node, rows_of_trip(launch));
    }
  } catch (...) {
    host_->abandon();
    throw;
  }
}

void CudaProgram::launch_with_host(std::span<const KernelLaunch> launches, const AfterLaunch& after) {
  const std::vector<int> streamed = streamed_nodes(graph_, launches);
  host_->begin(last_.slot);
  if (!streamed.empty()) host_->stream()->begin(streamed);
  auto next_streamed = streamed.begin();
  for (const KernelLaunch& launch : launches) {
    const bool fetches = next_streamed != streamed.end() && *next_streamed == launch.node;
    if (fetches) {
      host_->stream()->fetch(*next_streamed++);
      if (after) after(launch, true);
    } else if (launch.name == kReceiveKernel) {
      if (device_.properties().is_virtual) device_.synchronize(gpu::kDefaultTimeout);
      host_->answer(launch.node, rows_of_trip(launch));
      if (after) after(launch, true);
    }
    card_.launch(launch, tuning_.dependent_launch && !fetches && !after);
    if (after) after(launch, false);
  }
}

// One kernel at a time, between events, since the kernels' own clocks do not see the host.
Timeline CudaProgram::timeline_with_host() {
  const Plan& plan = plan_for(last_);
  Timeline timeline{&graph_, describe(device_.properties())};
  std::vector<gpu::OwnedEvent> events;
  for (size_t i = 0; i <= 2 * plan.launches.size(); ++i) events.push_back(gpu::make_event(device_));
  const gpu::DrainOnExit drain(device_);
  device_.signal(events[0].get());
  launch_with_host(plan.launches, [&](const KernelLaunch& launch, bool before_it) {
    device_.signal(events[timeline.kernels.size() + 1].get());
    Kernel kernel{is_trip(launch) ? "cpu" : "stream_weights", launch.node};
    if (!before_it) kernel = describe(device_, launch);
    if (before_it || is_trip(launch)) kernel.side_work = SideWork{};
    timeline.kernels.push_back({std::move(kernel)});
  });
  device_.synchronize(gpu::kDefaultTimeout);
  for (size_t i = 0; i < timeline.kernels.size(); ++i) {
    timeline.kernels[i].seconds = device_.seconds_between(events[i].get(), events[i + 1].get());
  }
  return timeline;
}

}  // namespace ridge::backends::cuda
