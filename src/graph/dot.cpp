#include "graph/dot.h"

#include <fmt/core.h>

#include <array>
#include <vector>

#include "graph/inspect.h"

namespace ridge::graph {
namespace {

// For the inside of a quoted string.
std::string escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c == '\n' ? ' ' : c;
  }
  return result;
}

std::string_view without_layer(std::string_view name) {
  constexpr std::string_view kLayer = "blk.";
  return name.starts_with(kLayer) ? name.substr(name.find('.', kLayer.size()) + 1) : name;
}

std::string label_of(const Node& node) {
  std::string label = fmt::format("{}\\n{}", escaped(node.name), operation_text(node));
  for (const Weight weight : weights_of(node)) {
    if (weight->rows() == 1) continue;
    label += fmt::format("\\n{} x {} {}", weight->rows(), weight->columns(), quant::info(weight->type).name);
  }
  return label;
}

std::string_view fill_of(const Node& node) {
  if (std::holds_alternative<Linear>(node.operation)) return "#dbeafe";
  return std::holds_alternative<Attention>(node.operation) ? "#ffedd5" : "#f1f5f9";
}

std::string cluster_of(const TitledGraph& titled, size_t number) {
  const Graph& graph = *titled.graph;
  std::string text = fmt::format("  subgraph cluster_{} {{\n    label=\"{}: {} nodes\";\n", number,
                                 escaped(titled.title), graph.nodes.size());
  std::vector<size_t> writers(graph.values.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    const Node& node = graph.nodes[index];
    text += fmt::format("    g{}n{} [label=\"{}\", fillcolor=\"{}\"];\n", number, index, label_of(node), fill_of(node));
    for (const ValueId input : node.inputs) {
      text += fmt::format("    g{0}n{1} -> g{0}n{2} [label=\" {3}\"];\n", number, writers[input], index,
                          graph.values[input].width);
    }
    for (const ValueId output : node.outputs) writers[output] = index;
  }
  return text + "  }\n";
}

}  // namespace

std::string_view operation_name(const Node& node) {
  constexpr std::array kNames = {"embed",       "receive",   "rms_norm",    "add",     "gate",
                                 "linear",      "attention", "select_rows", "sample",  "embed_position",
                                 "layer_norm",  "scale",     "activate",    "columns", "join",
                                 "head_linear", "experts",   "delta_net",   "exchange"};
  static_assert(kNames.size() == std::variant_size_v<Operation>, "each operation has its name here, in order");
  return kNames[node.operation.index()];
}

std::string operation_text(const Node& node) {
  const auto* linear = std::get_if<Linear>(&node.operation);
  if (linear == nullptr) return std::string(operation_name(node));
  std::string text = linear->norm ? "norm + " : "";
  text += linear->parts.size() > 1 ? fmt::format("{} linear", linear->parts.size()) : "linear";
  if (linear->gate) text += linear->gate == Activation::kSilu ? " + silu gate" : " + gelu gate";
  return linear->residual ? text + " + residual" : text;
}

std::string role_of(const Node& node) {
  const auto* linear = std::get_if<Linear>(&node.operation);
  if (linear == nullptr) return std::string(without_layer(node.name));
  std::string role;
  for (const Projection& part : linear->parts) {
    std::string_view name = without_layer(part.matrix->name);
    name = name.substr(0, name.rfind(".weight"));
    // A tied head multiplies by the embedding's table.
    role += fmt::format("{}{}", role.empty() ? "" : "+", name == "token_embd" ? "output" : name);
  }
  return role;
}

std::string to_dot(std::span<const TitledGraph> graphs) {
  std::string text =
      "digraph model {\n  graph [fontname=\"sans-serif\"];\n  edge [fontname=\"sans-serif\", fontsize=9];\n"
      "  node [shape=box, style=\"rounded,filled\", fontname=\"sans-serif\", fontsize=10];\n";
  for (size_t number = 0; number < graphs.size(); ++number) text += cluster_of(graphs[number], number);
  return text + "}\n";
}

}  // namespace ridge::graph
