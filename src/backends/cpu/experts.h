#pragma once

#include <optional>
#include <vector>

#include "backends/cpu/linear.h"
#include "backends/cpu/router.h"

namespace ridge::backends::cpu {

// A graph::Experts, fused or not. Each pick of each row gets a slot, and an expert's slots are adjacent, so they go
// through the same tiles as a Linear's rows. A task is a run of one expert's panels, so that all the threads share even
// a single row's experts. That row needs three hand-offs: the router, gate and up, and down. Only the picked experts'
// weights are read, and a row's results are summed in the order of its picks, whatever else is in the step.
class ExpertsNode {
 public:
  struct Operands {
    int rows;
    const float* x;
    const float* logits;    // null with a router
    const float* residual;  // may be null
    float* out;
  };

  // `count` is of the experts to pick from, of which the stacks may hold only some.
  static ScratchSize scratch_size(const graph::Experts& experts, int count, int rows, const Kernels& kernels);

  ExpertsNode(const graph::Experts& experts, int count, const WeightStore& weights, Workers& workers);

  void run(const Operands& operands);

 private:
  // Slots of one expert.
  struct Group {
    int expert;
    Tokens slots;
  };

  void run_batch(const Operands& operands);
  void route(const Operands& operands);
  void group_picks();
  void gather(const Operands& operands, const Activations& x) const;
  void run_bands(const Group& group, PanelSet bands, const Activations& x, const Activations& inner, int thread) const;
  void sum_picks(const Operands& operands, const float* results) const;
  // Calls task(group, a set of pieces, thread) until it has had each group's `pieces`, which are `bytes` of weights
  // each.
  template <class Task>
  void for_each_set(int64_t pieces, int64_t bytes, const Task& task) const;

  Workers& workers_;
  int64_t experts_;
  int first_held_, held_;
  Router router_;
  std::optional<LinearNode> logits_;
  InputForm router_form_;
  std::optional<DecodedNorm> norm_;
  graph::Activation activation_;
  Projector gate_, up_, down_;
  InputForm input_form_, inner_form_;
  std::vector<Pick> picks_;  // [row][used]; that of an expert that is not held has no slot
  int slots_ = 0;
  std::vector<int> next_slots_;  // by expert
  std::vector<Group> groups_;
};

}  // namespace ridge::backends::cpu
