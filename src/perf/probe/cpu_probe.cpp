// The order of a CPU's experiments, and the watch for other work between them.

#include <bit>
#include <ctime>

#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/limits.h"
#include "base/error.h"
#include "perf/probe/cpu_experiments.h"
#include "perf/probe/doubts.h"
#include "perf/probe/probe.h"
#include "report/numbers.h"

namespace ridge::perf::probe {
namespace {

struct CpuExperiment {
  std::string_view name;
  void (*measure)(CpuRig&, hardware::Profile&);
};

constexpr std::array<CpuExperiment, 5> kCpuExperiments = {{{"threads", measure_hand_out},
                                                           {"bandwidth", measure_bandwidth},
                                                           {"strided reads", measure_strided_reads},
                                                           {"latency", measure_latency},
                                                           {"matmuls", measure_matmuls}}};

double own_cpu_seconds() { return static_cast<double>(std::clock()) / CLOCKS_PER_SEC; }

// Many times the caches where there is room. The matmul's repacked weights take half as much again.
uint64_t memory_bytes(const CpuInventory& inventory, int threads, bool quick) {
  if (quick) return std::bit_ceil(std::max(kMiB, 16 * kKiB * threads));
  constexpr uint64_t kLeast = 256 * kMiB;
  const uint64_t available = available_host_bytes();
  if (available < 2 * kLeast) {
    throw DeviceError("the probe needs {} of memory, and {} is available", report::binary_bytes(2 * kLeast),
                      report::binary_bytes(static_cast<double>(available)));
  }
  const uint64_t wanted = std::clamp(std::bit_ceil(8 * inventory.all_cache_bytes), 2 * kLeast, 4 * kGiB);
  return std::min(wanted, std::bit_floor(available / 2));
}

// Keeps every thread busy for a moment, and returns the share of it that they spent without a core.
double share_without_a_core(CpuRig& rig) {
  const Timer timer;
  const double before = own_cpu_seconds();
  rig.workers.pool.for_each(rig.workers.pool.size(), [&](int64_t /*index*/, int /*thread*/) {
    while (timer.seconds() < 0.2) rig.workers.kernels.spin_int8();
  });
  const int cores = std::min(rig.workers.pool.size(), default_thread_count());
  return 1 - (own_cpu_seconds() - before) / (cores * timer.seconds());
}

}  // namespace

std::span<const float> CpuRig::fill_with_floats() {
  const std::span floats(reinterpret_cast<float*>(memory.data()), memory.size() / sizeof(float));
  // One task a thread, so that a thread tends to be the first to touch the pages that it will read.
  const size_t share = ceil_div(floats.size(), workers.pool.size());
  workers.pool.for_each(workers.pool.size(), [&](int64_t index, int /*thread*/) {
    for (size_t i = index * share; i < std::min(floats.size(), (index + 1) * share); ++i) {
      floats[i] = std::bit_cast<float>(kFloats.word(static_cast<uint32_t>(i)));
    }
  });
  stages.tick();
  return floats;
}

double CpuRig::best_rate(const std::function<double(int)>& trial) {
  stages.tick();
  return backends::cpu::best_rate(workers, quick ? 0 : 0.025, trial);
}

void CpuRig::expect(bool right, std::string_view what) const {
  if (right) return;
  throw DeviceError("the CPU gave a wrong result for {}, in the experiment on {}: it or its memory may be faulty", what,
                    stages.name());
}

Result probe_cpu(const Options& options) {
  const backends::cpu::Kernels& kernels = backends::cpu::kernels_for(options.backend);
  const int threads = options.backend.threads == 0 ? default_thread_count() : options.backend.threads;
  CpuRig rig{.workers = {kernels, threads},
             .inventory = read_cpu_inventory(),
             .stages = {options.progress, kCpuExperiments.size()},
             .quick = options.quick};
  rig.memory = HostBuffer(memory_bytes(rig.inventory, threads, options.quick), HostBuffer::Pages::kHuge);

  hardware::Profile profile{.is_gpu = false,
                            .card = {.name = hardware::processor_name(), .memory_bytes = available_host_bytes()}};
  profile.inventory = {{"Kernels", kernels.name}, {"Threads used", std::to_string(threads)}};
  profile.inventory.insert(profile.inventory.end(), rig.inventory.facts.begin(), rig.inventory.facts.end());

  const MachineTime start = read_machine_time();
  const double own_start = own_cpu_seconds();
  CpuCompany company;
  rig.fill_with_floats();
  for (const CpuExperiment& experiment : kCpuExperiments) {
    rig.stages.begin(experiment.name);
    experiment.measure(rig, profile);
    measure_peaks(rig, profile);
    measure_dram_read(rig, profile);
    if (!options.quick) company.time_lost += share_without_a_core(rig) / kCpuExperiments.size();
  }
  const MachineTime end = read_machine_time();
  const double others = end.busy - start.busy - (own_cpu_seconds() - own_start);
  if (end.total > start.total) company.others = others / (end.total - start.total);
  profile.card.warnings = options.quick ? std::vector{std::string(kQuickWarning)} : cpu_doubts(company);
  return {std::move(profile), hardware::cpu_key(kernels.name, threads)};
}

}  // namespace ridge::perf::probe
