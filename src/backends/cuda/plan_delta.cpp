// The launches of a gated delta net.

#include <algorithm>
#include <cmath>

#include "backends/cuda/kernels/delta_parameters.h"
#include "backends/cuda/planner.h"

namespace ridge::backends::cuda {

void Planner::add(const graph::DeltaNet& net, const graph::Node& node) {
  DeltaParams params{
      .times = node_times(),
      .qkv = address_of(node.inputs[0]),
      .z = address_of(node.inputs[1]),
      .beta = address_of(node.inputs[2]),
      .alpha = address_of(node.inputs[3]),
      .output = address_of(node.outputs[0]),
      .staged = stage_directly(node.outputs[0]),
      .taps = weights_.vector(net.convolution),
      .decay = weights_.vector(net.decay),
      .alpha_bias = weights_.vector(net.alpha_bias),
      .gain = weights_.vector(net.norm.gain),
      .pool = workspace_.pool(net.cache, net.slot),
      .spans = step_data(step_.spans_offset()),
      .page_tables = step_data(step_.tables_offset() + sizeof(int32_t) * net.cache),
      .records = workspace_.address(&WorkLayout::delta_records),
      .page_floats = graph_.caches[net.cache].state_values,
      .qkv_stride = stride_of(graph_.values[node.inputs[0]]),
      .stride = stride_of(graph_.values[node.outputs[0]]),
      .gate_stride = stride_of(graph_.values[node.inputs[2]]),
      .key_heads = net.key_heads,
      .value_heads = net.value_heads,
      .key_dim = net.key_dim,
      .value_dim = net.value_dim,
      .tiled = net.tiled,
      .span_count = step_.chunked_spans,
      .epsilon = net.norm.epsilon,
      .query_scale = 1 / std::sqrt(static_cast<float>(net.key_dim)),
  };
  if (step_.chunked_spans > 0) {
    add_chunked_delta(params);
    params.times = 0;
  }
  params.spans += sizeof(QueryTile) * step_.chunked_spans;
  params.span_count = step_.spans - step_.chunked_spans;
  if (params.span_count == 0) return;
  const CardLimits& card = card_.limits();
  const bool paced = is_paced(node);
  launch("delta_recurrent", "delta_recurrent", grid_of(paced ? card.sm_count : params.span_count * net.value_heads),
         kDeltaThreads, params, paced ? card.shared_bytes_for(2) : static_cast<int>(sizeof(DeltaShared)));
}

void Planner::add_chunked_delta(DeltaParams params) {
  constexpr int kStageBytes = sizeof(DeltaRecord) + kStageControlBytes;
  const CardLimits& card = card_.limits();
  const int halves = 2 * params.value_heads;
  const int resident = halves * params.span_count > card.sm_count ? 2 : 1;
  params.stages = card.target == 75 ? 1 : std::clamp(card.shared_bytes_for(resident) / kStageBytes, 1, 3);
  DeltaParams untimed = params;
  untimed.times = 0;
  const gpu::Dim3 chunks = grid_of(params.value_heads, step_.delta_chunks);
  launch("delta_chunked", "delta_prepare", chunks, kDeltaThreads, untimed, sizeof(DeltaPrepareShared));
  launch("delta_chunked", "delta_scan", grid_of(halves, params.span_count), kScanThreads, params,
         params.stages * kStageBytes);
  launch("delta_chunked", "delta_finish", chunks, kFinishThreads, untimed);
}

}  // namespace ridge::backends::cuda
