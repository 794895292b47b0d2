#pragma once

#include <span>
#include <vector>

#include "backends/common/sampler.h"
#include "backends/cpu/workers.h"

namespace ridge::backends::cpu {

// A graph::Sample. All the threads sum the vocabulary in pieces, and note the peak of each short run. The k-th highest
// peak is at most the k-th highest logit, so under top-k the Sampler needs to see only a few runs, and picks the same.
class SampleNode {
 public:
  explicit SampleNode(Workers& workers) : workers_(workers) {}

  // `logits` has a row for each output.
  void run(std::span<const Output> outputs, std::span<const float> logits, StepResult& result);

 private:
  struct ThreadState {
    int32_t pick(std::span<const float> logits, std::span<const float> peaks, const Output& output);

    Sampler sampler;
    std::vector<float> ranked;
    std::vector<float> shortlist;
    std::vector<int32_t> ids;
  };

  Workers& workers_;
  std::vector<LogitSummary> summaries_;  // [row][piece]
  std::vector<float> peaks_;             // [row][run]
  std::vector<ThreadState> threads_;
};

}  // namespace ridge::backends::cpu
