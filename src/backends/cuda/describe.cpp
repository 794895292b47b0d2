#include "backends/cuda/describe.h"

#include "backends/cuda/kernels/attention_parameters.h"
#include "backends/cuda/kernels/delta_parameters.h"
#include "backends/cuda/kernels/expert_parameters.h"
#include "backends/cuda/kernels/matrix_parameters.h"
#include "backends/cuda/kernels/sample_parameters.h"
#include "base/error.h"
#include "gpu/card_properties.h"

namespace ridge::backends::cuda {
namespace {

SideWork side_work_of_experts(const KernelLaunch& launch) {
  if (launch.name == "route") {
    const auto route = parameters_of<RouteParams>(launch);
    const double logits = 1.0 * route.tokens * route.routing.experts;
    return {logits * sizeof(float), logits * route.routing.used};
  }
  if (launch.name == "mix_picks") {
    const auto mix = parameters_of<MixParams>(launch);
    const double values = 1.0 * launch.grid.x * mix.width;
    return {values * (mix.used + (mix.residual != 0 ? 2 : 1)) * sizeof(float), 2 * values * mix.used};
  }
  const double values = 1.0 * launch.grid.x * launch.grid.y * parameters_of<StageParams>(launch).input.columns;
  const int copies = launch.name == "stage_picks" ? parameters_of<StagePicksParams>(launch).used : 1;
  return {values * (sizeof(float) + 2.0 * copies), values};
}

// A span's last chunk counts as full.
SideWork side_work_of_delta(const KernelLaunch& launch) {
  const auto net = parameters_of<DeltaParams>(launch);
  const double chunks = launch.grid.y, rows = chunks * kDeltaChunk, values = rows * net.value_heads * net.value_dim;
  if (launch.name == "delta_finish")
    return {values * (2 * sizeof(float) + (net.staged.data != 0 ? 2 : 4)), 10 * values};
  const double inputs = values + 2 * rows * net.key_heads * net.key_dim, records = chunks * net.value_heads;
  return {(inputs + values) * sizeof(float) + records * sizeof(DeltaRecord),
          2 * kDeltaTaps * inputs + records * 4 * kDeltaChunk * kDeltaChunk * net.key_dim};
}

// A layer's experts take a launch for each stack of matrices.
double portion_of(const KernelLaunch& launch) {
  const auto member_bytes = [](const MatrixView& stack, int row_tiles) {
    return 1.0 * row_tiles * stack.column_tiles * stack.tile_bytes;
  };
  if (launch.name.starts_with("grouped_matmul")) {
    const auto grouped = parameters_of<GroupedParams>(launch);
    return member_bytes(grouped.stack, grouped.row_tiles);
  }
  if (!launch.name.starts_with("expert_matvec")) return 1;
  double bytes = 0;
  for (const Bank& bank : parameters_of<ExpertMatvecParams>(launch).banks) {
    bytes += bank.picks * member_bytes(bank.stack, bank.row_tiles);
  }
  return bytes;
}

std::optional<SideWork> side_work_of(const KernelLaunch& launch) {
  const std::string& name = launch.name;
  if (launch.node < 0) return SideWork{};
  if (name == "route" || name == "mix_picks" || name == "stage_picks" || name == "stage_inner" ||
      name == "stage_heads") {
    return side_work_of_experts(launch);
  }
  if (name == "delta_prepare" || name == "delta_finish") return side_work_of_delta(launch);
  if (name.starts_with("stage_")) {
    const Activations input = parameters_of<StageParams>(launch).input;
    const double values = static_cast<double>(input.tokens) * input.columns;
    return SideWork{values * (sizeof(float) + (name == "stage_int8" ? 1 : 2)), values * (input.gain != 0 ? 4 : 1)};
  }
  if (name == "sum_splits") {
    const auto sum = parameters_of<SumSplitsParams>(launch);
    const double values = 2.0 * sum.matmul.tokens * sum.row_blocks * sum.block_pairs;
    const int terms = sum.splits + (sum.matmul.projections.residual != 0 ? 1 : 0);
    return SideWork{values * (terms + 1) * sizeof(float), values * terms};
  }
  if (name.starts_with("rotate_store")) {
    const auto attention = parameters_of<AttentionParams>(launch);
    const double values = 1.0 * attention.row_count * (attention.heads + 2 * attention.kv_heads) * attention.head_dim;
    return SideWork{values * (sizeof(float) + 2), values * 3};
  }
  if (name == "blend_splits") {
    const auto blend = parameters_of<BlendParams>(launch);
    const double values = 1.0 * blend.items * kBlendColumns * blend.attention.splits;
    return SideWork{values * sizeof(float), values * 3};
  }
  if (name.starts_with("pick_token")) {
    const double chunks = 1.0 * launch.grid.x * launch.grid.y * parameters_of<SampleParams>(launch).chunks;
    return SideWork{chunks * sizeof(ChunkSummary), chunks};
  }
  return std::nullopt;
}

}  // namespace

Kernel describe(const gpu::Device& device, const KernelLaunch& launch) {
  const gpu::KernelAttributes attributes = device.attributes(launch.kernel);
  const auto shared_bytes = static_cast<uint64_t>(launch.shared_bytes) + attributes.static_shared_bytes;
  const LaunchShape shape{{launch.grid.x, launch.grid.y, launch.grid.z},
                          {launch.threads, attributes.registers, shared_bytes}};
  return {launch.name, launch.node, shape, side_work_of(launch), portion_of(launch)};
}

hardware::Card describe(const gpu::Properties& properties) { return gpu::card_of(properties); }

}  // namespace ridge::backends::cuda
