#include <algorithm>
#include <limits>
#include <set>

#include "base/error.h"
#include "graph/inspect.h"
#include "graph/slots.h"
#include "graph/split.h"

namespace ridge::graph {
namespace {

// The embedding and the head count against rank 0 up to this much of an even share, which bounds what the others gain.
constexpr double kMostEndsShare = 0.1;

// The first node that runs on rank 0 again.
int head_start(const Graph& graph) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (graph.carry && node.outputs == std::vector{*graph.carry}) return index;
    if (std::holds_alternative<SelectRows>(node.operation)) return index + 1;
  }
  return static_cast<int>(graph.nodes.size());
}

bool lends_across(const Graph& graph, int cut) {
  std::set<std::pair<int, int>> stored;
  for (const Node& node : std::span(graph.nodes).subspan(cut)) {
    const auto* attention = std::get_if<Attention>(&node.operation);
    if (attention == nullptr) continue;
    if (stored.emplace(attention->cache, attention->slot).second && attention->borrows) return true;
  }
  return false;
}

double bytes_of(const Graph& graph, int first, int end) {
  double bytes = 0;
  for (int index = first; index < end; ++index) bytes += static_cast<double>(weight_bytes(graph.nodes[index]));
  return bytes;
}

}  // namespace

std::vector<int> pipeline_starts(const Graph& graph, std::span<const int> layer_starts,
                                 std::span<const double> capacities) {
  const auto ranks = std::ssize(capacities);
  const int head = head_start(graph);
  std::vector<int> cuts;
  std::ranges::copy_if(layer_starts, std::back_inserter(cuts), [&](int cut) { return !lends_across(graph, cut); });
  if (std::ssize(cuts) < ranks) {
    throw InputError("a pipeline of {} ranks needs as many layers that can be parted, and the model has {}", ranks,
                     cuts.size());
  }
  cuts.push_back(head);
  const double layers = bytes_of(graph, cuts[0], head);
  const double ends = bytes_of(graph, 0, static_cast<int>(graph.nodes.size())) - layers;
  std::vector<double> before{
      -std::min(ends, kMostEndsShare * layers / static_cast<double>(ranks))};  // the bytes before each cut
  for (const int cut : std::span(cuts).subspan(1)) before.push_back(bytes_of(graph, cuts[0], cut));

  // The best way for the ranks so far to hold all before each cut: the one whose fullest rank is the emptiest.
  struct Way {
    double fullest = std::numeric_limits<double>::infinity();
    std::vector<int> starts;
  };
  std::vector<Way> ways(cuts.size());
  ways[0].fullest = 0;
  for (const double capacity : capacities) {
    std::vector<Way> longer(cuts.size());
    for (size_t end = 1; end < cuts.size(); ++end) {
      for (size_t start = 0; start < end; ++start) {
        const double fullest = std::max(ways[start].fullest, (before[end] - before[start]) / capacity);
        if (fullest >= longer[end].fullest) continue;
        longer[end] = {fullest, ways[start].starts};
        longer[end].starts.push_back(start == 0 ? 0 : cuts[start]);
      }
    }
    ways = std::move(longer);
  }
  return ways.back().starts;
}

// Every rank takes its passes in the order of the whole graph, so none waits for another that waits for it.
Share split_layers(const Graph& graph, std::span<const int> starts, int rank) {
  Graph own{graph.values, {}, graph.caches};
  std::vector<int> writers(graph.values.size());  // ranks
  std::set<std::pair<ValueId, int>> passed;
  const auto bring = [&](ValueId value, int to, const std::string& name) {
    const Exchange pass{.kind = ExchangeKind::kPass, .from = writers[value], .to = to};
    if (pass.from == to || !passed.emplace(value, to).second) return;
    if (rank == pass.from) own.nodes.push_back({name + ".send", pass, {value}, {}});
    if (rank == to) own.nodes.push_back({name + ".receive", pass, {}, {value}});
  };
  const int head = head_start(graph);
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    const int owner =
        index >= head ? 0 : static_cast<int>(std::ranges::upper_bound(starts, index) - starts.begin()) - 1;
    for (const ValueId input : node.inputs) bring(input, owner, node.name);
    for (const ValueId output : node.outputs) writers[output] = owner;
    if (owner == rank) own.nodes.push_back(node);
  }
  if (graph.hidden) bring(*graph.hidden, 0, "hidden");
  if (rank == 0) {
    own.hidden = graph.hidden;
    own.logits = graph.logits;
    own.carry = graph.carry;
  }
  renumber_slots(own);
  drop_unwritten_values(own);
  return {std::move(own)};
}

}  // namespace ridge::graph
