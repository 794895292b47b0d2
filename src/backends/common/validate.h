#pragma once

#include <cstdint>
#include <vector>

#include "backends/common/backend.h"

namespace ridge::backends {

// Keeps a step that would make a kernel read or write out of bounds from reaching it. Every program owns one.
// Each failure is an InputError that gives the values.
class StepValidator {
 public:
  // Checks the options against the graph.
  StepValidator(const graph::Graph& graph, const ProgramOptions& options);

  // Call it once for each step, first thing in submit(): it remembers the outputs that sampled_token() may name.
  void check(const Step& step);
  void check_page(int cache, int32_t page) const;
  // For read_page() and write_page().
  void check_page(int cache, int32_t page, uint64_t given_bytes, uint64_t page_bytes) const;
  // The output's mask and adjustments, which check() covers too.
  void check_steering(const Output& output) const;

 private:
  void check_tokens(const Step& step) const;
  void check_span(const Span& span) const;
  void check_outputs(const Step& step) const;

  std::vector<graph::Cache> caches_;
  ProgramOptions options_;
  int64_t embedded_tokens_ = 0;  // 0 for a graph that embeds nothing
  int64_t vocabulary_ = 0;       // 0 for a graph that samples nothing
  int64_t received_width_ = 0;
  bool has_logits_ = false;
  bool has_hidden_ = false;
  bool whole_sequences_ = false;
  int64_t previous_outputs_ = 0;
};

// Throws InputError for a negative temperature or top-k, or a top-p or min-p outside [0, 1].
void check_sampling(const Sampling& sampling);

}  // namespace ridge::backends
