#include "backends/cuda/workspace.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <numeric>
#include <utility>

#include "backends/cuda/delta_layout.h"
#include "backends/cuda/expert_shapes.h"
#include "backends/cuda/kernels/matrix_parameters.h"
#include "backends/cuda/linear_shapes.h"
#include "backends/cuda/sample_layout.h"
#include "backends/cuda/step_data.h"
#include "base/error.h"
#include "graph/memory_plan.h"

namespace ridge::backends::cuda {

namespace {

// The plan in which each SelectRows' output is its input.
graph::MemoryPlan plan_without_selection(graph::Graph graph, const std::vector<uint64_t>& value_bytes) {
  std::vector<graph::ValueId> source(graph.values.size());
  std::iota(source.begin(), source.end(), 0);
  const auto selects = [](const graph::Node& node) {
    return std::holds_alternative<graph::SelectRows>(node.operation);
  };
  for (graph::Node& node : graph.nodes) {
    for (graph::ValueId& input : node.inputs) input = source[input];
    if (selects(node)) source[node.outputs[0]] = node.inputs[0];
  }
  std::erase_if(graph.nodes, selects);
  for (auto* result : {&graph.hidden, &graph.logits, &graph.carry}) {
    if (*result) *result = source[**result];
  }
  graph::MemoryPlan plan = graph::plan_memory(graph, value_bytes);
  for (size_t id = 0; id < source.size(); ++id) plan.offsets[id] = plan.offsets[source[id]];
  return plan;
}

}  // namespace

int padded_head(const graph::Cache& cache) {
  const bool latent = cache.latent_values != 0;
  const int most = latent ? kLatentHead : 512;
  if (cache.head_dim > most || cache.head_dim % 4 != 0) {
    throw InputError("heads have {} columns, and the CUDA backend needs a multiple of 4 up to {}", cache.head_dim,
                     most);
  }
  if (cache.value_dim() > value_columns(most) || cache.value_dim() % 4 != 0) {
    throw InputError("latent values have {} columns, and the CUDA backend needs a multiple of 4 up to {}",
                     cache.value_dim(), value_columns(most));
  }
  if (latent) return kLatentHead;
  return std::max(64, static_cast<int>(std::bit_ceil(static_cast<unsigned>(cache.head_dim))));
}

int vocabulary_of(const graph::Graph& graph) {
  for (const graph::Node& node : graph.nodes) {
    if (std::holds_alternative<graph::Sample>(node.operation)) return graph.values[node.inputs[0]].width;
  }
  return 0;
}

WorkLayout::WorkLayout(const graph::Graph& graph, const ProgramOptions& options) {
  const auto rows_of = [&](const graph::Value& value) -> uint64_t {
    return value.rows == graph::Rows::kTokens ? options.max_rows : options.max_outputs;
  };
  std::vector<uint64_t> value_bytes;
  value_bytes.reserve(graph.values.size());
  for (const graph::Value& value : graph.values)
    value_bytes.push_back(rows_of(value) * stride_of(value) * sizeof(float));
  graph::MemoryPlan plan = graph::plan_memory(graph, value_bytes);
  graph::MemoryPlan unselected = plan_without_selection(graph, value_bytes);
  values = std::move(plan.offsets);
  unselected_values = std::move(unselected.offsets);

  uint64_t staged_columns = 0, query_columns = 0;
  // What one ordered row may need, since its splits do not thin out as the batch grows.
  uint64_t row_partial_bytes = kOrderedSplitRows * sizeof(float), row_counters = 0;
  for (const graph::Node& node : graph.nodes) {
    if (std::holds_alternative<graph::Linear>(node.operation)) {
      staged_columns = std::max<uint64_t>(staged_columns, round_up(graph.values[node.inputs[0]].width, kSliceColumns));
    } else if (const auto* attention = std::get_if<graph::Attention>(&node.operation)) {
      const graph::Cache& cache = graph.caches[attention->cache];
      const int head = padded_head(cache);
      query_columns = std::max<uint64_t>(query_columns, attention->heads * head);
      const uint64_t split_heads = std::max(kOrderedSplitHeads, attention->heads);
      row_partial_bytes = std::max(row_partial_bytes, split_heads * decode_partial_floats(head) * sizeof(float));
      row_counters = std::max<uint64_t>(row_counters, attention->heads);
    }
  }
  constexpr uint64_t kAlignment = 1024;

  const uint64_t tokens = padded_tokens(std::max(options.max_rows, options.max_outputs));
  const uint64_t outputs = options.max_outputs, vocabulary = vocabulary_of(graph);
  const auto take = [this](uint64_t size) { return std::exchange(bytes, bytes + round_up(size, kAlignment)); };
  take(std::max(plan.bytes, unselected.bytes));
  step = take(max_step_bytes(options, static_cast<int>(graph.caches.size())));
  staged = take(tokens * staged_columns * 2);
  experts = take(expert_scratch_bytes(graph, options));  // cleared with what is staged
  staged_unscale = take(tokens * sizeof(float));
  rotated_queries = take(std::max(options.max_rows, options.max_outputs) * query_columns * 2);
  const auto generated_rows = std::min<uint64_t>(options.max_rows, uint64_t{kMaxGeneratedRows} * options.max_spans);
  const uint64_t ordered_rows = options.batch_invariant ? std::max(generated_rows, outputs) : 0;
  segment_unscale = take(ordered_rows * kMatmulMaxSplits * sizeof(float));
  partials = take(std::max<uint64_t>(kPartialBytes, ordered_rows * row_partial_bytes));
  counters = take(std::max<uint64_t>(kCounters, ordered_rows * row_counters) * sizeof(uint32_t));
  steering = take(max_steering_bytes(options.max_outputs, vocabulary_of(graph)));
  summaries = take(outputs * ceil_div(vocabulary, kSampleChunk) * sizeof(ChunkSummary));
  candidates = take(candidates_bytes(outputs, vocabulary));
  sampled = take(outputs * sizeof(int32_t));
  delta_records = take(delta_record_bytes(graph, options));
}

Workspace::Workspace(gpu::Device& device, const graph::Graph& graph, const ProgramOptions& options)
    : layout_(graph, options), work_(gpu::make_buffer(device, layout_.bytes)) {
  device.fill(address(&WorkLayout::counters), 0, layout_.steering - layout_.counters);
  // A matmul reads whole blocks of tokens.
  if (const uint64_t bytes = layout_.staged_unscale - layout_.staged)
    device.fill(address(&WorkLayout::staged), 0, bytes);
  for (size_t cache = 0; cache < graph.caches.size(); ++cache) {
    layer_bytes_.push_back(options.pages[cache] * layer_page_bytes(graph.caches[cache]));
    // Attention multiplies unused slots by zero, so they must be finite.
    pools_.push_back(gpu::make_zeroed_buffer(device, layer_bytes_.back() * graph.caches[cache].layers));
  }
  const size_t step_bytes = max_step_bytes(options, static_cast<int>(graph.caches.size()));
  for (int slot = 0; slot < kSlots; ++slot) {
    step_data_[slot] = gpu::make_pinned(device, step_bytes);
    std::memset(step_data(slot), 0, step_bytes);
    results_[slot] = gpu::make_pinned(device, results_bytes(options.max_outputs));
  }
}

}  // namespace ridge::backends::cuda
