// The launches of the operations that treat each row alone.

#include <algorithm>
#include <cstddef>

#include "backends/cuda/kernels/row_parameters.h"
#include "backends/cuda/planner.h"

namespace ridge::backends::cuda {

// A kernel of one block would take a matvec's place on its SM, and push that matvec's block onto another. So even the
// smallest kernel takes half of every SM, and the matvec after it fetches its weights meanwhile.
bool Planner::is_paced(const graph::Node& node) const {
  return paces(card_.limits(), tuning_) && uses_matvec(rows_of(node.outputs[0]));
}

void Planner::add(const graph::Embed& embed, const graph::Node& node) {
  add_embed(embed.table, StepStructure::kRowsOffset, node);
}

// The kernel reads only the first field of each RowInfo, so a list that starts one field later gives it positions.
void Planner::add(const graph::EmbedPosition& embed, const graph::Node& node) {
  static_assert(offsetof(RowInfo, token) == 0);
  const size_t positions = StepStructure::kRowsOffset + offsetof(RowInfo, position);
  add_embed(embed.table, embed.by_segment ? step_.segments_offset() : positions, node);
}

void Planner::add_embed(graph::Weight table, size_t rows_offset, const graph::Node& node) {
  const graph::Value& output = graph_.values[node.outputs[0]];
  const EmbedParams params{
      weights_.matrix({table}),    step_data(rows_offset), workspace_.address(&WorkLayout::sampled),
      address_of(node.outputs[0]), output.width,           stride_of(output)};
  constexpr int kBlockColumns = kRowThreads / kWarpLanes * kSliceColumns;
  launch("pack", "embed", grid_of(step_.rows, ceil_div(output.width, kBlockColumns)), kRowThreads, params);
}

void Planner::add(const graph::RmsNorm& norm, const graph::Node& node) {
  add_norm("rms_norm", {.residual = norm.residual ? address_of(node.inputs[1]) : 0, .scale = norm.scale}, norm.norm,
           node);
}

void Planner::add(const graph::LayerNorm& norm, const graph::Node& node) {
  add_norm("layer_norm", {.bias = weights_.vector(norm.bias), .scale = 1}, norm.norm, node);
}

void Planner::add_norm(const std::string& kernel, NormParams params, const graph::Norm& norm, const graph::Node& node) {
  params.input = activations(node.inputs[0], &norm);
  params.output = address_of(node.outputs[0]);
  params.group = static_cast<int>(norm.gain->columns());
  const int threads = std::min(round_up(ceil_div(params.group, kNormKept), kWarpLanes), kNormMaxThreads);
  const int jobs = params.input.tokens * (params.input.columns / params.group);
  const CardLimits& card = card_.limits();
  const bool paced = is_paced(node);
  launch("rows", kernel, grid_of(paced ? card.sm_count : jobs), threads, params,
         paced ? card.shared_bytes_for(2) : kNormSharedBytes);
}

void Planner::add(const graph::Add& /*sum*/, const graph::Node& node) {
  add_combine({.combination = Combination::kAdd}, node);
}

void Planner::add(const graph::Gate& gate, const graph::Node& node) {
  const bool by_one = graph_.values[node.inputs[0]].width == 1;
  add_combine(
      {.combination = by_one ? Combination::kGateByOne : Combination::kGate, .gate = gate_kind(gate.activation)}, node);
}

void Planner::add(const graph::Scale& scale, const graph::Node& node) {
  add_combine({.combination = Combination::kScale, .factor = scale.factor, .cap = scale.cap}, node);
}

void Planner::add(const graph::Activate& activate, const graph::Node& node) {
  add_combine({.combination = Combination::kActivate, .gate = gate_kind(activate.activation)}, node);
}

void Planner::add(const graph::Columns& columns, const graph::Node& node) {
  add_combine({.combination = Combination::kJoin, .a_columns = graph_.values[node.outputs[0]].width}, node,
              columns.first);
}

void Planner::add(const graph::Join& /*join*/, const graph::Node& node) {
  add_combine({.combination = Combination::kJoin, .a_columns = graph_.values[node.inputs[0]].width}, node);
}

void Planner::add_combine(CombineParams params, const graph::Node& node, int first_column) {
  params.a = address_of(node.inputs[0]) + sizeof(float) * first_column;
  params.a_stride = stride_of(graph_.values[node.inputs[0]]);
  if (node.inputs.size() > 1) {
    params.b = address_of(node.inputs[1]);
    params.b_stride = stride_of(graph_.values[node.inputs[1]]);
  }
  const graph::Value& output = graph_.values[node.outputs[0]];
  params.output = address_of(node.outputs[0]);
  params.rows = rows_of(node.outputs[0]);
  params.width = output.width;
  params.stride = stride_of(output);
  const int jobs = params.rows * ceil_div(output.width, kCombineColumns);
  const CardLimits& card = card_.limits();
  const bool paced = is_paced(node) && node.outputs[0] != graph_.logits;  // no matvec follows the logits
  launch("rows", "combine", grid_of(paced ? card.sm_count : jobs), kRowThreads, params,
         paced ? card.shared_bytes_for(2) : 0);
}

void Planner::add(const graph::SelectRows& /*select*/, const graph::Node& node) {
  if (step_.outputs_are_rows) return;
  const graph::Value& output = graph_.values[node.outputs[0]];
  const SelectParams params{address_of(node.inputs[0]), step_data(step_.outputs_offset()), address_of(node.outputs[0]),
                            round_up(output.width, 4), stride_of(output)};
  launch("rows", "select_rows", grid_of(step_.outputs, ceil_div(output.width, kRowThreads)), kRowThreads, params);
}

}  // namespace ridge::backends::cuda
