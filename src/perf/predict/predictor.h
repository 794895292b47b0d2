#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "engine/split/plan.h"
#include "perf/predict/step_model.h"
#include "perf/predict/subject.h"
#include "perf/speed.h"

namespace ridge::perf {

struct MemoryUse {
  uint64_t weights = 0;
  uint64_t cache = 0;
  uint64_t work = 0;
  uint64_t driver = 0;

  uint64_t total() const { return weights + cache + work + driver; }
  bool operator==(const MemoryUse&) const = default;
};

// Makes the source of kernel times, as make_cost_model does.
using MakeStepModel = std::function<std::unique_ptr<StepModel>(const Target&, backends::Backend&, const graph::Graph&,
                                                               const backends::ProgramOptions&)>;

// The largest step that the engine would take. A `parallel` of 0 is a server's default.
backends::ProgramOptions step_limits(const Subject& subject, const Target& target, const engine::LoadOptions& options);

// One model on one target, placed and planned by the engine's own code. Both outlive it.
class Predictor {
 public:
  // `options` are as for engine::Runtime, with a context. No step may reach past position `reach`.
  // With a `share`, the target holds only that part of the model.
  Predictor(const Subject& subject, const Target& target, engine::LoadOptions options, int reach,
            const MakeStepModel& make_model = make_cost_model, std::optional<graph::Share> share = {});

  // At the context of the options.
  MemoryUse memory() const;
  // What the engine would settle on under these options, or with a context of 0 the longest. 0 if it would refuse.
  int accepted_context(const engine::LoadOptions& options) const;

  int max_rows() const { return placement_.options.max_rows; }
  StepModel& step_model() { return *step_model_; }
  double step_seconds(const graph::StepShape& shape);
  // The kernels of the steps so far whose times are estimates that no measurement shaped.
  const std::set<std::string>& unfitted() const { return unfitted_; }
  // What no engine could beat.
  double floor_seconds(const graph::StepShape& shape) const;

  // The steps that the scheduler would cut a prefill into, or the step in the middle of a decode.
  std::vector<graph::StepShape> steps_of(const Workload& workload) const;
  using StepTimer = std::function<double(const graph::StepShape&)>;
  double workload_seconds(const Workload& workload, const StepTimer& seconds_of) const;

 private:
  engine::Placement place(uint64_t free_bytes, const engine::LoadOptions& options) const;

  const Subject& subject_;
  const Target& target_;
  engine::LoadOptions options_;
  std::optional<graph::Share> share_;
  std::unique_ptr<backends::Backend> backend_;
  backends::Limits limits_;
  backends::MemoryNeed need_;
  engine::Placement placement_;
  std::unique_ptr<StepModel> step_model_;
  std::set<std::string> unfitted_;
};

}  // namespace ridge::perf
