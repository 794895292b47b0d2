#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "perf/predict/fleet.h"

namespace ridge::perf {

// What `ridge predict` is asked. The tests are those of `ridge bench` with the same flags.
struct Question {
  engine::LoadOptions load;  // a context of 0 takes what the tests need
  int prompt = 512;          // 0 leaves prefill out
  int tokens = 128;          // 0 leaves decode out
  int depth = 0;
  bool want_kernels = false;
  bool simulated = false;    // whether kernels are timed on the virtual GPU, and not by the cost model
  std::optional<int> cards;  // that share one copy of the model. By default one, and for a fleet what suits it
  LinkChoice link;
  std::optional<Demand> demand;  // asks for a fleet

  int reach() const { return depth + std::max(prompt, tokens) + 1; }
  int context() const { return load.context != 0 ? load.context : reach(); }
};

struct NamedKernel {
  std::string role;  // of its node
  PredictedKernel predicted;
};

struct Speed {
  double tokens_per_s = 0;           // over all sequences
  std::vector<NamedKernel> kernels;  // of its last step, if they were wanted
  double exchanging = 0;             // the share of the time in which the cards of a split model exchange
};

struct Prediction {
  Target target;
  std::optional<bool> fits;            // unknown if the memory is
  std::optional<int> longest_context;  // likewise; at most the trained length
  MemoryUse memory;
  // Whether it fits or not.
  std::optional<Speed> decode;
  std::optional<Speed> prefill;
  std::optional<double> first_token_seconds;  // of one prompt
  double floor_seconds = 0;                   // of a decode step, which gives each sequence a token
  std::vector<std::string> notes;             // what was assumed of this model on this target
  Layout layout;
  std::vector<MemoryUse> cards;  // `memory` is the fullest
  std::optional<Fleet> fleet;

  // From advise(): all that were compared, the index of the best, and why it is.
  std::vector<Prediction> layouts;
  size_t recommended = 0;
  std::string reason;

  // The greatest number if there is no fleet.
  int64_t fleet_cards() const { return fleet && fleet->replicas > 0 ? fleet->replicas * layout.cards : INT64_MAX; }
};

std::string_view name_of(engine::Split split);

// Throws UsageError for a question out of range, and InputError for a model that the target's backend cannot run.
Prediction predict(const Subject& subject, const Target& target, const Question& question, const Layout& layout = {});

// The smaller fleets come first, then those that fit, and then the faster.
void rank(std::vector<Prediction>& predictions);

// What holds for any target.
std::vector<std::string> common_assumptions(const Subject& subject, const Question& question);

}  // namespace ridge::perf
