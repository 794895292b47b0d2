#pragma once

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "perf/predict/link.h"
#include "perf/predict/predictor.h"

namespace ridge::perf {

// How one copy of a model lies on like cards.
struct Layout {
  int cards = 1;
  engine::Split split = engine::Split::kAuto;  // for several cards, one of the other two
  std::optional<Link> link;                    // for several cards
};

// One copy of a model, cut among its cards by the engine's own pass. The subject and the target outlive it.
class Replica {
 public:
  // As for a Predictor. Throws InputError if the model cannot be split so.
  Replica(const Subject& subject, const Target& target, const engine::LoadOptions& options, int reach, Layout layout,
          const MakeStepModel& make_model = make_cost_model);

  Replica(const Replica&) = delete;
  Replica& operator=(const Replica&) = delete;

  // For each card.
  std::vector<MemoryUse> memory() const;
  // The context that every card would settle on under these options, or 0. Their steps are no larger than its own.
  int accepted_context(const engine::LoadOptions& options) const;

  // The first card's. All cut a workload into the same steps.
  Predictor& first() { return *cards_.front(); }
  double step_seconds(const graph::StepShape& shape);
  // The part of that in which the cards exchange.
  double exchange_seconds(const graph::StepShape& shape) const;
  // How many steps are under way at once, if none has an output that the next would wait for.
  int stages() const { return layout_.split == engine::Split::kPipeline ? layout_.cards : 1; }
  double floor_seconds(const graph::StepShape& shape) const;
  const std::set<std::string>& unfitted() const { return layout_.cards == 1 ? whole_.unfitted() : unfitted_; }

 private:
  double kernel_seconds(const graph::StepShape& shape);
  // The times of a card's kernels from each of its sums to the next.
  std::vector<double> stretches(Predictor& card, const graph::StepShape& shape);

  Layout layout_;
  Predictor whole_;
  double host_seconds_;                             // from one step of a split model to the next
  std::vector<std::unique_ptr<Predictor>> shares_;  // cards whose shares have the same shapes are planned once
  std::vector<Predictor*> cards_;
  std::set<std::string> unfitted_;
};

}  // namespace ridge::perf
