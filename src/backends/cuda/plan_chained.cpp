// Steps of 2 to 8 tokens, in which each kernel hands its output to the next matvec. See kernels/handoff_parameters.h.
#include <algorithm>

#include "backends/cuda/kernels/handoff_parameters.h"
#include "backends/cuda/planner.h"

namespace ridge::backends::cuda {

std::optional<LinearShape> Planner::shape_of_chained(const graph::Node& node, ChainedParams& params) const {
  const auto* linear = std::get_if<graph::Linear>(&node.operation);
  if (linear == nullptr || !tuning_.chained_matvec || step_.ordered || node.on_host) return std::nullopt;
  params.input = activations(node.inputs[0], linear->norm ? &*linear->norm : nullptr);
  if (params.input.tokens < 2 || !uses_matvec(params.input.tokens)) return std::nullopt;
  params.projections = projections_of(*linear, node);
  params.inverse_columns = 1.F / static_cast<float>(params.input.columns);
  return shape_chained(card_.limits(), tuning_, params);
}

int Planner::reader_of_handoff(int writer) const {
  const graph::Node& node = graph_.nodes[writer];
  const auto* linear = std::get_if<graph::Linear>(&node.operation);
  ChainedParams own{}, params{};
  const bool writes = std::holds_alternative<graph::Attention>(node.operation) || shape_of_chained(node, own);
  if (!writes || node.on_host || node.outputs.size() != 1) return -1;
  const auto next = std::find_if_not(graph_.nodes.begin() + writer + 1, graph_.nodes.end(), [this](const auto& later) {
    return step_.outputs_are_rows && std::holds_alternative<graph::SelectRows>(later.operation);
  });
  if (next == graph_.nodes.end() || !shape_of_chained(*next, params)) return -1;
  // Only a linear without a gate leaves the squares that a norm needs.
  const bool suits = params.input.gain == 0 || (linear != nullptr && !linear->gate);
  return suits && params.input.values == address_of(node.outputs[0]) ? static_cast<int>(next - graph_.nodes.begin())
                                                                     : -1;
}

// Starting a chain takes a kernel, which pays only in a step where many matvecs then need none.
bool Planner::chains() {
  if (!chains_) {
    int linears = 0, handoffs = 0;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      linears += std::holds_alternative<graph::Linear>(graph_.nodes[index].operation) ? 1 : 0;
      handoffs += reader_of_handoff(index) >= 0 ? 1 : 0;
    }
    chains_ = 100 * handoffs >= tuning_.chained_percent * linears;
  }
  return *chains_;
}

// Both lie where a matmul's input would, which has room for many more tokens.
gpu::Address Planner::next_handoff_buffer() const {
  const gpu::Address first = workspace_.address(&WorkLayout::staged);
  if (handoff_.records != first) return first;
  int64_t widest = 0;
  for (const graph::Node& node : graph_.nodes) {
    if (!std::holds_alternative<graph::Linear>(node.operation)) continue;
    widest = std::max<int64_t>(widest, graph_.values[node.inputs[0]].width);
  }
  return first + widest / kSpanColumns * kSpanRecordBytes;
}

HandoffTarget Planner::hand_on(const graph::Node& node) {
  const int reader = chains() ? reader_of_handoff(node_) : -1;
  if (reader < 0) return {};
  handoff_ = {reader, next_handoff_buffer(), std::holds_alternative<graph::Linear>(node.operation)};
  const auto& norm = std::get<graph::Linear>(graph_.nodes[reader].operation).norm;
  return {handoff_.records, norm ? weights_.vector(norm->gain) : 0};
}

bool Planner::add_chained(const graph::Node& node) {
  ChainedParams params{};
  const auto shape = shape_of_chained(node, params);
  if (!shape || !chains()) return false;
  if (handoff_.reader != node_) {
    handoff_ = {node_, next_handoff_buffer(), true};
    const CardLimits& card = card_.limits();
    launch("matvec_chained", "stage_handoff", grid_of(card.sm_count), kRowThreads,
           StageParams{params.input, {handoff_.records}}, paces(card, tuning_) ? card.shared_bytes_for(2) : 0);
  }
  params.times = node_times();
  params.records = handoff_.records;
  params.scaled = handoff_.scaled;
  params.next = hand_on(node);
  if (tuning_.lookahead) params.lookahead = next_weights(static_cast<int>(shape->grid.x) * shape->warps);
  launch("matvec_chained", "matvec_f16_chained", shape->grid, shape->warps * kWarpLanes, params, shape->shared_bytes);
  return true;
}

}  // namespace ridge::backends::cuda
