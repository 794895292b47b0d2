#include "graph/segments.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "graph/inspect.h"
#include "graph/slots.h"

namespace ridge::graph {
namespace {

// The values that are written before node `cut` and read from it on.
std::vector<ValueId> crossing_values(const Graph& graph, const std::vector<std::vector<int>>& readers, int cut) {
  std::vector<ValueId> crossing;
  for (int index = 0; index < cut; ++index) {
    for (const ValueId value : graph.nodes[index].outputs) {
      if (is_result(graph, value) || (!readers[value].empty() && readers[value].back() >= cut)) {
        crossing.push_back(value);
      }
    }
  }
  const auto over_tokens = [&](ValueId value) { return graph.values[value].rows == Rows::kTokens; };
  if (crossing.empty() || !std::ranges::all_of(crossing, over_tokens)) {
    throw InputError("cannot change devices before {}: {} values cross there, and only those over token rows may",
                     graph.nodes[cut].name, crossing.size());
  }
  return crossing;
}

ValueId add_value(Graph& graph, int width) {
  graph.values.push_back({width, Rows::kTokens});
  return static_cast<ValueId>(graph.values.size()) - 1;
}

// Several values travel side by side, as one.
void connect(Graph& from, Graph& to, const std::vector<ValueId>& crossing, const Node& first) {
  from.carry = crossing[0];
  for (const ValueId value : std::span(crossing).subspan(1)) {
    const ValueId joined = add_value(from, from.values[*from.carry].width + from.values[value].width);
    from.nodes.push_back({first.name + ".send", Join{}, {*from.carry, value}, {joined}, from.nodes.back().device});
    from.carry = joined;
  }
  const ValueId received = crossing.size() == 1 ? crossing[0] : add_value(to, from.values[*from.carry].width);
  to.nodes.push_back({first.name + ".receive", Receive{}, {}, {received}, first.device});
  for (int column = 0; const ValueId value : crossing) {
    if (value != received)
      to.nodes.push_back({first.name + ".part", Columns{column}, {received}, {value}, first.device});
    column += to.values[value].width;
  }
}

}  // namespace

std::vector<Segment> split_by_device(const Graph& graph) {
  const auto readers = readers_of(graph);
  std::vector<Segment> segments;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const Node& node = graph.nodes[index];
    if (segments.empty() || segments.back().device != node.device) {
      Graph next{graph.values, {}, graph.caches, graph.hidden, graph.logits, graph.carry};
      if (!segments.empty()) connect(segments.back().graph, next, crossing_values(graph, readers, index), node);
      segments.push_back({node.device, std::move(next)});
    }
    segments.back().graph.nodes.push_back(node);
  }
  for (Segment& segment : segments) {
    renumber_slots(segment.graph);
    drop_unwritten_values(segment.graph);
  }
  return segments;
}

}  // namespace ridge::graph
