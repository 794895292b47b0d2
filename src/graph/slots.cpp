#include "graph/slots.h"

#include <map>

#include "base/error.h"

namespace ridge::graph {

void renumber_slots(Graph& graph) {
  for (Cache& cache : graph.caches) cache.layers = 0;
  std::map<std::pair<int, int>, int> renumbered;
  for (Node& node : graph.nodes) {
    if (auto* net = std::get_if<DeltaNet>(&node.operation)) net->slot = graph.caches[net->cache].layers++;
    auto* attention = std::get_if<Attention>(&node.operation);
    if (attention == nullptr) continue;
    const std::pair slot(attention->cache, attention->slot);
    if (!attention->borrows) renumbered[slot] = graph.caches[attention->cache].layers++;
    if (!renumbered.contains(slot)) {
      throw InputError("{} reads the keys of an earlier layer, so both must be on one device", node.name);
    }
    attention->slot = renumbered[slot];
  }
}

}  // namespace ridge::graph
