#pragma once

#include <span>
#include <vector>

#include "engine/sequence.h"

namespace ridge::engine {

// What a drafter expects of its drafts for one sequence, before it spends anything on them.
struct Outlook {
  // For each draft in turn, the chance that it is accepted if those before it are.
  std::vector<float> chances;
  int unread = 0;  // tokens that the drafter's own model has to read first
};

// Guesses how sequences go on. Its guesses change the speed of a reply, and never its tokens.
class Drafter {
 public:
  struct Wish {
    SequenceId id = 0;
    const Sequence* sequence = nullptr;  // with a job, all of whose tokens the host has seen
    int count = 0;
    bool exactly = false;  // if not, a drafter may stop where it loses confidence
    std::vector<Token> drafts;
  };

  virtual ~Drafter() = default;

  // The time of a draft beside that of a plain step, until that has been measured. 0 if it is next to nothing.
  virtual double expected_cost() const { return 0; }
  // Called for about every token, so it is cheap. A sequence's tokens only grow until forget().
  virtual Outlook outlook(SequenceId id, const Sequence& sequence, int most) = 0;
  // Fills in the drafts.
  virtual void draft(std::span<Wish> wishes) = 0;
  virtual void verified(SequenceId /*id*/, int /*drafted*/, int /*accepted*/) {}
  // The rows of the graph's carry for one span of a step that has ended. Later spans may replace them.
  virtual void computed(SequenceId /*id*/, int /*position*/, std::span<const float> /*rows*/) {}
  // The sequence's request has ended.
  virtual void forget(SequenceId id) = 0;
};

// The share of recent trials that succeeded, drawn towards a prior while there are few.
class Tally {
 public:
  Tally() = default;
  // A trial's weight falls by a factor of e over `memory` more.
  explicit Tally(float memory) : keep_(1 - 1 / memory) {}

  void add(bool success) {
    fade();
    successes_ += success ? 1 : 0;
    trials_ += 1;
  }
  void fade() {
    successes_ *= keep_;
    trials_ *= keep_;
  }
  float rate(float prior) const { return (successes_ + kPriorTrials * prior) / (trials_ + kPriorTrials); }

 private:
  static constexpr float kPriorTrials = 6;

  float keep_ = 1 - 1.0F / 32;
  float successes_ = 0;
  float trials_ = 0;
};

}  // namespace ridge::engine
