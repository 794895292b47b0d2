#include "graph/fusion.h"

#include <algorithm>
#include <map>

#include "graph/inspect.h"

namespace ridge::graph {
namespace {

// Each rule looks at one node and may absorb others, which then are only marked, so that indices hold for a pass.
class Fuser {
 public:
  using Rule = void (Fuser::*)(int index);

  explicit Fuser(Graph graph) : graph_(std::move(graph)) {}

  void apply(Rule rule) {
    readers_ = readers_of(graph_);
    writer_.assign(graph_.values.size(), -1);
    absorbed_.assign(graph_.nodes.size(), false);
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      for (const ValueId output : graph_.nodes[index].outputs) writer_[output] = index;
    }
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      if (!absorbed_[index]) (this->*rule)(index);
    }
    std::vector<Node> kept;
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      if (!absorbed_[index]) kept.push_back(std::move(graph_.nodes[index]));
    }
    graph_.nodes = std::move(kept);
  }

  void fuse_gate(int index) {
    Node& node = graph_.nodes[index];
    const auto* gate = std::get_if<Gate>(&node.operation);
    if (gate == nullptr) return;
    const Node* first = private_projection(node.inputs[0], node);
    const Node* second = private_projection(node.inputs[1], node);
    if (first == nullptr || second == nullptr || first->inputs != second->inputs) return;
    if (part(*first).matrix->rows() != part(*second).matrix->rows()) return;
    Linear fused{.parts = {part(*first), part(*second)}, .gate = gate->activation};
    absorbed_[writer_[node.inputs[0]]] = absorbed_[writer_[node.inputs[1]]] = true;
    node.operation = std::move(fused);
    node.on_host = first->on_host;
    node.inputs = first->inputs;
  }

  void fuse_residual(int index) {
    Node& node = graph_.nodes[index];
    if (!std::holds_alternative<Add>(node.operation)) return;
    for (const int side : {1, 0}) {
      const Node* source = private_writer(node.inputs[side], node);
      std::optional<Operation> fused = source == nullptr ? std::nullopt : with_residual(*source);
      if (!fused) continue;
      absorbed_[writer_[node.inputs[side]]] = true;
      const ValueId residual = node.inputs[1 - side];
      node.operation = std::move(*fused);
      node.on_host = source->on_host;
      node.inputs = source->inputs;
      node.inputs.push_back(residual);
      return;
    }
  }

  void fuse_scale(int index) {
    Node& node = graph_.nodes[index];
    const auto* scale = std::get_if<Scale>(&node.operation);
    const Node* source = scale == nullptr || scale->cap != 0 ? nullptr : private_writer(node.inputs[0], node);
    const auto* norm = source == nullptr ? nullptr : std::get_if<RmsNorm>(&source->operation);
    if (norm == nullptr || !norm->residual) return;
    absorbed_[writer_[node.inputs[0]]] = true;
    node.operation = RmsNorm{norm->norm, true, norm->scale * scale->factor};
    node.inputs = source->inputs;
  }

  void fuse_router(int index) {
    Node& node = graph_.nodes[index];
    auto* experts = std::get_if<Experts>(&node.operation);
    if (experts == nullptr || experts->router || experts->norm) return;
    const Node* router = private_projection(node.inputs[1], node);
    if (router == nullptr || router->inputs[0] != node.inputs[0]) return;
    absorbed_[writer_[node.inputs[1]]] = true;
    experts->router = part(*router);
    node.inputs.erase(node.inputs.begin() + 1);
  }

  void fuse_siblings(int index) {
    Node& node = graph_.nodes[index];
    if (!is_plain_projection(node)) return;
    auto& parts = std::get<Linear>(node.operation).parts;
    for (const int reader : readers_[node.inputs[0]]) {
      const Node& sibling = graph_.nodes[reader];
      if (reader <= index || absorbed_[reader] || std::ssize(parts) == kMaxParts) continue;
      if (sibling.device != node.device || sibling.on_host != node.on_host || !is_plain_projection(sibling)) continue;
      parts.push_back(part(sibling));
      node.outputs.push_back(sibling.outputs[0]);
      node.name += "+" + sibling.name;
      absorbed_[reader] = true;
    }
  }

  // Every reader repeats the norm, which costs less than a pass of its own.
  void fuse_norm(int index) {
    const Node& node = graph_.nodes[index];
    const auto* rms_norm = std::get_if<RmsNorm>(&node.operation);
    if (rms_norm == nullptr || rms_norm->residual) return;
    const ValueId normed = node.outputs[0];
    const auto can_fold = [&](int reader_index) {
      Node& reader = graph_.nodes[reader_index];
      const std::optional<Norm>* norm = norm_of(reader);
      return norm != nullptr && !*norm && reader.device == node.device && reader.inputs[0] == normed &&
             std::ranges::count(reader.inputs, normed) == 1;
    };
    if (is_result(graph_, normed) || rms_norm->norm.gain->columns() != graph_.values[normed].width) return;
    if (readers_[normed].empty() || !std::ranges::all_of(readers_[normed], can_fold)) return;
    for (const int reader : readers_[normed]) {
      *norm_of(graph_.nodes[reader]) = rms_norm->norm;
      graph_.nodes[reader].inputs[0] = node.inputs[0];
    }
    absorbed_[index] = true;
  }

  Graph finish() && {
    drop_unwritten_values(graph_);
    return std::move(graph_);
  }

 private:
  static bool is_plain_projection(const Node& node) {
    const auto* linear = std::get_if<Linear>(&node.operation);
    return linear != nullptr && linear->parts.size() == 1 && !linear->norm && !linear->residual;
  }

  // The node's operation with a residual as one more input, if it can take one.
  static std::optional<Operation> with_residual(const Node& node) {
    if (is_plain_projection(node)) return Linear{.parts = {part(node)}, .residual = true};
    if (const auto* norm = std::get_if<RmsNorm>(&node.operation); norm != nullptr && !norm->residual) {
      return RmsNorm{norm->norm, true};
    }
    if (const auto* experts = std::get_if<Experts>(&node.operation); experts != nullptr && !experts->residual) {
      Experts fused = *experts;
      fused.residual = true;
      return fused;
    }
    return std::nullopt;
  }

  // Null for an operation that cannot normalise its input.
  static std::optional<Norm>* norm_of(Node& node) {
    if (auto* linear = std::get_if<Linear>(&node.operation)) return &linear->norm;
    if (auto* experts = std::get_if<Experts>(&node.operation)) return &experts->norm;
    return nullptr;
  }

  static Projection part(const Node& node) { return std::get<Linear>(node.operation).parts[0]; }

  // The node that writes `value`, if `reader` alone needs it.
  const Node* private_writer(ValueId value, const Node& reader) const {
    if (readers_[value].size() != 1 || is_result(graph_, value)) return nullptr;
    const Node& node = graph_.nodes[writer_[value]];
    return node.device == reader.device ? &node : nullptr;
  }

  const Node* private_projection(ValueId value, const Node& reader) const {
    const Node* node = private_writer(value, reader);
    return node != nullptr && is_plain_projection(*node) ? node : nullptr;
  }

  Graph graph_;
  std::vector<std::vector<int>> readers_;
  std::vector<int> writer_;
  std::vector<bool> absorbed_;
};

