#pragma once

#include <span>
#include <vector>

#include "engine/speculation/drafter.h"
#include "engine/speculation/step_costs.h"

namespace ridge::engine {

// A sequence in a decoding step.
struct Prospect {
  int rows = 1;  // without drafts; more where a recurrent state has tokens to catch up on
  Outlook outlook;
};

struct DraftPrices {
  double draft = 0;        // of one draft for every sequence, in plain steps
  double unread_row = 0;   // of a token that the drafter has to read first
  bool recurrent = false;  // whether a rejected draft makes the next step compute this one's rows again
};

// The number of drafts for each sequence that gives the most tokens for the time, which is 0 unless there is a clear
// gain. The rows without drafts must be within the costs' limit.
std::vector<int> plan_drafts(std::span<const Prospect> prospects, const StepCosts& costs, const DraftPrices& prices);

}  // namespace ridge::engine
