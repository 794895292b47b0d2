#include "graph/tensor_plan.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "base/arithmetic.h"
#include "graph/inspect.h"

namespace ridge::graph {
namespace {

// The finest cut of a feed-forward block or of the vocabulary. It keeps the groups whole in which activations round.
constexpr int kLeastColumns = 32;
// Even shares are the fastest, so feed-forward columns make up for uneven heads only past so many even shares.
constexpr double kMostLoad = 1.1;

Run even_run(int count, int index, int parts) {
  const auto start = [&](int64_t part) { return static_cast<int>(count * part / parts); };
  return {start(index), start(index + 1) - start(index)};
}

Runs times(Runs runs, int size) {
  for (Run& run : runs) run = run.times(size);
  return runs;
}

int block_of(Weight matrix) { return quant::info(matrix->type).block_values; }
Weight matrix_of(const Node& node) { return std::get<Linear>(node.operation).parts[0].matrix; }

// The ranks together may hold more than the whole.
struct HeldBytes {
  std::vector<double> by_rank;
  double whole = 0;
};

// Deals out the pieces of one block after another, so that what is left over goes to each rank in turn.
class Dealer {
 public:
  explicit Dealer(int ranks) : loads_(ranks) {}

  // A part of weights that were cut otherwise.
  void add(const HeldBytes& bytes, double part) {
    for (size_t rank = 0; rank < loads_.size(); ++rank) loads_[rank] += part * bytes.by_rank[rank];
    whole_ += part * bytes.whole;
  }

  // `size` columns or experts, which have `bytes` in all. Each rank gets at least one piece, and the last the rest.
  Cut deal(int size, int piece, double bytes) {
    const int pieces = size / piece, ranks = static_cast<int>(loads_.size());
    const double piece_bytes = bytes / pieces;
    std::vector<int> counts(ranks);
    const auto give = [&](auto rank, int count) {
      counts[rank] += count;
      loads_[rank] += count * piece_bytes;
    };
    std::vector<int> order(ranks);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::stable_sort(order, {}, [&](int rank) { return loads_[rank]; });
    for (int place = 0; place < ranks; ++place) give(order[place], pieces / ranks + (place < pieces % ranks ? 1 : 0));
    whole_ += bytes;
    const double limit = kMostLoad * whole_ / ranks;
    while (true) {
      const auto [least, most] = std::ranges::minmax_element(loads_);
      if (*most <= limit || *least + piece_bytes >= *most || counts[most - loads_.begin()] == 1) break;
      give(most - loads_.begin(), -1);
      give(least - loads_.begin(), 1);
    }
    Cut cut;
    for (int first = 0; const int count : counts) {
      cut.push_back({{first, count * piece}});
      first += count * piece;
    }
    cut.back()[0].count += size % piece;
    return cut;
  }

 private:
  std::vector<double> loads_;
  double whole_ = 0;
};

// A block is cut at its inner value, which only its last projections read. The cut then spreads backwards, through the
// nodes that keep columns apart, up to the projections that start the block.
class TensorPlanner {
 public:
  TensorPlanner(const Graph& graph, int ranks)
      : graph_(graph),
        ranks_(ranks),
        readers_(readers_of(graph)),
        writers_(graph.values.size()),
        inner_(graph.values.size()),
        plan_{std::vector<TensorPlan::NodePlan>(graph.nodes.size())} {
    for (const Node& node : graph.nodes) {
      for (const ValueId output : node.outputs) writers_[output] = &node;
    }
  }

  TensorPlan plan() && {
    for (int cache = 0; cache < std::ssize(graph_.caches); ++cache) cut_heads(cache);
    spread();
    cut_feed_forward();
    spread();
    return std::move(plan_);
  }

 private:
  int width(ValueId value) const { return graph_.values[value].width; }

  template <class Operation>
  const Operation* written_by(ValueId value) const {
    return std::get_if<Operation>(&writers_[value]->operation);
  }

  template <class RunsOf>
  Cut for_each_rank(const RunsOf& runs_of) const {
    Cut cut;
    for (int rank = 0; rank < ranks_; ++rank) cut.push_back(joined(runs_of(rank)));
    return cut;
  }

