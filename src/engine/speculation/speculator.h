#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "engine/scheduler.h"
#include "engine/speculation/draft_plan.h"

namespace ridge::engine {

// Decides for an engine which steps verify drafts, and how many, from what drafts have gained and steps have cost.
// It drafts only while every request is decoding: a step that reads a prompt has no idle arithmetic to use.
class Speculator {
 public:
  struct Options {
    int max_drafts = 0;    // for one sequence
    bool adaptive = true;  // if not, every sequence gets that many
    int max_sequences = 1;
    StepCosts::Options costs;
    double prompt_row = 0;  // the time of a prompt's token, in plain steps
    bool recurrent = false;
    std::function<double()> seconds;  // the clock; a steady one by default
  };

  Speculator(std::unique_ptr<Drafter> drafter, Options options);

  // With a step in flight: whether the next is likely to have drafts, once that step's tokens are known.
  bool would_draft(Sequences& sequences);
  // With none in flight: gives the jobs their drafts.
  void propose(Sequences& sequences);
  // For each step as it ends, before its tokens are delivered.
  void observe(const Batch& batch, const backends::StepResult& result, Sequences& sequences);
  // For each share of that step that had drafts.
  void verified(SequenceId id, Sequence& sequence, int drafted, int accepted);
  void forget(SequenceId id) { drafter_->forget(id); }

 private:
  std::vector<Drafter::Wish> wishes_for(Sequences& sequences);
  void time_step(const Batch& batch, std::span<Sequence* const> decoders, double seconds);

  std::unique_ptr<Drafter> drafter_;
  Options options_;
  StepCosts costs_;
  RecentMedian draft_cost_;  // in plain steps
  double step_start_ = 0;    // of the oldest step in flight, after its drafting
  double drafting_seconds_ = 0;
  int longest_draft_ = 0;
  int64_t drafting_rounds_ = 0;
  int64_t steps_without_drafts_ = 0;
  double plain_seconds_ = 0;  // beside the step that last ended; 0 if unknown
};

}  // namespace ridge::engine
