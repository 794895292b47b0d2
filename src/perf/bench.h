#pragma once

#include <random>
#include <vector>

#include "perf/speed.h"

namespace ridge::perf {

// Times workloads on random tokens through the engine's own loop, sampling included.
// The runtime needs a context of depth + tokens + 1 and room for the workload's parallel sequences.
class Bench {
 public:
  Bench(engine::Runtime& runtime, const backends::Sampling& sampling, Progress progress);

  // Every request takes its penalties, biases, DRY and shaping from this one.
  void use_samplers(engine::Request samplers) { samplers_ = std::move(samplers); }

  // Tokens a second over all the sequences. Filling them to the depth is not timed, and is reused by later calls.
  double measure(const Workload& workload);
  // Runs it untimed: once, and a short one a few times.
  void warm_up(const Workload& workload);

  // Seconds for a decoding step that verifies this many drafts of each sequence, with their drafting and acceptance,
  // over workload.tokens steps. The runtime needs a drafter, and a context of depth + (tokens + 1) * (drafts + 1) + 2.
  double step_seconds(const Workload& workload, int drafts);

 private:
  void fill(const Workload& workload);
  engine::Request random_request(int prompt_tokens, int max_tokens);
  void run(const std::string& task);

  engine::Runtime& runtime_;
  backends::Sampling sampling_;
  engine::Request samplers_;
  Progress progress_;
  std::vector<engine::SequenceId> sequences_;
  std::mt19937_64 random_;
};

struct Summary {
  double median = 0;
  double spread = 0;  // half the distance from the least to the greatest
};

Summary summarize(std::vector<double> samples);

// Warms each side up, then has them take turns, in an order that reverses every round so that a drift in
// the machine favours neither. Gives the samples of each side.
std::vector<std::vector<double>> measure_in_turns(std::span<Bench> sides, const Workload& workload, int repeats);

// For each number of drafts, the samples of its step_seconds() over those of a plain step just before.
std::vector<std::vector<double>> measure_verification(Bench& bench, const Workload& workload,
                                                      std::span<const int> drafts, int repeats);

}  // namespace ridge::perf
