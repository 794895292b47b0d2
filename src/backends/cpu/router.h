#pragma once

#include <span>
#include <vector>

#include "graph/graph.h"

namespace ridge::backends::cpu {

struct Pick {
  int expert;
  float score;
  int slot;  // among the rows of all the experts, once they are grouped
};

// A graph::Routing. Scores are doubles, since in f32 a sigmoid makes equals of logits that differ.
class Router {
 public:
  static uint64_t scratch_bytes(int64_t experts) { return 4 * experts * sizeof(double); }

  Router(const graph::Routing& routing, int64_t experts);

  int used() const { return routing_.used; }

  // Writes used() picks, the best first.
  void route(const float* logits, std::byte* scratch, Pick* picks) const;

 private:
  void score(const float* logits, std::span<double> scores) const;
  void keep_best_groups(std::span<double> merits, double* scratch) const;

  graph::Routing routing_;
  size_t experts_;
  std::vector<float> choice_bias_;  // both empty if absent
  std::vector<float> expert_scales_;
};

}  // namespace ridge::backends::cpu
