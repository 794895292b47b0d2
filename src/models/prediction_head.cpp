#include "models/prediction_head.h"

#include <algorithm>

#include "base/error.h"
#include "models/architectures/architectures.h"

namespace ridge::models {
namespace {

std::vector<graph::Node>::iterator writer_of(graph::Graph& graph, graph::ValueId value) {
  return std::ranges::find_if(graph.nodes, [&](const graph::Node& node) { return node.outputs == std::vector{value}; });
}

// The graph normalises only the rows that it selects.
void carry_hidden_rows(graph::Graph& graph) {
  graph::Node norm = *writer_of(graph, graph.hidden.value());
  const auto select = writer_of(graph, norm.inputs[0]);
  graph.carry = static_cast<graph::ValueId>(graph.values.size());
  graph.values.push_back(graph::Value(graph.values[select->inputs[0]]));
  graph.nodes.insert(select, {norm.name + ".all", norm.operation, select->inputs, {*graph.carry}});
}

}  // namespace

Model take_prediction_head(Model& model) {
  const std::string name(model.file.architecture());
  if (name != "qwen35" && name != "qwen35moe") {
    throw InputError("--draft mtp needs a qwen35 or qwen35moe model, and this is {}; --draft ngram needs no head",
                     name);
  }
  Model head{.file = model.file, .layer_starts = {0}};
  Net net(head, {});
  const Layer layer{net.config.layers, model.file.source(), net.keys, net.config, net.config.shapes.back(),
                    net.rope,          net.weights};
  if (!layer.has("nextn.eh_proj")) {
    throw InputError("{} has no multi-token prediction head: it lacks {}nextn.eh_proj.weight; --draft ngram needs none",
                     model.file.path().string(), layer.prefix());
  }
  net.b.set_scope(layer.prefix());
  build_qwen35_head(net, layer);
  head.graph = std::move(net.b).finish();
  carry_hidden_rows(model.graph);
  return head;
}

}  // namespace ridge::models
