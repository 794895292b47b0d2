#include "backends/open.h"

#include <charconv>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/kernels.h"
#include "backends/cuda/cuda_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/ascii.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "gpu/nvidia_device.h"
#include "hardware/profile.h"
#include "vgpu/virtual_device.h"

namespace ridge::backends {
namespace {

[[noreturn]] void refuse(std::string_view name) {
  throw UsageError("there is no device '{}'; use auto, cpu, cuda, cuda:N, reference or virtual:CARD", name);
}

std::string profile_note(std::string_view key) {
  const std::string problem = hardware::stored_profile(key).problem;
  return problem.empty() ? "" : "\"% of limit\" passes over the stored profile: " + problem;
}

OpenedDevice open_cpu(const BackendOptions& options) {
  const int threads = options.threads == 0 ? default_thread_count() : options.threads;
  return {make_cpu_backend(options), false, profile_note(hardware::cpu_key(cpu::kernels_for(options).name, threads))};
}

OpenedDevice open_card(int index, const BackendOptions& options) {
  std::unique_ptr<gpu::Device> card = gpu::open_nvidia_device(index);
  std::string note = profile_note(card->properties().uuid);
  return {make_cuda_backend(std::move(card), options), true, std::move(note)};
}

OpenedDevice open_virtual_card(std::string_view id, const BackendOptions& options) {
  const vgpu::Options settings = vgpu::options_from_environment({.threads = options.threads});
  return {make_cuda_backend(vgpu::make_virtual_device(hardware::resolve_card(id), settings), options), true};
}

OpenedDevice open_best(const BackendOptions& options) {
  try {
    return open_card(0, options);
  } catch (const DeviceError& error) {
    OpenedDevice cpu = open_cpu(options);
    if (gpu::machine_has_nvidia_driver())
      cpu.note = fmt::format("passed over the GPU: {} (see 'ridge doctor')", error.what());
    return cpu;
  }
}

}  // namespace

OpenedDevice open_device(std::string_view name, const BackendOptions& options) {
  cpu::kernels_for(options);  // refuses a wrong instruction set, though a card may never need it
  const size_t colon = name.find(':');
  const auto is = [&](std::string_view kind) { return equal_ignoring_case(name.substr(0, colon), kind); };
  if (colon == std::string_view::npos) {
    if (is("auto")) return open_best(options);
    if (is("cpu")) return open_cpu(options);
    if (is("cuda")) return open_card(0, options);
    if (is("reference")) return {make_reference_backend(options)};
    refuse(name);
  }
  const std::string_view which = name.substr(colon + 1);
  if (is("virtual")) return open_virtual_card(which, options);
  int index = 0;
  const auto [end, error] = std::from_chars(which.begin(), which.end(), index);
  if (!is("cuda") || error != std::errc() || end != which.end() || index < 0) refuse(name);
  return open_card(index, options);
}

}  // namespace ridge::backends
