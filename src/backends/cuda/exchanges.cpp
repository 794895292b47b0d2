#include "backends/cuda/exchanges.h"

#include <algorithm>

#include "graph/split.h"

namespace ridge::backends::cuda {
namespace {

bool is_exchange(const graph::Node& node) { return std::holds_alternative<graph::Exchange>(node.operation); }

}  // namespace

bool has_exchanges(const graph::Graph& graph) { return std::ranges::any_of(graph.nodes, is_exchange); }

void wait_for_exchanges(const graph::Graph& graph, std::span<KernelLaunch> launches) {
  for (int next = 0; KernelLaunch & launch : launches) {
    for (; next < launch.node; ++next) launch.dependent &= !is_exchange(graph.nodes[next]);
  }
}

Exchanges::Exchanges(gpu::Device& device, const graph::Graph& graph, const Workspace& workspace,
                     const ProgramOptions& options, Collectives& collectives)
    : device_(device), graph_(graph), workspace_(workspace), collectives_(collectives) {
  uint64_t sent = 0, received = 0;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const graph::Node& node = graph.nodes[index];
    if (!is_exchange(node)) continue;
    check_exchange(node, &collectives);
    nodes_.push_back(index);
    const graph::Value& value = graph::exchanged_value(graph, node);
    const uint64_t bytes =
        sizeof(float) * value.width * (value.rows == graph::Rows::kTokens ? options.max_rows : options.max_outputs);
    if (!node.inputs.empty()) sent = std::max(sent, bytes);
    if (!node.outputs.empty()) received = std::max(received, bytes);
  }
  if (collectives.on_card()) return;
  sent_ = gpu::make_pinned(device, sent);
  received_ = gpu::make_pinned(device, received);
}

void Exchanges::run(std::span<const KernelLaunch> launches, const StepStructure& step, const Launch& launch) {
  for (const int node : nodes_) {
    const auto later = std::ranges::find_if(launches, [&](const KernelLaunch& each) { return each.node > node; });
    launch({launches.begin(), later});
    launches = {later, launches.end()};
    exchange(graph_.nodes[node], step);
  }
  launch(launches);
}

void Exchanges::exchange(const graph::Node& node, const StepStructure& step) {
  const graph::Value& value = graph::exchanged_value(graph_, node);
  const int rows = value.rows == graph::Rows::kTokens ? step.rows : step.outputs;
  if (rows == 0) return;
  const gpu::Address input = node.inputs.empty() ? 0 : workspace_.value(node.inputs[0], step);
  const gpu::Address output = node.outputs.empty() ? 0 : workspace_.value(node.outputs[0], step);
  if (!collectives_.on_card()) return exchange_on_host(node, rows, input, output);
  device_.driver_stream();  // makes the card this thread's
  // Every rank is a card, and pads its rows alike.
  run_exchange(std::get<graph::Exchange>(node.operation), collectives_, reinterpret_cast<const float*>(input),
               reinterpret_cast<float*>(output), int64_t{rows} * stride_of(value));
}

// Rows travel without their padding, since another rank may be a CPU.
void Exchanges::exchange_on_host(const graph::Node& node, int rows, gpu::Address input, gpu::Address output) {
  const graph::Value& value = graph::exchanged_value(graph_, node);
  const uint64_t row_bytes = sizeof(float) * value.width, stride_bytes = sizeof(float) * stride_of(value);
  const int at_once = row_bytes == stride_bytes ? rows : 1;
  for (int row = 0; input != 0 && row < rows; row += at_once) {
    device_.download(sent_.get() + row * row_bytes, input + row * stride_bytes, at_once * row_bytes);
  }
  device_.synchronize(gpu::kDefaultTimeout);
  run_exchange(std::get<graph::Exchange>(node.operation), collectives_,
               input != 0 ? reinterpret_cast<const float*>(sent_.get()) : nullptr,
               output != 0 ? reinterpret_cast<float*>(received_.get()) : nullptr, int64_t{rows} * value.width);
  if (output == 0) return;
  if (row_bytes != stride_bytes) device_.fill(output, 0, rows * stride_bytes);
  for (int row = 0; row < rows; row += at_once) {
    device_.upload(output + row * stride_bytes, received_.get() + row * row_bytes, at_once * row_bytes);
  }
}

}  // namespace ridge::backends::cuda
