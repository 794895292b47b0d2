#include "backends/cuda/expert_graph.h"

#include <algorithm>

#include "graph/inspect.h"

namespace ridge::backends::cuda {
namespace {

int writer_of(const graph::Graph& graph, graph::ValueId value, int before) {
  while (std::ranges::count(graph.nodes[--before].outputs, value) == 0) {
  }
  return before;
}

bool same_norm(const std::optional<graph::Norm>& a, const std::optional<graph::Norm>& b) {
  return a && b ? a->gain == b->gain && a->epsilon == b->epsilon : !a && !b;
}

// Walks back from an Experts node through values that have a single reader.
class Trail {
 public:
  Trail(const graph::Graph& graph, int start) : graph_(graph), start_(start) {}

  // The operation that writes `value`, if it has this type and nothing else needs it. Its node joins the trail.
  template <class Operation>
  const Operation* follow(graph::ValueId value) {
    const int index = writer_of(graph_, value, start_);
    const graph::Node& node = graph_.nodes[index];
    const auto* operation = std::get_if<Operation>(&node.operation);
    if (operation == nullptr || node.outputs.size() != 1 || node.on_host || graph::is_result(graph_, value))
      return nullptr;
    int64_t readers = 0;
    for (size_t later = index + 1; later < graph_.nodes.size(); ++later) {
      readers += std::ranges::count(graph_.nodes[later].inputs, value);
    }
    if (readers != 1) return nullptr;
    nodes.push_back(index);
    return operation;
  }

  // Of the node that joined last.
  graph::ValueId input(int index) const { return graph_.nodes[nodes.back()].inputs[index]; }

  std::vector<int> nodes;

 private:
  const graph::Graph& graph_;
  int start_;
};

// Returns the index that the Experts node then has.
int unfuse_router(graph::Graph& graph, int index) {
  graph::Node& node = graph.nodes[index];
  auto& experts = std::get<graph::Experts>(node.operation);
  const auto logits = static_cast<graph::ValueId>(graph.values.size());
  graph.values.push_back({static_cast<int>(experts.router->matrix->rows()), graph.values[node.inputs[0]].rows});
  graph::Node router{node.name + ".router",
                     graph::Linear{.parts = {*experts.router}, .norm = experts.norm},
                     {node.inputs[0]},
                     {logits},
                     node.device};
  experts.router.reset();
  node.inputs.insert(node.inputs.begin() + 1, logits);
  graph.nodes.insert(graph.nodes.begin() + index, std::move(router));
  return index + 1;
}

// Makes the router, which is the node before `index`, a part of the Linear that gives `logit`, if they are alike.
bool join_router(graph::Graph& graph, int index, graph::ValueId logit) {
  graph::Node& node = graph.nodes[writer_of(graph, logit, index)];
  const graph::Node& router_node = graph.nodes[index - 1];
  const auto& router = std::get<graph::Linear>(router_node.operation);
  auto* linear = std::get_if<graph::Linear>(&node.operation);
  if (linear == nullptr || linear->parts.size() != 1 || node.on_host || node.inputs != router_node.inputs ||
      !same_norm(linear->norm, router.norm)) {
    return false;
  }
  linear->parts.insert(linear->parts.begin(), router.parts[0]);
  node.outputs.insert(node.outputs.begin(), router_node.outputs[0]);
  node.name = router_node.name + "+" + node.name;
  graph.nodes.erase(graph.nodes.begin() + index - 1);
  return true;
}

}  // namespace

bool has_one_gate_stack(const graph::Experts& experts) {
  using enum graph::Activation;
  const graph::Activation activation = experts.activation;
  return experts.gate.matrix->type == experts.up.matrix->type &&
         (activation == kSilu || activation == kGeluTanh || activation == kClampedSwish);
}

std::optional<SharedExpert> find_shared_expert(const graph::Graph& graph, int index) {
  const graph::Node& node = graph.nodes[index];
  const auto& experts = std::get<graph::Experts>(node.operation);
  if (!experts.residual || node.on_host) return std::nullopt;
  Trail trail(graph, index);
  SharedExpert shared;
  shared.down = trail.follow<graph::Linear>(node.inputs[2]);
  if (shared.down == nullptr || shared.down->gate || shared.down->norm) return std::nullopt;
  if (shared.down->residual) shared.residual = trail.input(1);
  graph::ValueId inner = trail.input(0);
  if (const auto* scaling = trail.follow<graph::Gate>(inner)) {
    shared.logit = trail.input(0);
    inner = trail.input(1);
    // The kernel scales after the last projection, and so would scale a bias too.
    if (scaling->activation != graph::Activation::kSigmoid || graph.values[*shared.logit].width != 1 ||
        shared.down->parts[0].bias != nullptr) {
      return std::nullopt;
    }
  }
  shared.gate = trail.follow<graph::Linear>(inner);
  if (shared.gate == nullptr || !shared.gate->gate || trail.input(0) != node.inputs[0] ||
      !same_norm(shared.gate->norm, experts.norm)) {
    return std::nullopt;
  }
  shared.nodes = std::move(trail.nodes);
  return shared;
}

graph::Graph lower_experts(graph::Graph graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const auto* experts = std::get_if<graph::Experts>(&graph.nodes[index].operation);
    if (experts == nullptr) continue;
    const bool fused = experts->router.has_value();
    if (fused) index = unfuse_router(graph, index);
    const std::optional<SharedExpert> shared = find_shared_expert(graph, index);
    if (!shared) continue;
    if (shared->residual) graph.nodes[index].inputs.push_back(*shared->residual);
    if (!shared->logit) continue;
    graph.nodes[index].inputs.push_back(*shared->logit);
    if (fused && join_router(graph, index, *shared->logit)) --index;
  }
  return graph;
}

}  // namespace ridge::backends::cuda
