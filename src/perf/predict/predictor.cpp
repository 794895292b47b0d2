#include "perf/predict/predictor.h"

#include <algorithm>
#include <cmath>

#include "backends/cuda/cuda_backend.h"
#include "base/error.h"
#include "graph/inspect.h"

namespace ridge::perf {
namespace {

using backends::Backend;
using backends::MemoryNeed;
using backends::ProgramOptions;

constexpr uint64_t kBoundless = uint64_t{1} << 62;

// Shows placement the target's backend with a given room, and with needs that were worked out once.
class StandIn final : public Backend {
 public:
  StandIn(Backend& backend, uint64_t free_bytes, MemoryNeed need)
      : backend_(backend), free_bytes_(free_bytes), need_(std::move(need)) {}

  std::string description() const override { return backend_.description(); }
  std::vector<backends::Lever> levers() const override { return backend_.levers(); }
  int preferred_rows() const override { return backend_.preferred_rows(); }
  backends::Limits limits() override { return {}; }
  uint64_t free_bytes() const override { return free_bytes_; }
  // Weights that are read from the disk for every token do not count as fitting.
  bool runs_from_mapping() const override { return false; }
  MemoryNeed memory_need(const graph::Graph& /*graph*/, const ProgramOptions& /*options*/) const override {
    return need_;
  }
  std::unique_ptr<backends::Program> load(const graph::Graph& graph, const ProgramOptions& options) override {
    return backend_.load(graph, options);
  }

 private:
  Backend& backend_;
  uint64_t free_bytes_;
  MemoryNeed need_;
};

engine::Placement place_on(StandIn stand_in, const models::Model& model, const std::optional<graph::Share>& share,
                           const engine::LoadOptions& options) {
  Backend* const only = &stand_in;
  if (share) return engine::place_shares(model, std::span(&only, 1), std::span(&*share, 1), options);
  return engine::place(model, std::span(&only, 1), options);
}

double held_bytes(const graph::Graph& graph) {
  double bytes = 0;
  for (const graph::Weight weight : graph::weights_of(graph)) bytes += static_cast<double>(weight->bytes());
  return bytes;
}

uint64_t cache_bytes(const MemoryNeed& need, const ProgramOptions& options) {
  uint64_t bytes = 0;
  for (size_t cache = 0; cache < options.pages.size(); ++cache) bytes += need.page_bytes[cache] * options.pages[cache];
  return bytes;
}

double attended_pairs(const graph::StepShape& shape) {
  double pairs = 0;
  for (const auto& [position, rows] : shape.spans) pairs += rows * (position + rows / 2.0);
  return pairs;
}

}  // namespace

ProgramOptions step_limits(const Subject& subject, const Target& target, const engine::LoadOptions& options) {
  const std::unique_ptr<Backend> backend = make_planning_backend(target, options.backend);
  const MemoryNeed nothing{.page_bytes = std::vector<uint64_t>(subject.model.graph.caches.size())};
  return place_on({*backend, kBoundless, nothing}, subject.model, {}, options).options;
}

Predictor::Predictor(const Subject& subject, const Target& target, engine::LoadOptions options, int reach,
                     const MakeStepModel& make_model, std::optional<graph::Share> share)
    : subject_(subject),
      target_(target),
      options_(std::move(options)),
      share_(std::move(share)),
      backend_(make_planning_backend(target, options_.backend)),
      limits_(target.limits(subject.floats())),
      need_{.page_bytes = std::vector<uint64_t>(subject.model.graph.caches.size())},
      placement_(place(kBoundless, options_)) {
  // Only the page tables in it grow with the context, and so little that this one stands for any.
  need_ = backend_->memory_need(placement_.segments.front().graph, placement_.options);
  if (subject.is_bare) {
    const double portion = share_ ? held_bytes(share_->graph) / held_bytes(subject.model.graph) : 1;
    need_.weights = std::llround(portion * static_cast<double>(subject.weight_bytes));
  }
  ProgramOptions planned = placement_.options;
  planned.max_context = reach;
  planned.progress = {};
  step_model_ = make_model(target, *backend_, placement_.segments.front().graph, planned);
}

engine::Placement Predictor::place(uint64_t free_bytes, const engine::LoadOptions& options) const {
  return place_on({*backend_, free_bytes, need_}, subject_.model, share_, options);
}

MemoryUse Predictor::memory() const {
  // The backend sets aside a margin for the driver, and the target has what the driver really takes.
  const uint64_t reserve = target_.is_cpu ? 0 : backends::kCudaDriverReserve;
  return {need_.weights, cache_bytes(need_, placement_.options), need_.work - reserve, target_.driver_bytes};
}

int Predictor::accepted_context(const engine::LoadOptions& options) const {
  try {
    return place(target_.free_bytes, options).options.max_context;
  } catch (const DeviceError&) {
    return 0;
  }
}

double Predictor::floor_seconds(const graph::StepShape& shape) const {
  const graph::Graph& graph = step_model_->graph();
  if (!subject_.is_bare) return graph::limit_seconds(graph, shape, limits_.read_bytes_per_s, limits_.flops_per_s);
  // From the size as it was given. An empty cache adds nothing.
  const graph::Cost cost = graph::step_cost(graph, shape);
  const double bytes = subject_.weight_bytes + (shape.spans.front().position > 0 ? cost.cache_bytes : 0);
  return std::max(bytes / limits_.read_bytes_per_s, cost.flops / limits_.flops_per_s);
}

double Predictor::step_seconds(const graph::StepShape& shape) {
  double seconds = 0;
  for (const PredictedKernel& kernel : step_model_->kernels(shape)) {
    seconds += kernel.seconds;
    if (!kernel.formula.fitted) unfitted_.insert(kernel.kernel.name);
  }
  return std::max(seconds, floor_seconds(shape));
}

std::vector<graph::StepShape> Predictor::steps_of(const Workload& workload) const {
  using Span = graph::StepShape::Span;
  if (workload.kind == Workload::Kind::kDecode) {
    return {{std::vector(workload.parallel, Span{workload.depth + workload.tokens / 2, 1}), workload.parallel}};
  }
  std::vector<graph::StepShape> steps;
  int room = 0;
  for (int sequence = 0; sequence < workload.parallel; ++sequence) {
    for (int done = 0; done < workload.tokens;) {
      if (room == 0) {
        steps.emplace_back();
        room = placement_.options.max_rows;
      }
      const int rows = std::min(workload.tokens - done, room);
      steps.back().spans.push_back({workload.depth + done, rows});
      done += rows;
      room -= rows;
    }
    ++steps.back().outputs;
  }
  return steps;
}

double Predictor::workload_seconds(const Workload& workload, const StepTimer& seconds_of) const {
  std::vector<graph::StepShape> steps = steps_of(workload);
  const double last = seconds_of(steps.back());
  if (workload.kind == Workload::Kind::kDecode) return last * workload.tokens;
  // The others are full and differ only in depth, so a few, evenly spaced by depth, stand for them all.
  constexpr size_t kMostSamples = 5;
  steps.pop_back();
  std::ranges::stable_sort(steps, {}, attended_pairs);
  const size_t samples = std::min(steps.size(), kMostSamples);
  double sampled = 0;
  for (size_t i = 0; i < samples; ++i) sampled += seconds_of(steps[(2 * i + 1) * steps.size() / (2 * samples)]);
  return last + (samples > 0 ? sampled * steps.size() / samples : 0);
}

}  // namespace ridge::perf
