#include <algorithm>
#include <bit>
#include <utility>

#include "backends/cuda/formats.h"
#include "backends/cuda/linear_shapes.h"
#include "backends/cuda/planner.h"
#include "base/error.h"
#include "graph/inspect.h"

namespace ridge::backends::cuda {

namespace {

// Room for the largest codebook, and for copies of the smaller ones. 0 if no part has one.
int book_bytes_for(const Projections& projections, const CardLimits& card, const Tuning& tuning) {
  int largest = 0;
  for (int i = 0; i < projections.count; ++i) {
    largest = std::max(largest, layout_of(projections.parts[i].matrix.format).book_bytes());
  }
  const auto wanted = static_cast<unsigned>(std::min(largest * tuning.codebook_copies, card.shared_bytes_per_sm / 7));
  return std::max(largest, static_cast<int>(std::bit_floor(wanted)));
}

}  // namespace

Projections Planner::projections_of(const graph::Linear& linear, const graph::Node& node) const {
  Projections projections{.gate = linear.gate ? gate_kind(*linear.gate) : GateKind::kNone,
                          .residual = linear.residual ? address_of(node.inputs[1]) : 0,
                          .residual_pairs = linear.residual ? ceil_div(graph_.values[node.inputs[1]].width, 2) : 0};
  for (const MatrixSource& source : matrices_of(linear)) {
    const graph::ValueId output = node.outputs[projections.count];
    projections.parts[projections.count++] = {weights_.matrix(source), address_of(output),
                                              stride_of(graph_.values[output])};
  }
  return projections;
}

void Planner::add(const graph::Linear& linear, const graph::Node& node) {
  if (add_chained(node)) return;
  const Projections projections = projections_of(linear, node);
  const Activations input = activations(node.inputs[0], linear.norm ? &*linear.norm : nullptr);
  if (step_.ordered && input.columns > kOrderedMaxSlices * kSliceColumns) {
    throw InputError("{} has {} columns, and a deterministic step takes {}", node.name, input.columns,
                     kOrderedMaxSlices * kSliceColumns);
  }
  const SumOrder order = step_.ordered ? choose_order(card_.limits(), tuning_, projections, input) : SumOrder{};
  if (uses_matvec(input.tokens) && add_matvec(projections, input, order)) return;
  add_matmul(projections, input, order, staged_value_ == node.inputs[0]);
}

bool Planner::uses_matvec(int tokens) const { return tuning_.matvec && tokens <= tuning_.matvec_tokens; }

// A few tokens are bound by memory either way, and f16 rounds them less.
bool Planner::uses_int8(const Projections& projections, int tokens) const {
  return tuning_.int8_prefill && card_.limits().tensor_flops_per_sm_cycle <= tuning_.int8_below_rate &&
         tokens >= tuning_.int8_min_tokens && all_quantized(projections);
}

Staged Planner::staged_for(const Activations& input, bool scaled) const {
  return {.data = workspace_.address(&WorkLayout::staged),
          .unscale = scaled ? workspace_.address(&WorkLayout::staged_unscale) : 0,
          .padded_tokens = padded_tokens(input.tokens),
          .slices = ceil_div(input.columns, kSliceColumns)};
}

Staged Planner::stage_directly(graph::ValueId value) {
  const Activations input = activations(value, nullptr);
  const bool only_next_reads = readers_[value] == std::vector{node_ + 1} && !graph::is_result(graph_, value);
  if (!tuning_.staged_attention || !only_next_reads || input.columns % kSliceColumns != 0 || uses_matvec(input.tokens))
    return {};
  const graph::Node& next = graph_.nodes[node_ + 1];
  const auto* linear = std::get_if<graph::Linear>(&next.operation);
  if (linear == nullptr || linear->norm || next.on_host || next.inputs[0] != value ||
      uses_int8(projections_of(*linear, next), input.tokens))
    return {};
  staged_value_ = value;
  return staged_for(input, false);
}

bool Planner::add_matvec(const Projections& projections, const Activations& input, SumOrder order) {
  MatvecParams params{.times = node_times(),
                      .projections = projections,
                      .input = input,
                      .split_sums = workspace_.address(&WorkLayout::partials),
                      .counters = workspace_.address(&WorkLayout::counters),
                      .inverse_columns = 1.F / static_cast<float>(input.columns)};
  const bool integer = !step_.ordered && tuning_.integer_decode && input.tokens == 1 && all_quantized(projections);
  Tuning tuning = tuning_;
  if (integer && !all_common(projections)) {
    params.book_bytes = book_bytes_for(projections, card_.limits(), tuning);
    tuning.matvec_warps = std::min(tuning.any_warps, any_integer_max_warps(card_.limits().target));
  }
  const auto shape = shape_matvec(card_.limits(), tuning, params, order);
  if (!shape) return false;
  if (tuning_.lookahead) params.lookahead = next_weights(static_cast<int>(shape->grid.x) * shape->warps);
  std::string module = step_.ordered ? "matvec_ordered" : "matvec_f16";
  std::string kernel = fmt::format("{}_{}", module, input.tokens == 1 ? 1 : input.tokens <= 4 ? 4 : 8);
  if (!all_common(projections)) {
    module = "matvec_any";
    kernel = fmt::format("matvec_any_{}", step_.ordered       ? "ordered"
                                          : integer           ? "integer"
                                          : input.tokens <= 4 ? "f16_4"
                                                              : "f16_8");
  } else if (integer) {
    module = "matvec_integer";
    kernel = tuning_.integer_mma && card_.limits().target >= 80 ? "matvec_int8" : "matvec_dp4a";
  }
  launch(module, kernel, shape->grid, shape->warps * kWarpLanes, params, shape->shared_bytes);
  // These leave the SMs unevenly full, so the pace starts afresh on an empty card.
  const KernelLaunch& before = launches_[launches_.size() - 2];
  const bool unpaced =
      before.name.starts_with("matmul") || before.name == "sum_splits" ||
      (before.name.starts_with("attend_decode") && std::cmp_greater(before.grid.x, card_.limits().sm_count));
  if (before.name.starts_with("attend_prefill") || (step_.ordered && unpaced)) launches_.back().dependent = false;
  return true;
}

// Memory would otherwise idle between this kernel's last weights and the next one's input.
Lookahead Planner::next_weights(int warps) const {
  const int64_t wanted =
      std::min<int64_t>(int64_t{tuning_.lookahead_kb} << 10, card_.device().properties().l2_bytes / 8);
  for (size_t next = node_ + 1; next < graph_.nodes.size(); ++next) {
    if (graph_.nodes[next].on_host) break;
    const auto* linear = std::get_if<graph::Linear>(&graph_.nodes[next].operation);
    if (linear == nullptr) continue;
    const MatrixView matrix = weights_.matrix(matrices_of(*linear).front());
    const int64_t stride = int64_t{matrix.row_tiles} * matrix.column_tiles * matrix.tile_bytes / warps / 16 * 16;
    return {matrix.tiles, static_cast<int32_t>(stride),
            static_cast<int32_t>(std::min(stride, wanted / warps / 16 * 16))};
  }
  return {};
}

void Planner::add_ordered_stage(const Activations& input, const Staged& staged, SumOrder order,
                                gpu::Address segment_unscale) {
  constexpr int kSlicesAtOnce = 4, kMostWarps = 32;
  const int slices = staged.slices;
  const int warps = input.gain != 0 ? order.norm_warps : std::min(ceil_div(slices, kSlicesAtOnce), kMostWarps);
  const OrderedStageParams params{input,
                                  staged,
                                  segment_unscale,
                                  1.F / static_cast<float>(input.columns),
                                  order.segment_slices,
                                  ceil_div(slices, warps)};
  launch("matvec_ordered", "stage_ordered", grid_of(input.tokens), warps * kWarpLanes, params);
}

void Planner::add_matmul(const Projections& projections, const Activations& input, SumOrder order,
                         bool already_staged) {
  const bool int8 = uses_int8(projections, input.tokens);
  MatmulParams params{.times = node_times(),
                      .projections = projections,
                      .staged = staged_for(input, !already_staged),
                      .tokens = input.tokens,

                      .split_sums = workspace_.address(&WorkLayout::partials)};
  const LinearShape shape = shape_matmul(card_.limits(), tuning_, int8, params, order);
  const std::string type = int8 ? "int8" : "f16", module = "matmul_" + type;
  const gpu::Address split_unscale =
      step_.ordered && shape.grid.z > 1 ? workspace_.address(&WorkLayout::segment_unscale) : 0;
  if (step_.ordered) {
    add_ordered_stage(input, params.staged, order, split_unscale);
  } else if (!already_staged) {
    const int threads = std::min(round_up(params.staged.slices * kSliceSteps / 2, kWarpLanes), kStageThreads);
    launch(module, "stage_" + type, grid_of(input.tokens), threads, StageParams{input, params.staged});
  }
  const bool common = all_common(projections);
  launch(common ? module : "matmul_any", fmt::format("matmul_{}{}_{}", common ? "" : "any_", type, shape.block_tokens),
         shape.grid, shape.warps * kWarpLanes, params, shape.shared_bytes);
  if (shape.grid.z == 1) return;
  const SumSplitsParams sum{params, static_cast<int>(shape.grid.z), static_cast<int>(shape.grid.y),
                            shape.warps * kTileRows / 2, split_unscale};
  launch("rows", "sum_splits", grid_of(ceil_div(sum.row_blocks * sum.block_pairs, kRowThreads), input.tokens),
         kRowThreads, sum);
}

}  // namespace ridge::backends::cuda
