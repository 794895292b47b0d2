#include "perf/predict/advice.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "base/error.h"

namespace ridge::perf {
namespace {

using engine::Split;

// The question's prompts and replies, from start to end.
double whole_seconds(const Prediction& prediction, const Question& question) {
  const auto seconds = [&](const std::optional<Speed>& speed, int tokens) {
    return speed ? 1.0 * tokens * question.load.parallel / speed->tokens_per_s : 0;
  };
  return seconds(prediction.prefill, question.prompt) + seconds(prediction.decode, question.tokens);
}

class Adviser {
 public:
  Adviser(const Subject& subject, const Target& target, const Question& question)
      : subject_(subject), target_(target), question_(question) {}

  std::optional<Prediction> advise() && {
    tried_.push_back(predict(subject_, target_, question_));
    if (question_.cards > 1 && !link_between(target_, *question_.cards, question_.link)) return std::nullopt;
    for (const int cards : question_.cards ? std::vector{*question_.cards} : std::vector{2, 4, 8}) {
      // A replica that is larger than the best fleet so far cannot better it.
      if (cards > 1 && (question_.cards || cards <= best(Split::kAuto).fleet_cards())) try_splits(cards);
    }
    const auto is_asked = [&](const Prediction& each) { return is_open(each, question_.load.split); };
    if (std::ranges::none_of(tried_, is_asked)) throw InputError("{}", refusals_.back());

    Prediction chosen = best(question_.load.split);
    const Prediction& recommended = best(Split::kAuto);
    chosen.recommended = &recommended - tried_.data();
    chosen.reason = reason_for(recommended);
    chosen.notes.insert(chosen.notes.end(), refusals_.begin(), refusals_.end());
    const std::optional<Link>& link = tried_.back().layout.link;
    if (link && !chosen.layout.link) chosen.notes.push_back(link->description());
    chosen.layouts = std::move(tried_);
    return chosen;
  }

 private:
  void try_splits(int cards) {
    const std::optional<Link> link = link_between(target_, cards, question_.link);
    if (!link) return;
    for (const Split split : {Split::kTensor, Split::kPipeline}) {
      try {
        tried_.push_back(predict(subject_, target_, question_, {cards, split, link}));
      } catch (const InputError& error) {
        refusals_.push_back(
            fmt::format("There is no {} split over {} cards: {}.", name_of(split), cards, error.what()));
      }
    }
  }

  // Where the question gives a number of cards, one card is there only for comparison.
  bool is_open(const Prediction& each, Split split) const {
    const Layout& layout = each.layout;
    return layout.cards == question_.cards.value_or(layout.cards) &&
           (layout.cards == 1 || split == Split::kAuto || layout.split == split);
  }

  const Prediction& best(Split split) const {
    return *std::ranges::min_element(tried_, {}, [&](const Prediction& each) {
      const bool fits = each.fits.value_or(true);
      // Of equal fleets, the one with more replicas loses less with one of them.
      const bool serves = each.fleet && each.fleet->replicas > 0;
      return std::tuple(!is_open(each, split), each.fleet_cards(), serves ? each.layout.cards : 0, !fits,
                        fits ? whole_seconds(each, question_) : static_cast<double>(each.memory.total()));
    });
  }

  std::string reason_for(const Prediction& recommended) const {
    if (recommended.fleet && recommended.fleet->replicas > 0) return "it needs the fewest cards";
    if (recommended.fits == false) return "none fits, and it comes nearest";
    const auto is_rival = [&](const Prediction& each) {
      return &each != &recommended && is_open(each, Split::kAuto) && each.fits != false;
    };
    std::string reason =
        std::ranges::any_of(tried_, is_rival) ? "it is the fastest over a prompt and its reply" : "no other fits";
    const Prediction& alone = tried_.front();
    if (alone.fits != false && whole_seconds(alone, question_) < whole_seconds(recommended, question_)) {
      reason += "; but one card alone is faster, so run a replica on each";
    }
    return reason;
  }

  const Subject& subject_;
  const Target& target_;
  const Question& question_;
  std::vector<Prediction> tried_;
  std::vector<std::string> refusals_;
};

}  // namespace

std::optional<Prediction> advise(const Subject& subject, const Target& target, const Question& question) {
  if (question.cards.value_or(1) == 1 && !question.demand) return predict(subject, target, question);
  return Adviser(subject, target, question).advise();
}

}  // namespace ridge::perf
