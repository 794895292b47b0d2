#include "engine/speculation/draft_plan.h"

#include <algorithm>

namespace ridge::engine {
namespace {

// Covers the errors of the estimates, and the pause of a GPU whose pipeline has run dry.
constexpr double kLeastGain = 1.06;
// Reading a drafter's backlog serves about this many steps.
constexpr double kStepsAhead = 128;

struct Progress {
  int drafts = 0;
  double all_accepted = 1;  // the chance
  double accepted = 0;      // expected
};

}  // namespace

// Drafts are added one at a time, the likeliest to be reached first, and the best of these steps is taken.
std::vector<int> plan_drafts(std::span<const Prospect> prospects, const StepCosts& costs, const DraftPrices& prices) {
  const auto sequences = static_cast<int>(prospects.size());
  int rows = 0;
  for (const Prospect& prospect : prospects) rows += prospect.rows;
  std::vector<Progress> progress(sequences);
  const auto next_chance = [&](int index) {
    const std::vector<float>& chances = prospects[index].outlook.chances;
    const Progress& own = progress[index];
    return own.drafts < std::ssize(chances) ? own.all_accepted * chances[own.drafts] : 0;
  };

  std::vector<int> best(sequences);
  double best_speed = kLeastGain * sequences / costs.ratio(sequences, rows);
  while (++rows <= costs.max_rows()) {
    int next = 0;
    for (int index = 1; index < sequences; ++index) next = next_chance(index) > next_chance(next) ? index : next;
    const double chance = next_chance(next);
    if (chance <= 0) break;
    progress[next] = {progress[next].drafts + 1, chance, progress[next].accepted + chance};

    double tokens = sequences, repeated_rows = 0, unread = 0;
    int longest = 0;
    for (int index = 0; index < sequences; ++index) {
      const Progress& own = progress[index];
      tokens += own.accepted;
      repeated_rows += (1 - own.all_accepted) * prospects[index].rows + own.accepted - own.all_accepted * own.drafts;
      unread += own.drafts > 0 ? prospects[index].outlook.unread : 0;
      longest = std::max(longest, own.drafts);
    }
    const double verifying = costs.ratio(sequences, rows);
    const double repeating = prices.recurrent ? repeated_rows * (verifying - 1) / (rows - sequences) : 0;
    const double drafting = prices.draft * longest + prices.unread_row * unread / kStepsAhead;
    if (const double speed = tokens / (verifying + repeating + drafting); speed > best_speed) {
      best_speed = speed;
      std::ranges::transform(progress, best.begin(), &Progress::drafts);
    }
  }
  return best;
}

}  // namespace ridge::engine
