#pragma once

#include <cstdint>
#include <vector>

#include "graph/graph.h"

namespace ridge::graph {

// Of a key's or value's number in a cache of the default type.
inline constexpr int kCacheValueBytes = 2;

// Of one token's keys and values in one layer, in the cache's type.
double token_bytes(const Cache& cache);

// How many different experts `rows` rows are expected to pick, if each picks evenly at random.
double experts_touched(const Experts& experts, double rows);

// All that a step's cost depends on.
struct StepShape {
  struct Span {
    int64_t position = 0;
    int64_t rows = 0;
  };
  std::vector<Span> spans;
  int64_t outputs = 0;

  int64_t rows() const;
};

// The least that any implementation must do: each byte moves once, and a multiply-add is two FLOPs.
struct Cost {
  double weight_bytes = 0;
  double cache_bytes = 0;
  double activation_bytes = 0;
  double flops = 0;

  // What has to cross the memory bus. Activations can stay in the processor's caches.
  double memory_bytes() const { return weight_bytes + cache_bytes; }
  Cost& operator+=(const Cost& other);
};

Cost node_cost(const Graph& graph, const Node& node, const StepShape& shape);
Cost step_cost(const Graph& graph, const StepShape& shape);

// The roofline: each node takes the longer of its memory time and its arithmetic time. A rate of 0 sets no bound.
double limit_seconds(const Graph& graph, const StepShape& shape, double bytes_per_s, double flops_per_s);

}  // namespace ridge::graph
