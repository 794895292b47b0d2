#include "graph/inspect.h"

#include <unordered_set>

#include "graph/split.h"

namespace ridge::graph {

std::vector<Weight> weights_of(const Node& node) {
  std::vector<Weight> weights;
  const auto add_norm = [&](const std::optional<Norm>& norm) {
    if (norm) weights.push_back(norm->gain);
  };
  if (const auto* embed = std::get_if<Embed>(&node.operation)) {
    weights.push_back(embed->table);
  } else if (const auto* rms_norm = std::get_if<RmsNorm>(&node.operation)) {
    add_norm(rms_norm->norm);
  } else if (const auto* linear = std::get_if<Linear>(&node.operation)) {
    add_norm(linear->norm);
    for (const Projection& part : linear->parts) {
      weights.push_back(part.matrix);
      if (part.bias != nullptr) weights.push_back(part.bias);
    }
  } else if (const auto* attention = std::get_if<Attention>(&node.operation)) {
    add_norm(attention->query_norm);
    add_norm(attention->key_norm);
    add_norm(attention->value_norm);
    weights.push_back(attention->sinks);
  } else if (const auto* positions = std::get_if<EmbedPosition>(&node.operation)) {
    weights = {positions->table};
  } else if (const auto* layer_norm = std::get_if<LayerNorm>(&node.operation)) {
    weights = {layer_norm->norm.gain, layer_norm->bias};
  } else if (const auto* heads = std::get_if<HeadLinear>(&node.operation)) {
    weights = {heads->matrices};
  } else if (const auto* experts = std::get_if<Experts>(&node.operation)) {
    weights = {experts->routing.expert_scales, experts->routing.choice_bias};
    add_norm(experts->norm);
    for (const Projection& part : {experts->router.value_or(Projection{}), experts->gate, experts->up, experts->down}) {
      weights.insert(weights.end(), {part.matrix, part.bias});
    }
  } else if (const auto* delta = std::get_if<DeltaNet>(&node.operation)) {
    weights = {delta->convolution, delta->decay, delta->alpha_bias, delta->norm.gain};
  }
  std::erase(weights, nullptr);
  return weights;
}

uint64_t weight_bytes(const Node& node) {
  uint64_t bytes = 0;
  for (const Weight weight : weights_of(node)) bytes += weight->bytes();
  return bytes;
}

std::vector<Weight> weights_of(const Graph& graph) {
  std::vector<Weight> weights;
  std::unordered_set<Weight> seen;
  for (const Node& node : graph.nodes) {
    for (const Weight weight : weights_of(node)) {
      if (seen.insert(weight).second) weights.push_back(weight);
    }
  }
  return weights;
}

std::vector<std::vector<int>> readers_of(const Graph& graph) {
  std::vector<std::vector<int>> readers(graph.values.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId input : graph.nodes[index].inputs) readers[input].push_back(index);
  }
  return readers;
}

bool is_result(const Graph& graph, ValueId value) {
  return graph.hidden == value || graph.logits == value || graph.carry == value;
}

bool runs_on_outputs(const Graph& graph, const Node& node) {
  if (std::holds_alternative<Exchange>(node.operation)) return exchanged_value(graph, node).rows == Rows::kOutputs;
  return node.outputs.empty() || graph.values[node.outputs.front()].rows == Rows::kOutputs;
}

void drop_unwritten_values(Graph& graph) {
  std::vector<ValueId> renumbered(graph.values.size(), -1);
  std::vector<Value> kept;
  for (Node& node : graph.nodes) {
    for (ValueId& input : node.inputs) input = renumbered[input];
    for (ValueId& output : node.outputs) {
      renumbered[output] = static_cast<ValueId>(kept.size());
      kept.push_back(graph.values[output]);
      output = renumbered[output];
    }
  }
  for (std::optional<ValueId>* result : {&graph.hidden, &graph.logits, &graph.carry}) {
    if (*result) *result = renumbered[**result] < 0 ? std::nullopt : std::optional(renumbered[**result]);
  }
  graph.values = std::move(kept);
}

}  // namespace ridge::graph
