#pragma once

#include <vector>

#include "graph/weight_views.h"

namespace ridge::graph {

// For each rank, its columns of a value. Empty stands for the whole value on every rank.
using Cut = std::vector<Runs>;

// A rank's heads of attention. With fewer KV heads than ranks, several ranks hold the same one.
struct HeldHeads {
  Run queries, keys;
};
HeldHeads held_heads(int heads, int kv_heads, int rank, int ranks);

// A rank's heads of a delta net, and its columns of the convolution.
struct HeldStates {
  Run keys;
  Runs values, channels;
};
HeldStates held_states(const DeltaNet& net, int rank, int ranks);

// Where a graph is cut. It is the same on every rank, so that they all reach the same exchanges.
struct TensorPlan {
  struct NodePlan {
    std::vector<Cut> inputs;  // the columns that it reads
    Cut output;               // and those that it writes
    // If not empty, each rank writes one term of the output, from these inner columns of a Linear or of each expert,
    // or from these experts.
    Cut inner, experts;
  };
  std::vector<NodePlan> nodes;
};

TensorPlan plan_tensors(const Graph& graph, int ranks);

}  // namespace ridge::graph
