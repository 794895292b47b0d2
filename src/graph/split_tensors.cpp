#include <algorithm>

#include "base/arithmetic.h"
#include "graph/split.h"
#include "graph/tensor_plan.h"

namespace ridge::graph {
namespace {

// Writes one rank's graph. A sum waits until a node needs the whole value, so that a residual, a shared expert and the
// routed ones all travel in one.
class ShareWriter {
 public:
  ShareWriter(const Graph& whole, int rank, int ranks, ShareUse use)
      : whole_(whole), rank_(rank), ranks_(ranks), views_(use), held_(whole.values.size()) {
    graph_.caches = whole.caches;
  }

  Share write() && {
    const TensorPlan plan = plan_tensors(whole_, ranks_);
    for (size_t index = 0; index < whole_.nodes.size(); ++index) write(whole_.nodes[index], plan.nodes[index]);
    if (whole_.hidden) graph_.hidden = whole(*whole_.hidden);
    if (whole_.carry) graph_.carry = whole(*whole_.carry);
    if (rank_ != 0) graph_.hidden.reset();
    return views_.share(std::move(graph_));
  }

 private:
  using NodePlan = TensorPlan::NodePlan;

  enum class Form { kWhole, kColumns, kTerm };

  // What this rank has of one of the model's values.
  struct Held {
    ValueId id = -1;
    Form form = Form::kWhole;
    std::string name;  // of its node
  };

  int width(ValueId id) const { return graph_.values[id].width; }

  ValueId append(std::string name, Operation operation, std::vector<ValueId> inputs, Value value) {
    const auto id = static_cast<ValueId>(graph_.values.size());
    graph_.values.push_back(value);
    graph_.nodes.push_back({std::move(name), std::move(operation), std::move(inputs), {id}});
    return id;
  }

  ValueId columns(const std::string& name, ValueId id, Run run) {
    if (run.count == width(id)) return id;
    return append(name + ".part", Columns{run.first}, {id}, {run.count, graph_.values[id].rows});
  }

  ValueId join(const std::string& name, ValueId a, ValueId b) {
    return append(name + ".join", Join{}, {a, b}, {width(a) + width(b), graph_.values[a].rows});
  }

  ValueId whole(ValueId value) {
    Held& held = held_[value];
    if (held.form == Form::kTerm) {
      held.id = append(held.name + ".sum", Exchange{ExchangeKind::kSum}, {held.id}, whole_.values[value]);
      held.form = Form::kWhole;
    }
    return held.id;
  }

  ValueId part(ValueId value, const Cut& cut) {
    const ValueId id = whole(value);
    if (cut.empty() || held_[value].form == Form::kColumns) return id;
    const std::string& name = held_[value].name;
    ValueId result = columns(name, id, cut[rank_][0]);
    for (const Run& run : std::span(cut[rank_]).subspan(1)) result = join(name, result, columns(name, id, run));
    return result;
  }

  void write(const Node& source, const NodePlan& plan) {
    if (std::holds_alternative<Sample>(source.operation)) return sample(source, plan.inputs[0]);
    if (std::holds_alternative<Add>(source.operation) && plan.output.empty() && add_to_term(source)) return;
    Node node = source;
    for (size_t i = 0; i < node.inputs.size(); ++i) node.inputs[i] = part(source.inputs[i], plan.inputs[i]);
    Value value = whole_.values[source.outputs[0]];
    if (!plan.output.empty()) value.width = total(plan.output[rank_]);
    const bool is_term = !plan.inner.empty() || !plan.experts.empty();
    const Form form = is_term ? Form::kTerm : plan.output.empty() ? Form::kWhole : Form::kColumns;
    if (form != Form::kWhole) std::visit([&](auto& operation) { cut(operation, node, plan); }, node.operation);
    held_[source.outputs[0]] = {append(node.name, std::move(node.operation), node.inputs, value), form, node.name};
  }

  // A whole value joins a sum once, on rank 0.
  bool add_to_term(const Node& node) {
    std::vector<ValueId> terms;
    for (const ValueId input : node.inputs) {
      if (held_[input].form == Form::kTerm || rank_ == 0) terms.push_back(held_[input].id);
    }
    if (std::ranges::none_of(node.inputs, [&](ValueId input) { return held_[input].form == Form::kTerm; }))
      return false;
    const ValueId sum = terms.size() == 1 ? terms[0] : append(node.name, Add{}, terms, whole_.values[node.outputs[0]]);
    held_[node.outputs[0]] = {sum, Form::kTerm, node.name};
    return true;
  }

