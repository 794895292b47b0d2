#include "perf/predict/simulation.h"

#include "backends/cuda/program.h"
#include "base/error.h"
#include "perf/kernel_work.h"

namespace ridge::perf {
namespace {

class SimulatedModel final : public StepModel {
 public:
  SimulatedModel(const hardware::Card& card, const backends::cuda::Tuning& tuning, const graph::Graph& graph,
                 const backends::ProgramOptions& options)
      : simulator(card, tuning, graph, options) {}

  const graph::Graph& graph() const override { return simulator.graph(); }

  std::vector<PredictedKernel> kernels(const graph::StepShape& shape) override {
    std::vector<PredictedKernel> kernels;
    const backends::Timeline timeline = simulator.time(shape);
    const std::vector<KernelWork> works = work_of(timeline, shape);
    kernels.reserve(works.size());
    for (auto work = works.begin(); const backends::TimedKernel& timed : timeline.kernels) {
      kernels.push_back({timed.kernel, (work++)->bytes, timed.gap_seconds + timed.seconds});
    }
    return kernels;
  }

  backends::StepSimulator simulator;
};

}  // namespace

std::unique_ptr<StepModel> make_simulated_model(const Target& target, backends::Backend& backend,
                                                const graph::Graph& graph, const backends::ProgramOptions& options) {
  if (target.is_cpu) throw UsageError("{} is a CPU, and only a GPU can be simulated", target.card.id);
  const std::unique_ptr<backends::Program> planned = backend.load(graph, options);
  const backends::cuda::Tuning& tuning = dynamic_cast<backends::cuda::CudaProgram&>(*planned).tuning();
  return std::make_unique<SimulatedModel>(target.card, tuning, graph, options);
}

StepRecord simulate_step(Predictor& predictor, const Target& target, const Workload& workload) {
  StepRecord record{workload, last_step_of(workload)};
  record.parts.push_back({"virtual " + target.card.name, target.limits(false),
                          dynamic_cast<SimulatedModel&>(predictor.step_model()).simulator.time(record.shape)});
  return record;
}

}  // namespace ridge::perf
