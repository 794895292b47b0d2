#include "backends/cuda/cuda_backend.h"

#include <algorithm>
#include <cstdlib>
#include <optional>

#include "backends/common/collectives.h"
#include "backends/cuda/kernels/row_parameters.h"
#include "backends/cuda/program.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "graph/inspect.h"
#include "hardware/profile.h"

namespace ridge::backends {
namespace cuda {
namespace {

Tuning tuning_for(const BackendOptions& options) {
  const char* settings = std::getenv("RIDGE_CUDA_TUNING");
  return disable_levers(options.disabled, apply_settings(settings != nullptr ? settings : "", {}));
}

// The best of a few plain reads of a buffer far larger than L2.
double measure_read_rate(Card& card) {
  gpu::Device& device = card.device();
  constexpr uint64_t kBlockBytes = 64 * kRowThreads;
  constexpr uint64_t kMostBytes = 512 << 20;  // it comes on top of a loaded model
  const uint64_t bytes = std::min<uint64_t>(kMostBytes, device.free_bytes() / 2) / kBlockBytes * kBlockBytes;
  if (device.properties().is_virtual || bytes < 4 * static_cast<uint64_t>(device.properties().l2_bytes)) {
    return device.properties().rated_bytes_per_s;
  }
  const gpu::Buffer data = gpu::make_zeroed_buffer(device, bytes);
  const gpu::OwnedEvent start = gpu::make_event(device), end = gpu::make_event(device);
  const KernelLaunch read = card.prepare("rows", "read_memory", grid_of(bytes / kBlockBytes), kRowThreads,
                                         ReadParams{data.get(), data.get()});
  double best = 0;
  for (int round = 0; round < 3; ++round) {
    card.launch(read);
    device.signal(start.get());
    card.launch(read);
    device.signal(end.get());
    device.wait(end.get(), gpu::kDefaultTimeout);
    best = std::max(best, static_cast<double>(bytes) / device.seconds_between(start.get(), end.get()));
  }
  return best;
}

// The card's stored profile, or else a short read and the rated peak.
Limits find_limits(Card& card) {
  const gpu::Properties& properties = card.device().properties();
  if (const auto profile = hardware::stored_profile(properties.uuid).profile) {
    const hardware::Figures& figures = profile->card.figures;
    return {figures.read_bytes_per_s, figures.peak_flops_per_s[hardware::NumberType::kF16]};
  }
  return {measure_read_rate(card), properties.clock_hz * properties.sm_count * card.limits().tensor_flops_per_sm_cycle};
}

class CudaBackend final : public Backend {
 public:
  CudaBackend(std::unique_ptr<gpu::Device> device, const BackendOptions& options)
      : tuning_(tuning_for(options)),
        card_(std::move(device), tuning_),
        options_(options),
        free_at_start_(card_.device().free_bytes()),
        threads_(options.threads > 0 ? options.threads : std::min(default_thread_count(), kUploadThreads)) {
    if (options.collectives) options.collectives->connect(card_.device().driver_stream());
  }

  std::string description() const override {
    const gpu::Properties& card = card_.device().properties();
    return fmt::format("cuda ({}, sm_{} kernels)", card.name, card_.limits().target);
  }

  std::vector<Lever> levers() const override { return all_levers(); }

  // Larger steps fill more waves of a large card, and their buffers would crowd a small one.
  int preferred_rows() const override { return card_.device().properties().memory_bytes >= 32ULL << 30 ? 2048 : 512; }

  Limits limits() override {
    if (!limits_) limits_ = find_limits(card_);
    return *limits_;
  }

  uint64_t free_bytes() const override {
    const uint64_t free = card_.device().free_bytes(), taken = free_at_start_ - std::min(free_at_start_, free);
    return std::min(free, allowance() - std::min(allowance(), taken));
  }
  bool runs_from_mapping() const override { return false; }
  bool shares_host_memory() const override { return card_.device().properties().integrated; }

  MemoryNeed memory_need(const graph::Graph& graph, const ProgramOptions& options) const override {
    const graph::Graph lowered = lower(graph);
    const WeightLayout layout(lowered);
    MemoryNeed need{layout.bytes(), WorkLayout(lowered, options).bytes + kCudaDriverReserve + stream_bytes(layout)};
    for (const graph::Node& node : graph.nodes) need.host += node.on_host ? graph::weight_bytes(node) : 0;
    for (const graph::Cache& cache : lowered.caches) need.page_bytes.push_back(layer_page_bytes(cache) * cache.layers);
    return need;
  }

  std::unique_ptr<Program> load(const graph::Graph& graph, const ProgramOptions& options) override {
    const bool may_stream = has_host_nodes(graph) && stream_bytes(WeightLayout(lower(graph))) != 0;
    return std::make_unique<CudaProgram>(card_, tuning_, graph, options, threads_, HostOptions{options_, may_stream});
  }

 private:
  static constexpr int kUploadThreads = 16;

  uint64_t allowance() const {
    return options_.gpu_memory != 0 ? std::min(options_.gpu_memory, free_at_start_) : free_at_start_;
  }

  // 0 if nothing streams. Room that streaming takes is lost to decoding, so it gets at most a quarter of the card.
  uint64_t stream_bytes(const WeightLayout& layout) const {
    const uint64_t bytes = tuning_.streaming && layout.window_bytes() != 0 ? WeightStream::bytes(layout) : 0;
    return bytes <= allowance() / 4 ? bytes : 0;
  }

  Tuning tuning_;
  Card card_;
  BackendOptions options_;
  uint64_t free_at_start_;
  int threads_;
  std::optional<Limits> limits_;
};

}  // namespace
}  // namespace cuda

std::unique_ptr<Backend> make_cuda_backend(std::unique_ptr<gpu::Device> device, const BackendOptions& options) {
  return std::make_unique<cuda::CudaBackend>(std::move(device), options);
}

}  // namespace ridge::backends
