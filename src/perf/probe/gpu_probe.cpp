// A GPU's inventory, and the order of its experiments.

#include <fmt/core.h>

#include <array>
#include <thread>

#include "gpu/card_properties.h"
#include "gpu/diagnosis.h"
#include "gpu/nvidia_device.h"
#include "gpu/nvml.h"
#include "hardware/extrapolate.h"
#include "perf/probe/doubts.h"
#include "perf/probe/gpu_experiments.h"
#include "perf/probe/probe.h"
#include "report/numbers.h"

namespace ridge::perf::probe {
namespace {

using hardware::Fact;
using hardware::Profile;

struct Experiment {
  std::string_view name;
  void (*measure)(GpuRig&, Profile&);
};

constexpr std::array<Experiment, 9> kExperiments = {{{"bandwidth", measure_bandwidth},
                                                     {"strided reads", measure_strided_reads},
                                                     {"shared memory", measure_shared_memory},
                                                     {"bank conflicts", measure_bank_conflicts},
                                                     {"latency", measure_latency},
                                                     {"launches", measure_overheads},
                                                     {"the host link", measure_host_link},
                                                     {"peak rates", measure_peaks},
                                                     {"matmuls", measure_matmuls}}};
constexpr int kStageCount = kExperiments.size() + 2;

std::string size_text(uint64_t bytes) { return report::binary_bytes(static_cast<double>(bytes)); }

hardware::Card card_of(const gpu::Properties& properties, int warps_per_sm, int blocks_per_sm) {
  hardware::Card card = gpu::card_of(properties);
  card.id.clear();
  card.sm = {warps_per_sm, blocks_per_sm, properties.shared_bytes_per_sm, properties.shared_bytes_per_block};
  return card;
}

std::vector<Fact> facts_of(const hardware::Card& card) {
  const int cores = card.sm_count * hardware::flops_per_sm_cycle(card, hardware::NumberType::kF32) / 2;
  return {{"Compute capability", gpu::capability_text(card.compute_capability)},
          {"SMs", std::to_string(card.sm_count)},
          {"f32 cores", report::grouped(cores)},
          {"Boost clock", report::metric(card.clock_hz, "Hz")},
          {"Memory", size_text(card.memory_bytes)},
          {"Rated bandwidth", report::rounded(card.memory_bytes_per_s / 1e9) + " GB/s"},
          {"L2", size_text(card.l2_bytes)},
          {"Shared memory an SM", size_text(card.sm.shared_bytes)}};
}

std::vector<Fact> facts_of(const gpu::NvidiaDetails& details) {
  return {{"Memory bus",
           report::grouped(details.bus_width_bits) + (details.integrated ? " bits, shared with the host" : " bits")},
          {"ECC", details.ecc ? "on" : "off"},
          {"PCI address", details.pci_bus_id},
          {"CUDA", gpu::cuda_version_text(details.cuda_version)}};
}

// NVML looks back up to a second, so work that has just ended is given that long to fade.
double utilization_at_rest(const gpu::Nvml& nvml, const Stages& stages) {
  constexpr double kIdle = 0.05;
  const Timer timer;
  while (nvml.utilization().value_or(0) > kIdle && timer.seconds() < 1.2) {
    stages.tick();
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return nvml.utilization().value_or(0);
}

// The last state and rate, with every throttle reason seen on the way. `nvml` may be null.
hardware::Load sustain(GpuRig& rig, const Job& job, const gpu::Nvml* nvml) {
  constexpr double kTrialSeconds = 0.01;  // so that the card is still at work when NVML has answered
  hardware::Load load;
  const auto look = [&] {
    if (nvml == nullptr) return;
    const std::vector<std::string> earlier = load.throttle_reasons;
    load = nvml->state();
    for (const std::string& reason : earlier) {
      if (std::ranges::count(load.throttle_reasons, reason) == 0) load.throttle_reasons.push_back(reason);
    }
  };
  const Timer timer;
  double seconds = rig.seconds(job.queue);
  while (timer.seconds() < rig.scale().load_seconds) {
    const int repeats = 1 + static_cast<int>(kTrialSeconds / seconds);
    const auto queue = [&] {
      for (int i = 0; i < repeats; ++i) job.queue();
    };
    seconds = rig.seconds(queue, look) / repeats;
  }
  load.per_s = job.amount / seconds;
  return load;
}

// The long read comes first, to bring the clocks up, and the long matmul last, since it heats the card.
void run_experiments(GpuRig& rig, Stages& stages, const gpu::Nvml* nvml, Profile& profile) {
  profile.reading = sustain(rig, prepare_large_read(rig), nvml);
  profile.card.figures.clock_hz = rig.watch();
  for (const Experiment& experiment : kExperiments) {
    stages.begin(experiment.name);
    experiment.measure(rig, profile);
    rig.watch();
  }
  stages.begin("a long matmul");
  profile.multiplying = sustain(rig, prepare_large_matmul(rig), nvml);
  rig.watch();
}

}  // namespace

Result probe_nvidia_gpu(gpu::Device& device, int index, const Options& options) {
  const gpu::NvidiaDetails details = gpu::nvidia_details(index);
  const gpu::Nvml nvml(details.pci_bus_id);
  Profile profile{.card = card_of(device.properties(), details.warps_per_sm, details.blocks_per_sm),
                  .bus_width_bits = details.bus_width_bits};
  for (const std::vector<Fact>& facts : {facts_of(profile.card), facts_of(details), nvml.facts()}) {
    profile.inventory.insert(profile.inventory.end(), facts.begin(), facts.end());
  }
  if (!nvml.absence().empty()) profile.inventory.push_back({"NVML", "not available: " + nvml.absence()});

  Stages stages(options.progress, kStageCount);
  stages.begin("a long read");
  const double utilization = utilization_at_rest(nvml, stages);
  GpuRig rig(device, options.backend.disabled, options.quick, stages);
  run_experiments(rig, stages, &nvml, profile);
  profile.card.warnings = options.quick ? std::vector<std::string>{std::string(kQuickWarning)}
                                        : gpu_doubts(profile, {utilization, rig.share_lost()});
  if (options.backend.disabled.contains("sm90") || options.backend.disabled.contains("sm80")) {
    profile.card.warnings.push_back(fmt::format("--disable chose the kernels of sm_{}", rig.target()));
  }
  return {std::move(profile), device.properties().uuid};
}

Result probe_virtual_gpu(gpu::Device& device, const hardware::Card& card, const Options& options) {
  Profile profile{.card = card_of(device.properties(), card.sm.max_warps, card.sm.max_blocks)};
  profile.inventory = facts_of(profile.card);
  profile.card.warnings = {"this GPU is virtual and the sizes are tiny, so these figures say nothing of the real card"};
  Stages stages(options.progress, kStageCount);
  stages.begin("a long read");
  GpuRig rig(device, options.backend.disabled, true, stages);
  run_experiments(rig, stages, nullptr, profile);
  return {std::move(profile)};
}

}  // namespace ridge::perf::probe
