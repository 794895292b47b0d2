#pragma once

#include <algorithm>
#include <map>
#include <vector>

#include "engine/speculation/drafter.h"

namespace ridge::engine {

// The acceptance of a drafter that learns only from drafts that are verified: that of each sequence's last few, drawn
// towards that of many more. Both drift back to a hopeful prior while nothing is drafted, so drafting is tried again.
class Acceptance {
 public:
  std::vector<float> chances(SequenceId id, const Sequence& sequence, int most) {
    Own& own = own_[id];
    if (own.length == 0) own.length = sequence.length();
    for (; own.length < sequence.length(); ++own.length) {
      if (own.length % kTokensPerFade != 0) continue;
      own.tally.fade();
      overall_.fade();
    }
    return std::vector<float>(most, own.tally.rate(overall_.rate(kPrior)));
  }

  void add(SequenceId id, int drafted, int accepted) {
    for (int index = 0; index < std::min(accepted + 1, drafted); ++index) {
      own_[id].tally.add(index < accepted);
      overall_.add(index < accepted);
    }
  }

  void forget(SequenceId id) { own_.erase(id); }

 private:
  static constexpr float kPrior = 0.8F;
  static constexpr int kTokensPerFade = 4;

  struct Own {
    Tally tally;
    int length = 0;
  };

  Tally overall_{256};
  std::map<SequenceId, Own> own_;
};

}  // namespace ridge::engine
