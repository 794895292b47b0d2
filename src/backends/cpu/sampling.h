#pragma once

#include <span>
#include <vector>

#include "backends/common/sampler.h"
#include "backends/cpu/workers.h"

namespace ridge::backends::cpu {

// A graph::Sample. All the threads sum the vocabulary in pieces, and note the peak of each short run. Then they share
// the passes of a single output, or each take outputs of their own.
class SampleNode {
 public:
  explicit SampleNode(Workers& workers);

  // `logits` has a row for each output.
  void run(std::span<const Output> outputs, std::span<const float> logits, StepResult& result);

 private:
  Workers& workers_;
  std::vector<LogitSummary> summaries_;  // [row][piece]
  std::vector<float> peaks_;             // [row][run]
  Sampler shared_;
  std::vector<Sampler> of_threads_;
};

}  // namespace ridge::backends::cpu
