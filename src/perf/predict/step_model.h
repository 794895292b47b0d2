#pragma once

#include <memory>
#include <vector>

#include "backends/common/timeline.h"
#include "graph/cost.h"
#include "perf/predict/formula.h"
#include "perf/predict/target.h"

namespace ridge::perf {

struct PredictedKernel {
  backends::Kernel kernel;
  double bytes = 0;    // the least that it moves
  double seconds = 0;  // with the gap before it
  Formula formula;     // that gave the time, if one did
};

// Where a prediction gets its kernels' times.
class StepModel {
 public:
  virtual ~StepModel() = default;

  // What the kernels' nodes index.
  virtual const graph::Graph& graph() const = 0;
  // The step is within the options that the model was made with.
  virtual std::vector<PredictedKernel> kernels(const graph::StepShape& shape) = 0;
};

// The target's backend, for placing a model and planning its steps. It never runs one.
std::unique_ptr<backends::Backend> make_planning_backend(const Target& target, const backends::BackendOptions& options);

// The cost model. `backend` is the target's planning backend, and outlives it, as does `target`.
std::unique_ptr<StepModel> make_cost_model(const Target& target, backends::Backend& backend, const graph::Graph& graph,
                                           const backends::ProgramOptions& options);

}  // namespace ridge::perf