  // The largest block of the projections that read the value, or 0 if anything else needs it.
  int readers_block(ValueId value) const {
    int block = 0;
    for (const int reader : readers_[value]) {
      if (!std::holds_alternative<Linear>(graph_.nodes[reader].operation)) return 0;
      block = std::max(block, block_of(matrix_of(graph_.nodes[reader])));
    }
    return is_result(graph_, value) ? 0 : block;
  }

  Cut query_cut(const Attention& attention, int head_columns) const {
    const int kv_heads = graph_.caches[attention.cache].kv_heads;
    return for_each_rank([&](int rank) {
      return Runs{held_heads(attention.heads, kv_heads, rank, ranks_).queries.times(head_columns)};
    });
  }

  Cut value_cut(const DeltaNet& net, int head_columns) const {
    return for_each_rank([&](int rank) { return times(held_states(net, rank, ranks_).values, head_columns); });
  }

  // The inner value of an Attention or a DeltaNet, and its cut, which is empty if there is none.
  std::pair<ValueId, Cut> cut_by_heads(const Node& node) const {
    ValueId value = node.outputs[0];
    if (const auto* attention = std::get_if<Attention>(&node.operation)) {
      const Node* next = readers_[value].size() == 1 ? &graph_.nodes[readers_[value][0]] : nullptr;
      const auto* heads = next != nullptr ? std::get_if<HeadLinear>(&next->operation) : nullptr;
      if (heads != nullptr && heads->matrices->shape[2] == attention->heads) value = next->outputs[0];
      if (attention->heads < ranks_ || readers_block(value) == 0) return {};
      return {value, query_cut(*attention, width(value) / attention->heads)};
    }
    const auto& net = std::get<DeltaNet>(node.operation);
    const int block = readers_block(value);
    if (net.key_heads < ranks_ || block == 0) return {};
    Cut cut = value_cut(net, net.value_dim);
    // One run can be padded to whole blocks, and several cannot.
    const auto splits_block = [&](const Run& run) { return run.first % block != 0 || run.count % block != 0; };
    const auto fits = [&](const Runs& runs) { return runs.size() == 1 || std::ranges::none_of(runs, splits_block); };
    return {value, std::ranges::all_of(cut, fits) ? cut : Cut{}};
  }

  // A cache's layers have one shape, so either all are cut or none.
  void cut_heads(int cache) {
    std::vector<std::pair<ValueId, Cut>> cuts;
    for (const Node& node : graph_.nodes) {
      const auto* attention = std::get_if<Attention>(&node.operation);
      const auto* net = std::get_if<DeltaNet>(&node.operation);
      if ((attention == nullptr || attention->cache != cache) && (net == nullptr || net->cache != cache)) continue;
      if (cuts.emplace_back(cut_by_heads(node)).second.empty()) return;
    }
    for (auto& [value, cut] : cuts) inner_[value] = std::move(cut);
  }

  // The bytes of the projections that give the value column by column, or nothing if any other node has a part in it.
  std::optional<double> projected_bytes(ValueId value) const {
    const Node& node = *writers_[value];
    if (written_by<Linear>(value) != nullptr) return static_cast<double>(weight_bytes(node));
    if (!keeps_columns_apart(node)) return std::nullopt;
    double bytes = 0;
    for (const ValueId input : node.inputs) {
      if (width(input) != width(value)) continue;
      const std::optional<double> more = readers_[input].size() == 1 ? projected_bytes(input) : std::nullopt;
      if (!more) return std::nullopt;
      bytes += *more;
    }
    return bytes;
  }

  static bool keeps_columns_apart(const Node& node) {
    const Operation& operation = node.operation;
    return std::holds_alternative<Gate>(operation) || std::holds_alternative<Activate>(operation) ||
           std::holds_alternative<Add>(operation) || std::holds_alternative<Scale>(operation);
  }

