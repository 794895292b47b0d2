#pragma once

#include <optional>
#include <vector>

#include "graph/graph.h"

// How the CUDA backend sees a layer of experts in a graph.
namespace ridge::backends::cuda {

// Whether one kernel can take a gate's two stacks and apply its activation.
bool has_one_gate_stack(const graph::Experts& experts);

// An expert that every row uses. A graph has it as dense nodes, whose sum with `residual` is the routed experts' own
// residual. For a few tokens it is one more pick, and those nodes do not run.
struct SharedExpert {
  const graph::Linear* gate = nullptr;
  const graph::Linear* down = nullptr;
  std::optional<graph::ValueId> residual;  // of a split model, only one rank has it
  std::optional<graph::ValueId> logit;     // one column, whose sigmoid scales it
  std::vector<int> nodes;
};

// `index` is that of an Experts node whose router is not fused.
std::optional<SharedExpert> find_shared_expert(const graph::Graph& graph, int index);

// Makes each fused router a Linear, which also gives a shared expert's logit. What a shared expert reads is appended to
// the inputs of the Experts node, so that it lives as long.
graph::Graph lower_experts(graph::Graph graph);

}  // namespace ridge::backends::cuda
