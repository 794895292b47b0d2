#include "perf/predict/step_model.h"

#include <algorithm>
#include <array>

#include "backends/cpu/cpu_backend.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/cuda/describe.h"
#include "backends/cuda/paper_device.h"
#include "backends/cuda/program.h"
#include "graph/dot.h"
#include "graph/inspect.h"
#include "perf/predict/gpu_costs.h"

namespace ridge::perf {
namespace {

namespace cuda = backends::cuda;

// Planning asks only how many outputs there are, and whether they are all the rows.
backends::Step blank_step(const graph::StepShape& shape, size_t caches) {
  backends::Step step{.tokens = std::vector<int32_t>(shape.rows())};
  for (const auto& [position, rows] : shape.spans) {
    const std::vector<int32_t> pages(ceil_div(position + rows, graph::kPageTokens));
    step.spans.push_back({static_cast<int32_t>(position), static_cast<int32_t>(rows), std::vector(caches, pages)});
  }
  for (int32_t row = 0; row < shape.outputs; ++row) step.outputs.push_back({.row = row});
  return step;
}

class GpuModel final : public StepModel {
 public:
  GpuModel(const hardware::Card& card, std::unique_ptr<backends::Program> program)
      : card_(card), owner_(std::move(program)), program_(dynamic_cast<cuda::CudaProgram&>(*owner_)) {}

  const graph::Graph& graph() const override { return program_.graph(); }

  std::vector<PredictedKernel> kernels(const graph::StepShape& shape) override {
    const std::vector<cuda::KernelLaunch> launches = program_.launches_for(blank_step(shape, graph().caches.size()));
    std::vector<backends::Kernel> described(launches.size());
    std::ranges::transform(launches, described.begin(), [&](const cuda::KernelLaunch& launch) {
      return cuda::describe(program_.card().device(), launch);
    });
    const std::vector<KernelWork> works = work_of(graph(), described, shape);
    const int target = program_.card().limits().target;
    const bool overlapped = target == 90 && program_.tuning().dependent_launch;
    std::vector<Formula> formulas = gpu_formulas({card_, target, overlapped, shape, launches, graph()}, works);
    std::vector<PredictedKernel> kernels(launches.size());
    for (size_t i = 0; i < kernels.size(); ++i) {
      kernels[i] = {std::move(described[i]), works[i].bytes, formulas[i].seconds(), std::move(formulas[i])};
    }
    return kernels;
  }

 private:
  const hardware::Card& card_;
  std::unique_ptr<backends::Program> owner_;
  cuda::CudaProgram& program_;
};

class CpuModel final : public StepModel {
 public:
  CpuModel(const hardware::Figures& figures, graph::Graph graph) : figures_(figures), graph_(std::move(graph)) {}

  const graph::Graph& graph() const override { return graph_; }

  std::vector<PredictedKernel> kernels(const graph::StepShape& shape) override {
    std::vector<PredictedKernel> kernels;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const graph::Node& node = graph_.nodes[index];
      if (shape.outputs == 0 && graph::runs_on_outputs(graph_, node)) continue;
      const backends::Kernel kernel{std::string(graph::operation_name(node)), index};
      const graph::Cost cost = graph::node_cost(graph_, node, shape);
      const Formula formula = formula_for(node, cost);
      kernels.push_back({kernel, cost.memory_bytes() + cost.activation_bytes, formula.seconds(), formula});
    }
    return kernels;
  }

 private:
  Formula formula_for(const graph::Node& node, const graph::Cost& cost) const {
    using enum Constant;
    const double byte = 1 / figures_.read_bytes_per_s;
    const double f32 = 1 / figures_.peak_flops_per_s[hardware::NumberType::kF32];
    const double int8 = 1 / figures_.peak_flops_per_s[hardware::NumberType::kInt8];
    Terms arithmetic;
    const graph::Weight matrix = first_matrix(node);
    if (matrix == nullptr) {
      arithmetic = {
          {std::holds_alternative<graph::Sample>(node.operation) ? kCpuSample : kCpuAttention, cost.flops * f32}};
    } else if (quant::is_float(matrix->type)) {
      arithmetic = {{kCpuFloat, cost.flops * f32}};
    } else {
      arithmetic = {{kCpuInt8, cost.flops * int8}, {kCpuUnpack, weights_read(node, cost) * int8}};
    }
    return {{{kCpuNode, 1e-6}, {kCpuRows, cost.activation_bytes * byte}},
            {{{kOne, cost.memory_bytes() * byte}}, std::move(arithmetic)},
            is_fitted(node)};
  }

  // Null for an operation that multiplies by none.
  static graph::Weight first_matrix(const graph::Node& node) {
    if (const auto* linear = std::get_if<graph::Linear>(&node.operation)) return linear->parts[0].matrix;
    if (const auto* experts = std::get_if<graph::Experts>(&node.operation)) return experts->up.matrix;
    const auto* heads = std::get_if<graph::HeadLinear>(&node.operation);
    return heads != nullptr ? heads->matrices : nullptr;
  }

  static double weights_read(const graph::Node& node, const graph::Cost& cost) {
    double weights = 0, bytes = 0;
    for (const graph::Weight weight : graph::weights_of(node)) {
      weights += 1.0 * weight->rows() * weight->columns();
      bytes += static_cast<double>(weight->bytes());
    }
    return weights * cost.weight_bytes / bytes;
  }

  // The constants come from dense models in the older block types, with an f16 cache.
  bool is_fitted(const graph::Node& node) const {
    using enum quant::Type;
    constexpr std::array kTypes{kF32, kF16, kBF16, kQ4_0, kQ4_1, kQ5_0, kQ5_1, kQ8_0, kQ4_K, kQ5_K, kQ6_K};
    if (const auto* attention = std::get_if<graph::Attention>(&node.operation)) {
      const graph::Cache& cache = graph_.caches[attention->cache];
      return cache.type == graph::CacheType::kF16 && cache.latent_values == 0;
    }
    if (std::holds_alternative<graph::Linear>(node.operation))
      return std::ranges::count(kTypes, first_matrix(node)->type) > 0;
    return first_matrix(node) == nullptr && !std::holds_alternative<graph::DeltaNet>(node.operation);
  }

  const hardware::Figures& figures_;
  graph::Graph graph_;
};

}  // namespace

std::unique_ptr<backends::Backend> make_planning_backend(const Target& target,
                                                         const backends::BackendOptions& options) {
  const backends::BackendOptions one_thread{1, options.disabled};
  if (target.is_cpu) return backends::make_cpu_backend(one_thread);
  return backends::make_cuda_backend(cuda::make_paper_device(target.card), one_thread);
}

std::unique_ptr<StepModel> make_cost_model(const Target& target, backends::Backend& backend, const graph::Graph& graph,
                                           const backends::ProgramOptions& options) {
  if (target.is_cpu) return std::make_unique<CpuModel>(target.card.figures, graph);
  return std::make_unique<GpuModel>(target.card, backend.load(graph, options));
}

}  // namespace ridge::perf