// Whether the node can run on any subset of a step's rows, and leaves nothing behind for later steps.
bool is_row_wise(const Node& node) {
  if (const auto* attention = std::get_if<Attention>(&node.operation)) return attention->borrows;
  return !node.inputs.empty() && !std::holds_alternative<DeltaNet>(node.operation);
}

}  // namespace

Graph fuse(const Graph& graph) {
  Fuser fuser(graph);
  for (const Fuser::Rule rule : {&Fuser::fuse_gate, &Fuser::fuse_router, &Fuser::fuse_residual, &Fuser::fuse_scale,
                                 &Fuser::fuse_siblings, &Fuser::fuse_norm}) {
    fuser.apply(rule);
  }
  return std::move(fuser).finish();
}

Graph select_rows_early(const Graph& graph) {
  const auto is_select = [](const Node& node) { return std::holds_alternative<SelectRows>(node.operation); };
  if (graph.carry || std::ranges::count_if(graph.nodes, is_select) != 1) return graph;
  const auto select = std::ranges::find_if(graph.nodes, is_select);
  auto tail = select;
  while (is_row_wise(tail[-1]) && tail[-1].device == select->device) --tail;

  Graph result = graph;
  result.nodes.assign(graph.nodes.begin(), tail);
  std::map<ValueId, ValueId> selected;
  for (const Node& earlier : std::vector(result.nodes)) {
    for (const ValueId value : earlier.outputs) {
      const auto reads = [&](const Node& node) { return std::ranges::count(node.inputs, value) != 0; };
      if (std::none_of(tail, select + 1, reads)) continue;
      selected[value] = static_cast<ValueId>(result.values.size());
      result.values.push_back({graph.values[value].width, Rows::kOutputs});
      result.nodes.push_back({earlier.name + ".select", SelectRows{}, {value}, {selected[value]}, select->device});
    }
  }
  const auto resolve = [&](ValueId value) {
    if (value == select->outputs[0]) value = select->inputs[0];
    return selected.contains(value) ? selected[value] : value;
  };
  for (auto node = tail; node != graph.nodes.end(); ++node) {
    if (node == select) continue;
    Node& moved = result.nodes.emplace_back(*node);
    for (ValueId& input : moved.inputs) input = resolve(input);
    for (const ValueId output : moved.outputs) result.values[output].rows = Rows::kOutputs;
  }
  if (result.hidden) result.hidden = resolve(*result.hidden);
  drop_unwritten_values(result);
  return result;
}

}  // namespace ridge::graph
