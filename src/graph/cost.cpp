#include "graph/cost.h"

#include <algorithm>
#include <cmath>

#include "graph/inspect.h"
#include "graph/split.h"

namespace ridge::graph {
namespace {

constexpr double kNormFlops = 4;        // for each value: square, sum, scale, gain
constexpr double kActivationFlops = 5;  // for each value, with the exponential as one

// The keys that the first `rows` positions of a sequence attend to, in all.
double attended_keys(double rows, double window) {
  const double growing = window == 0 ? rows : std::min(rows, window);
  return growing * (growing + 1) / 2 + (rows - growing) * window;
}

// `share` is the part of the step's rows that attend.
void add_attention(const Attention& attention, const Cache& cache, const StepShape& shape, double share, Cost& cost) {
  for (const auto& [position, rows] : shape.spans) {
    const int64_t first = cache.window == 0 ? 0 : std::max<int64_t>(0, position - cache.window + 1);
    const double pairs = attention.causal
                             ? attended_keys(position + rows, cache.window) - attended_keys(position, cache.window)
                             : static_cast<double>(rows * rows);
    cost.cache_bytes += static_cast<double>(position + rows - first) * token_bytes(cache);
    cost.flops += 2 * share * pairs * attention.heads * (cache.head_dim + cache.value_dim());
  }
}

double linear_flops_per_row(const Linear& linear) {
  const auto columns = static_cast<double>(linear.parts[0].matrix->columns());
  const auto outputs = static_cast<double>(linear.parts[0].matrix->rows());
  double flops = (linear.norm ? kNormFlops * columns : 0) + (linear.gate ? kActivationFlops * outputs : 0) +
                 (linear.residual ? outputs : 0);
  for (const Projection& part : linear.parts) {
    flops += (2 * columns + (part.bias != nullptr ? 1 : 0)) * part.matrix->rows();
  }
  return flops;
}

double values_of(Weight weight) { return static_cast<double>(weight->rows() * weight->columns()); }

// The chance that some row picks a given one of `count` experts.
double picked_share(const Experts& experts, double count, double rows) {
  return 1 - std::pow(1 - experts.routing.used / count, rows);
}

// `count` is of the experts to pick from, of which the stacks may hold only some.
double experts_flops_per_row(const Experts& experts, double count) {
  const double expert = 3 * values_of(experts.down.matrix) / count;
  const auto width = static_cast<double>(experts.up.matrix->columns());
  return 2 * experts.routing.used * expert + (experts.router ? linear_flops_per_row({{*experts.router}}) : 0) +
         (experts.norm ? kNormFlops * width : 0) + (experts.residual ? width : 0);
}

// The bytes of the experts that no row picks.
double unread_bytes(const Experts& experts, double count, double rows) {
  double bytes = 0;
  for (const Projection& part : {experts.gate, experts.up, experts.down}) {
    bytes += static_cast<double>(part.matrix->bytes() + (part.bias != nullptr ? part.bias->bytes() : 0));
  }
  return bytes * (1 - picked_share(experts, count, rows));
}

double flops_per_row(const Graph& graph, const Node& node) {
  if (const auto* linear = std::get_if<Linear>(&node.operation)) return linear_flops_per_row(*linear);
  const double width = node.inputs.empty() ? 0 : graph.values[node.inputs[0]].width;
  const Operation& operation = node.operation;
  if (const auto* experts = std::get_if<Experts>(&operation))
    return experts_flops_per_row(*experts, routed_experts(graph, node));
  if (const auto* heads = std::get_if<HeadLinear>(&operation)) return 2 * values_of(heads->matrices);
  if (const auto* net = std::get_if<DeltaNet>(&operation)) {
    // For each number of the state: its decay, and a multiply-add each to read, update and query it.
    return 7.0 * net->value_heads * net->key_dim * net->value_dim + 2 * values_of(net->convolution);
  }
  if (const auto* norm = std::get_if<RmsNorm>(&operation))
    return (kNormFlops + (norm->residual ? 1 : 0) + (norm->scale != 1 ? 1 : 0)) * width;
  if (std::holds_alternative<LayerNorm>(operation)) return (kNormFlops + 3) * width;
  if (std::holds_alternative<Add>(operation) || std::holds_alternative<Scale>(operation)) return width;
  if (std::holds_alternative<Gate>(operation)) return kActivationFlops * graph.values[node.outputs[0]].width;
  if (std::holds_alternative<Activate>(operation) || std::holds_alternative<Sample>(operation)) {
    return kActivationFlops * width;
  }
  return 0;
}

}  // namespace

double token_bytes(const Cache& cache) {
  const quant::TypeInfo& type = quant::info(cache.type == CacheType::kQ8_0 ? quant::Type::kQ8_0 : quant::Type::kF16);
  return static_cast<double>(cache.token_values()) * type.block_bytes / type.block_values;
}

double experts_touched(const Experts& experts, double rows) {
  const auto count = static_cast<double>(experts.down.matrix->shape[2]);
  return count * picked_share(experts, count, rows);
}

int64_t StepShape::rows() const {
  int64_t total = 0;
  for (const Span& span : spans) total += span.rows;
  return total;
}

Cost& Cost::operator+=(const Cost& other) {
  weight_bytes += other.weight_bytes;
  cache_bytes += other.cache_bytes;
  activation_bytes += other.activation_bytes;
  flops += other.flops;
  return *this;
}

Cost node_cost(const Graph& graph, const Node& node, const StepShape& shape) {
  const auto rows = static_cast<double>(runs_on_outputs(graph, node) ? shape.outputs : shape.rows());
  if (rows == 0) return {};
  Cost cost{.flops = rows * flops_per_row(graph, node)};
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const ValueId value : *values) cost.activation_bytes += rows * graph.values[value].width * sizeof(float);
  }
  if (std::holds_alternative<Embed>(node.operation) || std::holds_alternative<EmbedPosition>(node.operation)) {
    cost.weight_bytes = rows * weights_of(node).front()->row_bytes();
    return cost;
  }
  cost.weight_bytes = static_cast<double>(weight_bytes(node));
  if (const auto* attention = std::get_if<Attention>(&node.operation)) {
    add_attention(*attention, graph.caches[attention->cache], shape, rows / static_cast<double>(shape.rows()), cost);
  } else if (const auto* experts = std::get_if<Experts>(&node.operation)) {
    cost.weight_bytes -= unread_bytes(*experts, routed_experts(graph, node), rows);
  } else if (const auto* net = std::get_if<DeltaNet>(&node.operation)) {
    cost.cache_bytes = 2.0 * static_cast<double>(std::ssize(shape.spans) * net->state_values()) * sizeof(float);
  }
  return cost;
}

Cost step_cost(const Graph& graph, const StepShape& shape) {
  Cost total;
  for (const Node& node : graph.nodes) total += node_cost(graph, node, shape);
  return total;
}

double limit_seconds(const Graph& graph, const StepShape& shape, double bytes_per_s, double flops_per_s) {
  double seconds = 0;
  for (const Node& node : graph.nodes) {
    const Cost cost = node_cost(graph, node, shape);
    seconds += std::max(bytes_per_s > 0 ? cost.memory_bytes() / bytes_per_s : 0,
                        flops_per_s > 0 ? cost.flops / flops_per_s : 0);
  }
  return seconds;
}

}  // namespace ridge::graph