  void sample(const Node& node, const Cut& cut) {
    ValueId logits = part(node.inputs[0], cut);
    const auto pass = [](int from) { return Exchange{.kind = ExchangeKind::kPass, .from = from, .to = 0}; };
    if (rank_ != 0) {
      if (!cut.empty()) graph_.nodes.push_back({"logits.send", pass(rank_), {logits}, {}});
      return;
    }
    for (int from = 1; from < std::ssize(cut); ++from) {
      logits = join("logits", logits, append("logits.receive", pass(from), {}, {total(cut[from]), Rows::kOutputs}));
    }
    graph_.logits = logits;
    graph_.nodes.push_back({node.name, Sample{}, {logits}, {}});
  }

  // An operation that keeps columns apart has no weights.
  template <class Operation>
  void cut(Operation& /*operation*/, Node& /*node*/, const NodePlan& /*plan*/) {}

  void cut(Linear& linear, Node& node, const NodePlan& plan) {
    Projection& projection = linear.parts[0];
    if (!plan.output.empty()) return keep_outputs(projection, plan.output[rank_]);
    Runs runs = plan.inner[rank_];
    if (runs.size() == 1) pad_to_blocks(node, runs[0], quant::info(projection.matrix->type).block_values);
    keep_inputs(projection, runs);
  }

  void cut(Experts& experts, Node& /*node*/, const NodePlan& plan) {
    if (!plan.inner.empty()) {
      keep_outputs(experts.gate, plan.inner[rank_]);
      keep_outputs(experts.up, plan.inner[rank_]);
      return keep_inputs(experts.down, plan.inner[rank_]);
    }
    const Run run = plan.experts[rank_][0];
    experts.first_expert = run.first;
    for (Projection* stack : {&experts.gate, &experts.up, &experts.down}) {
      *stack = {views_.members(stack->matrix, run), views_.rows(stack->bias, {run})};
    }
  }

  void cut(HeadLinear& heads, Node& /*node*/, const NodePlan& plan) {
    const int outputs = static_cast<int>(heads.matrices->shape[1]) + heads.passed;
    const Run run = plan.output[rank_][0];
    heads.matrices = views_.members(heads.matrices, {run.first / outputs, run.count / outputs});
  }

  void cut(Attention& attention, Node& /*node*/, const NodePlan& /*plan*/) {
    const HeldHeads held = held_heads(attention.heads, whole_.caches[attention.cache].kv_heads, rank_, ranks_);
    attention.heads = held.queries.count;
    attention.sinks = views_.columns(attention.sinks, {held.queries});
    graph_.caches[attention.cache].kv_heads = held.keys.count;
  }

  void cut(DeltaNet& net, Node& /*node*/, const NodePlan& /*plan*/) {
    const HeldStates held = held_states(net, rank_, ranks_);
    net.key_heads = held.keys.count;
    net.value_heads = total(held.values);
    net.convolution = views_.rows(net.convolution, held.channels);
    net.decay = views_.columns(net.decay, held.values);
    net.alpha_bias = views_.columns(net.alpha_bias, held.values);
    graph_.caches[net.cache].state_values = net.state_values();
  }

  void keep_outputs(Projection& projection, const Runs& runs) {
    projection = {views_.rows(projection.matrix, runs), views_.columns(projection.bias, runs)};
  }

  void keep_inputs(Projection& projection, const Runs& runs) {
    projection = {views_.columns(projection.matrix, runs), rank_ == 0 ? projection.bias : nullptr};
  }

  // A block that two ranks' columns share is held by both, and each has zeros for the other's inputs.
  void pad_to_blocks(Node& node, Run& run, int block) {
    const int before = run.first % block, after = round_up(run.end(), block) - run.end();
    const ValueId own = node.inputs[0];
    const auto zeros = [&](int count) {
      ValueId some = own;
      while (width(some) < count) some = join(node.name, some, some);
      some = columns(node.name, some, {0, count});
      return append(node.name + ".zeros", Scale{0}, {some}, graph_.values[some]);
    };
    if (before != 0) node.inputs[0] = join(node.name, zeros(before), node.inputs[0]);
    if (after != 0) node.inputs[0] = join(node.name, node.inputs[0], zeros(after));
    run = {run.first - before, before + run.count + after};
  }

  const Graph& whole_;
  int rank_, ranks_;
  WeightViews views_;
  std::vector<Held> held_;
  Graph graph_;
};

}  // namespace

Share split_tensors(const Graph& graph, int rank, int ranks, ShareUse use) {
  return ShareWriter(graph, rank, ranks, use).write();
}

}  // namespace ridge::graph
