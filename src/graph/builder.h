#pragma once

#include <string>
#include <utility>
#include <vector>

#include "graph/graph.h"

namespace ridge::graph {

class Builder;

// A value of a graph under construction.
struct Wire {
  Builder* builder = nullptr;
  ValueId id = 0;
};

// Appends unfused nodes to a graph. A width or shape that does not match is an InputError.
// A node is named for its weight, less ".weight", or else for its operation within the current scope.
class Builder {
 public:
  // Prefixes the names of the nodes that follow and have no weight, as "blk.3." does.
  void set_scope(std::string scope) { scope_ = std::move(scope); }
  void set_device(int device) { device_ = device; }

  Wire embed(Weight table);
  // Only as the first node.
  Wire receive(int width);
  Wire rms_norm(Wire x, const Norm& norm);
  Wire embed_position(const EmbedPosition& embed);
  Wire layer_norm(Wire x, const LayerNorm& norm);
  Wire scale(Wire x, const Scale& scale);
  Wire activate(Wire x, Activation activation);
  Wire columns(Wire x, int first, int count);
  Wire join(Wire a, Wire b);
  Wire add(Wire a, Wire b);
  Wire gate(Wire gate, Wire up, Activation activation);
  Wire linear(Wire x, const Projection& projection);
  // Gives the layer a slot in the graph's cache of this shape. Ignores shape.layers, attention.cache and .slot.
  Wire attention(Wire q, Wire k, Wire v, Attention attention, const Cache& shape);
  // The same for a cache with latent values.
  Wire attention(Wire q, Wire k, Attention attention, const Cache& shape);
  // Attends over the keys and values of `lender`, which one of the two above returned.
  Wire borrowed_attention(Wire q, Wire lender, Attention attention);
  Wire head_linear(Wire x, const HeadLinear& heads);
  Wire experts(Wire x, Wire router_logits, const Experts& experts);
  // Gives the layer a slot in a recurrent cache. Ignores net.cache and .slot.
  Wire delta_net(Wire qkv, Wire z, Wire beta, Wire alpha, DeltaNet net);
  Wire select_rows(Wire x);
  // Ends the graph with the logits of `hidden` and their sampling.
  void output(Wire hidden, const Projection& head, const Scale& logit_scale = {});
  // Ends the graph of an encoder.
  void output(Wire hidden) { graph_.hidden = hidden.id; }

  // Equal rotations become one object, so that a backend builds one table for them.
  std::shared_ptr<const Rope> shared_rope(Rope rope);

  int width(Wire x) const { return graph_.values[x.id].width; }
  int nodes() const { return static_cast<int>(graph_.nodes.size()); }
  Graph finish() && { return std::move(graph_); }

 private:
  Wire append(std::string name, Operation operation, std::vector<ValueId> inputs, Value result);
  Value value(Wire x) const { return graph_.values[x.id]; }
  Value same_shape(std::string_view operation, Wire a, Wire b) const;

  // Returns the index of the cache of this shape, and a new slot in it.
  std::pair<int, int> take_slot(const Cache& shape);

  Graph graph_;
  std::vector<std::shared_ptr<const Rope>> ropes_;
  std::string scope_;
  int device_ = 0;
};

inline Wire operator+(Wire a, Wire b) { return a.builder->add(a, b); }

}  // namespace ridge::graph
