#include <algorithm>

#include "backends/cuda/expert_graph.h"
#include "backends/cuda/expert_shapes.h"
#include "backends/cuda/planner.h"
#include "graph/split.h"

namespace ridge::backends::cuda {
namespace {

int members_of(graph::Weight stack) { return static_cast<int>(stack->shape[2]); }

Bank bank_of(const MatrixView& stack, int members, int picks, int64_t columns) {
  const int row_tiles = stack.row_tiles / members;
  return {.stack = stack,
          .row_tiles = row_tiles,
          .picks = picks,
          .columns = static_cast<int>(columns),
          .output_pairs = row_tiles * kTileRows / 2};
}

Bank without_picks(Bank bank) {
  bank.picks = 0;
  return bank;
}

bool holds_floats(const Bank& bank) { return bank.stack.format == Format::kHalf; }

int staging_threads(const Staged& staged) {
  return std::min(round_up(staged.slices * kHalfTokenBytes / 16, kWarpLanes), kStageThreads);
}

}  // namespace

void Planner::add(const graph::Experts& experts, const graph::Node& node) {
  const std::optional<SharedExpert> shared = tuning_.shared_expert ? find_shared_expert(graph_, node_) : std::nullopt;
  if (shared && add_expert_matvecs(experts, node, &*shared)) {
    std::erase_if(launches_,
                  [&](const KernelLaunch& launch) { return std::ranges::count(shared->nodes, launch.node); });
  } else if (!add_expert_matvecs(experts, node, nullptr)) {
    add_grouped_experts(experts, node);
  }
}

RoutingParams Planner::routing_of(const graph::Experts& experts, const graph::Node& node) const {
  const graph::Routing& routing = experts.routing;
  const int count = graph::routed_experts(graph_, node);
  if (count > kMaxExperts)
    throw InputError("{} has {} experts, and the CUDA backend takes {}", node.name, count, kMaxExperts);
  return {.logits = address_of(node.inputs[1]),
          .choice_bias = weights_.vector(routing.choice_bias),
          .expert_scales = weights_.vector(routing.expert_scales),
          .stride = stride_of(graph_.values[node.inputs[1]]),
          .experts = count,
          .used = routing.used,
          .groups = routing.groups_used == routing.groups ? 1 : routing.groups,
          .groups_used = routing.groups_used,
          .group_terms = routing.group_terms,
          .sigmoid = routing.scoring == graph::Scoring::kSigmoid,
          .renormalise = routing.renormalise,
          .scale = routing.scale,
          .first_held = experts.first_expert,
          .held = members_of(experts.down.matrix)};
}

// An ordered row takes the grouped matmul whatever the step's size, so that its bits are always the same.
std::optional<KernelLaunch> Planner::expert_matvec(ExpertMatvecParams params) const {
  const bool floats = holds_floats(params.banks[0]);
  if (!tuning_.matvec || step_.ordered || params.tokens > tuning_.expert_matvec_tokens ||
      floats != holds_floats(params.banks[1]) || (!floats && !tuning_.integer_decode)) {
    return std::nullopt;
  }
  params.matvec.input.tokens = 1;
  params.matvec.inverse_columns = 1.F / static_cast<float>(params.matvec.input.columns);
  const auto shape = shape_expert_matvec(card_.limits(), tuning_, params);
  if (!shape) return std::nullopt;
  const bool frequent = is_frequent(params.banks[0].stack.format) && is_frequent(params.banks[1].stack.format);
  const std::string module = frequent ? "expert_matvec" : "expert_matvec_any";
  KernelLaunch launch = card_.prepare(module, !frequent ? module : module + (floats ? "_f16" : "_integer"), shape->grid,
                                      shape->warps * kWarpLanes, params, shape->shared_bytes);
  launch.node = node_;
  return launch;
}

bool Planner::add_expert_matvecs(const graph::Experts& experts, const graph::Node& node, const SharedExpert* shared) {
  const bool ranked = experts.routing.choice_bias != nullptr || experts.routing.groups > 1;
  const int count = members_of(experts.down.matrix), used = experts.routing.used;
  const int most = ranked ? kMatvecMaxRankedExperts : kMatvecMaxExperts;
  if (!has_one_gate_stack(experts) || graph::routed_experts(graph_, node) > most) return false;
  const Activations x = activations(node.inputs[0], experts.norm ? &*experts.norm : nullptr);
  const std::vector<MatrixSource> stacks = matrices_of(experts);
  const int64_t inner = experts.down.matrix->columns();
  const int64_t shared_inner = shared != nullptr ? shared->down->parts[0].matrix->columns() : 0;
  const auto step = static_cast<int>(round_up(inner, kTileRows));
  const auto stride = static_cast<int>(used * step + round_up(shared_inner, kTileRows));
  if (int64_t{x.tokens} * stride * static_cast<int64_t>(sizeof(float)) > kPartialBytes) return false;

  ExpertMatvecParams up{.matvec = {.times = node_times(), .input = x},
                        .routing = routing_of(experts, node),
                        .banks = {bank_of(weights_.matrix(stacks[0]), count, used, x.columns)},
                        .phase = ExpertPhase::kUp,
                        .tokens = x.tokens,
                        .output = workspace_.address(&WorkLayout::partials),
                        .output_stride = stride};
  ExpertMatvecParams down{.matvec = {.input = {.values = up.output, .columns = stride, .stride = stride}},
                          .routing = up.routing,
                          .banks = {bank_of(weights_.matrix(stacks[1]), count, used, inner)},
                          .phase = ExpertPhase::kDown,
                          .tokens = x.tokens,
                          .output = address_of(node.outputs[0]),
                          .residual = experts.residual ? address_of(node.inputs[2]) : 0,
                          .output_stride = x.stride,
                          .residual_pairs = experts.residual ? ceil_div(x.columns, 2) : 0};
  up.banks[0].gate = gate_kind(experts.activation);
  up.banks[0].output_step = down.banks[0].input_step = step;
  up.banks[1] = without_picks(up.banks[0]);
  down.banks[1] = without_picks(down.banks[0]);
  if (shared != nullptr) {
    up.banks[1] = bank_of(weights_.matrix(matrices_of(*shared->gate)[0]), 1, 1, x.columns);
    down.banks[1] = bank_of(weights_.matrix(matrices_of(*shared->down)[0]), 1, 1, shared_inner);
    up.banks[1].gate = gate_kind(*shared->gate->gate);
    up.banks[1].output_offset = down.banks[1].input_offset = used * step;
    down.residual = shared->residual ? address_of(*shared->residual) : 0;
    if (!shared->residual) down.residual_pairs = 0;
    down.shared_logits = shared->logit ? address_of(*shared->logit) : 0;
    down.shared_logits_stride = shared->logit ? stride_of(graph_.values[*shared->logit]) : 0;
  }
  const auto up_bytes = static_cast<double>(bytes_of_picks(up.banks[0]) + bytes_of_picks(up.banks[1]));
  down.yield_cycles = static_cast<int>(up_bytes / card_.limits().memory_bytes_per_cycle * tuning_.expert_yield / 100);
  const auto first = expert_matvec(up), second = expert_matvec(down);
  if (first && second) launches_.insert(launches_.end(), {*first, *second});
  return first && second;
}

void Planner::add_grouped_matmul(GroupedParams params, int members, int most_tiles) {
  params.row_tiles = params.stack.row_tiles / members;
  const LinearShape shape = shape_grouped_matmul(card_.limits(), tuning_, most_tiles, params);
  const bool frequent = is_frequent(params.stack.format);
  launch(frequent ? "grouped_matmul" : "grouped_matmul_rare",
         frequent ? "grouped_matmul_frequent" : "grouped_matmul_rare", shape.grid, shape.warps * kWarpLanes, params,
         shape.shared_bytes);
}

void Planner::add_grouped_experts(const graph::Experts& experts, const graph::Node& node) {
  const Activations x = activations(node.inputs[0], experts.norm ? &*experts.norm : nullptr);
  const ExpertScratch scratch(experts, x.tokens);
  const gpu::Address base = workspace_.address(&WorkLayout::experts), picks = base + scratch.picks;
  const int count = members_of(experts.down.matrix), used = experts.routing.used, all_picks = x.tokens * used;
  const auto inner = static_cast<int>(experts.down.matrix->columns());
  const RoutingParams routing = routing_of(experts, node);
  const RouteParams route{.routing = routing,
                          .picks = picks,
                          .counts = base + scratch.counts,
                          .first_places = base + scratch.first_places,
                          .tiles = base + scratch.tiles,
                          .tile_count = base + scratch.tile_count,
                          .tokens = x.tokens,
                          .tile_tokens = choose_tile_tokens(card_.limits(), tuning_, x.tokens, used, routing.experts)};
  const auto staged = [&](uint64_t offset, int columns) {
    return Staged{base + offset, base + scratch.unscale, scratch.places, ceil_div(columns, kSliceColumns)};
  };
  const auto multiply = [&](const MatrixSource& stack, const Staged& input, uint64_t to, int stride, GateKind gate) {
    add_grouped_matmul({.stack = weights_.matrix(stack),
                        .staged = input,
                        .tiles = route.tiles,
                        .tile_count = route.tile_count,
                        .output = base + to,
                        .output_stride = stride,
                        .gate = gate,
                        .aligned = true,
                        .tile_tokens = route.tile_tokens,
                        .reads_once = 2 * all_picks <= routing.experts * route.tile_tokens},
                       count, std::min(all_picks, count + all_picks / route.tile_tokens));
  };
  const std::vector<MatrixSource> stacks = matrices_of(experts);
  const bool gated = has_one_gate_stack(experts);
  const GateKind gate = gate_kind(experts.activation);
  const Staged staged_x = staged(scratch.wide, x.columns), staged_inner = staged(scratch.staged_inner, inner);
  const Activations inner_rows{.values = base + scratch.inner, .columns = inner, .stride = scratch.inner_stride};

  launch("expert_rows", "route", grid_of(ceil_div(x.tokens, kRouteThreads / kWarpLanes)), kRouteThreads, route);
  launch("expert_rows", "stage_picks", grid_of(x.tokens), staging_threads(staged_x),
         StagePicksParams{{x, staged_x}, picks, route.first_places, used});
  multiply(stacks[0], staged_x, scratch.inner, scratch.inner_stride, gated ? gate : GateKind::kNone);
  if (!gated) multiply(stacks[1], staged_x, scratch.ups, scratch.inner_stride, GateKind::kNone);
  launch("expert_rows", "stage_inner", grid_of(all_picks), staging_threads(staged_inner),
         StageInnerParams{{inner_rows, staged_inner}, picks, gated ? 0 : base + scratch.ups, gate});
  multiply(stacks.back(), staged_inner, scratch.wide, x.stride, GateKind::kNone);
  launch("expert_rows", "mix_picks", grid_of(x.tokens, ceil_div(x.columns, 4 * kRowThreads)), kRowThreads,
         MixParams{picks, base + scratch.wide, experts.residual ? address_of(node.inputs[2]) : 0,
                   address_of(node.outputs[0]), used, x.columns, x.stride});
}

void Planner::add(const graph::HeadLinear& heads, const graph::Node& node) {
  Activations x = activations(node.inputs[0], nullptr);
  x.columns = static_cast<int>(heads.matrices->columns());
  const MatrixView stack = weights_.matrix({heads.matrices});
  const int count = members_of(heads.matrices), outputs = static_cast<int>(heads.matrices->shape[1]);
  const int head_outputs = outputs + heads.passed, stride = stride_of(graph_.values[node.outputs[0]]);
  const gpu::Address output = address_of(node.outputs[0]);
  if (x.columns % 4 == 0 && outputs % 4 == 0 && heads.passed % 4 == 0) {
    Bank bank = bank_of(stack, count, count, x.columns);
    bank.input_step = x.columns + heads.passed;
    bank.output_step = head_outputs;
    bank.output_pairs = outputs / 2;
    const auto matvec = expert_matvec({.matvec = {.times = node_times(), .input = x},
                                       .banks = {bank, without_picks(bank)},
                                       .phase = ExpertPhase::kHeads,
                                       .tokens = x.tokens,
                                       .output = output,
                                       .output_stride = stride,
                                       .passed = heads.passed});
    if (matvec) return launches_.push_back(*matvec);
  }
  const ExpertScratch scratch(heads, x.tokens);
  const gpu::Address base = workspace_.address(&WorkLayout::experts);
  const Staged staged{base + scratch.wide, base + scratch.unscale, scratch.places, ceil_div(x.columns, kSliceColumns)};
  const int tile_tokens = choose_tile_tokens(card_.limits(), tuning_, x.tokens, count, count);
  launch("expert_rows", "stage_heads", grid_of(x.tokens, count), staging_threads(staged),
         StageHeadsParams{{x, staged}, output, stride, outputs, heads.passed, scratch.places / count});
  add_grouped_matmul({.stack = stack,
                      .staged = staged,
                      .output = output,
                      .heads = count,
                      .head_tokens = x.tokens,
                      .head_places = scratch.places / count,
                      .head_outputs = head_outputs,
                      .output_stride = stride,
                      .rows = outputs,
                      .aligned = outputs % kTileRows == 0 && head_outputs % 2 == 0,
                      .tile_tokens = tile_tokens},
                     count, count * ceil_div(x.tokens, tile_tokens));
}

}  // namespace ridge::backends::cuda