  bool is_feed_forward(const Node& node) const {
    if (std::holds_alternative<Experts>(node.operation)) return true;
    if (!std::holds_alternative<Gate>(node.operation) && !std::holds_alternative<Activate>(node.operation))
      return false;
    const ValueId value = node.outputs[0];
    return width(value) >= ranks_ * kLeastColumns && readers_block(value) != 0 && projected_bytes(value).has_value();
  }

  // Of the projections that have been cut so far.
  HeldBytes held_bytes() const {
    HeldBytes held{std::vector<double>(ranks_)};
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      const Node& node = graph_.nodes[index];
      const TensorPlan::NodePlan& own = plan_.nodes[index];
      const Cut& cut = own.inner.empty() ? own.output : own.inner;
      if (!std::holds_alternative<Linear>(node.operation) || cut.empty()) continue;
      const auto bytes = static_cast<double>(weight_bytes(node));
      const int columns = width(own.inner.empty() ? node.outputs[0] : node.inputs[0]);
      for (int rank = 0; rank < ranks_; ++rank) held.by_rank[rank] += bytes * total(cut[rank]) / columns;
      held.whole += bytes;
    }
    return held;
  }

  void cut_feed_forward() {
    std::vector<int> blocks;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      if (is_feed_forward(graph_.nodes[index])) blocks.push_back(index);
    }
    const HeldBytes heads = held_bytes();
    Dealer dealer(ranks_);
    for (const int index : blocks) {
      dealer.add(heads, 1.0 / static_cast<double>(blocks.size()));
      const Node& node = graph_.nodes[index];
      std::holds_alternative<Experts>(node.operation) ? cut_experts(index, dealer) : cut_dense(node.outputs[0], dealer);
    }
    if (graph_.logits && width(*graph_.logits) >= ranks_ * kLeastColumns) {
      logits_ = Dealer(ranks_).deal(width(*graph_.logits), kLeastColumns, 0);
    }
  }

  void cut_dense(ValueId value, Dealer& dealer) {
    double bytes = projected_bytes(value).value_or(0);
    for (const int reader : readers_[value]) bytes += static_cast<double>(weight_bytes(graph_.nodes[reader]));
    const int block = std::max(readers_block(value), kLeastColumns);
    inner_[value] = dealer.deal(width(value), width(value) / block >= ranks_ ? block : kLeastColumns, bytes);
  }

  // A part of every expert gives each rank the same work in every step, and whole experts do so only on average.
  void cut_experts(int index, Dealer& dealer) {
    const Weight down = std::get<Experts>(graph_.nodes[index].operation).down.matrix;
    const auto inner = static_cast<int>(down->columns()), count = static_cast<int>(down->shape[2]);
    const int block = std::max(block_of(down), kLeastColumns), pieces = inner / block;
    const auto bytes = static_cast<double>(weight_bytes(graph_.nodes[index]));
    if (pieces >= ranks_ && (round_up(pieces, ranks_) <= kMostLoad * pieces || count < ranks_)) {
      plan_.nodes[index].inner = dealer.deal(inner, block, bytes);
    } else if (count >= ranks_) {
      plan_.nodes[index].experts = dealer.deal(count, 1, bytes);
    }
  }

  // A node writes only some columns if all that read it want the same ones.
  void spread() {
    std::vector<std::optional<Cut>> wanted(graph_.values.size());
    for (const std::optional<ValueId>& result : {graph_.hidden, graph_.carry}) {
      if (result) wanted[*result] = Cut{};
    }
    for (auto index = std::ssize(graph_.nodes) - 1; index >= 0; --index) {
      const Node& node = graph_.nodes[index];
      TensorPlan::NodePlan& own = plan_.nodes[index];
      own.inputs.assign(node.inputs.size(), {});
      own.output = node.outputs.empty() ? Cut{} : wanted[node.outputs[0]].value_or(Cut{});
      if (!cut_inputs(node, own)) own.output = {};
      for (size_t input = 0; input < node.inputs.size(); ++input) {
        std::optional<Cut>& cut = wanted[node.inputs[input]];
        cut = !cut || *cut == own.inputs[input] ? own.inputs[input] : Cut{};
      }
    }
  }

