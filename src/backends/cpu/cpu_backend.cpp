#include "backends/cpu/cpu_backend.h"

#include <algorithm>
#include <optional>

#include "backends/common/resident_weights.h"
#include "backends/cpu/cache_pool.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/limits.h"
#include "backends/cpu/program.h"
#include "graph/inspect.h"

namespace ridge::backends {
namespace cpu {

const Kernels& choose_kernels(const LeverSet& disabled) { return kernels_for({.disabled = disabled}); }

namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend(const BackendOptions& options, const Kernels& kernels)
      : workers_(kernels, options), repack_(!options.disabled.contains("repack")), collectives_(options.collectives) {}

  std::string description() const override { return workers_.description(); }

  std::vector<Lever> levers() const override {
    return {{"avx512", "the AVX-512 and AMX kernels; without them, AVX-VNNI or AVX2"},
            {"avx2", "the AVX2 kernels and all wider ones; without them, portable code"},
            {"repack", "weights copied into interleaved panels at load; without it, they run from the file"},
            {"streams", "each thread of a decode step reading four panels at once; without it, one"}};
  }

  int preferred_rows() const override { return 256; }

  Limits limits() override {
    const std::lock_guard lock(workers_.in_use);
    const std::shared_ptr<const WeightStore> weights = latest_weights_.lock();
    if (!limits_) limits_ = measure_limits(workers_, weights.get());
    return *limits_;
  }

  uint64_t free_bytes() const override { return available_host_bytes(); }
  bool runs_from_mapping() const override { return true; }

  MemoryNeed memory_need(const graph::Graph& graph, const ProgramOptions& options) const override {
    MemoryNeed need{.work = work_bytes(graph, options, workers_)};
    for (const graph::Weight weight : graph::weights_of(graph)) need.weights += weight->bytes();
    for (const graph::Weight matrix : matrices_of(graph)) {
      need.weights += PanelLayout(*matrix, workers_.kernels).bytes() - matrix->bytes();
    }
    for (const graph::Cache& cache : graph.caches) {
      need.page_bytes.push_back(CachePool::page_bytes(cache, workers_.kernels));
    }
    return need;
  }

  std::unique_ptr<Program> load(const graph::Graph& graph, const ProgramOptions& options) override {
    const std::lock_guard lock(workers_.in_use);
    auto weights = std::make_shared<const WeightStore>(graph, copy_budget(graph, options), workers_, options.progress);
    if (!weights->copies().empty()) {
      latest_weights_ = weights;
      limits_.reset();
    }
    return make_program(graph, options, std::move(weights), workers_, collectives_.get());
  }

 private:
  // The system cannot drop a copy as it can a file's pages. So weights that do not all fit take only half of the
  // memory, and leave the rest to the file's pages and to the cache.
  uint64_t copy_budget(const graph::Graph& graph, const ProgramOptions& options) const {
    const MemoryNeed need = memory_need(graph, options);
    if (!repack_) return 0;
    const uint64_t free = free_bytes();
    const uint64_t resident = resident_weight_bytes(need.weights, free - std::min(free, need.work));
    return resident == need.weights ? UINT64_MAX : resident;
  }

  Workers workers_;
  bool repack_;
  std::shared_ptr<Collectives> collectives_;
  std::weak_ptr<const WeightStore> latest_weights_;
  std::optional<Limits> limits_;
};

}  // namespace
}  // namespace cpu

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options) {
  return make_cpu_backend(options, cpu::kernels_for(options));
}

std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options, const cpu::Kernels& kernels) {
  return std::make_unique<cpu::CpuBackend>(options, kernels);
}

}  // namespace ridge::backends