  // Returns whether the node can write just `own.output`.
  bool cut_inputs(const Node& node, TensorPlan::NodePlan& own) const {
    if (std::holds_alternative<Sample>(node.operation)) own.inputs[0] = logits_;
    if (std::holds_alternative<Linear>(node.operation)) {
      own.inputs[0] = own.inner = inner_[node.inputs[0]];
      return own.inner.empty();
    }
    if (own.output.empty()) return false;
    const int columns = width(node.outputs[0]);
    if (keeps_columns_apart(node)) {
      for (size_t i = 0; i < node.inputs.size(); ++i)
        own.inputs[i] = width(node.inputs[i]) == columns ? own.output : Cut{};
      return true;
    }
    if (const auto* heads = std::get_if<HeadLinear>(&node.operation)) return cut_head_inputs(*heads, own);
    if (const auto* attention = std::get_if<Attention>(&node.operation)) {
      const Cache& cache = graph_.caches[attention->cache];
      std::ranges::fill(
          own.inputs, for_each_rank([&](int rank) {
            return Runs{held_heads(attention->heads, cache.kv_heads, rank, ranks_).keys.times(cache.head_dim)};
          }));
      own.inputs[0] = query_cut(*attention, width(node.inputs[0]) / attention->heads);
      return true;
    }
    const auto* net = std::get_if<DeltaNet>(&node.operation);
    if (net == nullptr) return false;
    own.inputs = {for_each_rank([&](int rank) { return held_states(*net, rank, ranks_).channels; }), own.output,
                  value_cut(*net, 1), value_cut(*net, 1)};
    return true;
  }

  bool cut_head_inputs(const HeadLinear& heads, TensorPlan::NodePlan& own) const {
    const auto inputs = static_cast<int>(heads.matrices->shape[0]) + heads.passed;
    const auto outputs = static_cast<int>(heads.matrices->shape[1]) + heads.passed;
    const auto whole_heads = [&](const Runs& runs) {
      return runs.size() == 1 && runs[0].first % outputs == 0 && runs[0].count % outputs == 0;
    };
    if (!std::ranges::all_of(own.output, whole_heads)) return false;
    own.inputs[0] = for_each_rank([&](int rank) {
      const Run& run = own.output[rank][0];
      return Runs{Run{run.first / outputs, run.count / outputs}.times(inputs)};
    });
    return true;
  }

  const Graph& graph_;
  int ranks_;
  std::vector<std::vector<int>> readers_;
  std::vector<const Node*> writers_;
  std::vector<Cut> inner_;  // by value
  Cut logits_;
  TensorPlan plan_;
};

}  // namespace

HeldHeads held_heads(int heads, int kv_heads, int rank, int ranks) {
  const int group = heads / kv_heads;
  if (kv_heads >= ranks) {
    const Run keys = even_run(kv_heads, rank, ranks);
    return {keys.times(group), keys};
  }
  int key = 0;
  while (even_run(ranks, key, kv_heads).end() <= rank) ++key;
  const Run team = even_run(ranks, key, kv_heads), own = even_run(group, rank - team.first, team.count);
  return {{key * group + own.first, own.count}, {key, 1}};
}

HeldStates held_states(const DeltaNet& net, int rank, int ranks) {
  HeldStates held{.keys = even_run(net.key_heads, rank, ranks)};
  const int group = net.value_heads / net.key_heads, key_columns = net.key_heads * net.key_dim;
  for (int tile = 0; net.tiled && tile < group; ++tile) {
    held.values.push_back({tile * net.key_heads + held.keys.first, held.keys.count});
  }
  held.values = net.tiled ? joined(held.values) : Runs{held.keys.times(group)};
  const Run keys = held.keys.times(net.key_dim);
  held.channels = {keys, {key_columns + keys.first, keys.count}};
  for (const Run& run : times(held.values, net.value_dim)) {
    held.channels.push_back({2 * key_columns + run.first, run.count});
  }
  held.channels = joined(held.channels);
  return held;
}

TensorPlan plan_tensors(const Graph& graph, int ranks) { return TensorPlanner(graph, ranks).plan(); }

}  // namespace ridge::graph
