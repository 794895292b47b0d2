#include "backends/cuda/card.h"

#include <algorithm>

#include "backends/cuda/kernel_images.h"
#include "backends/cuda/paper_device.h"
#include "base/error.h"
#include "hardware/card.h"

namespace ridge::backends::cuda {
namespace {

int choose_target(const gpu::Device& device, const Tuning& tuning) {
  const gpu::Properties& card = device.properties();
  const int capability = card.compute_capability;
  if (capability < 75) {
    throw DeviceError("{} has compute capability {}.{}, and Ridge needs 7.5 or newer", card.name, capability / 10,
                      capability % 10);
  }
  const int target = capability < 80 || !tuning.sm80 ? 75 : capability != 90 || !tuning.sm90 ? 80 : 90;
  if (is_paper(device)) return target;
  const auto images = kernel_images();
  if (images.empty()) throw DeviceError("this build has no CUDA kernels: install nvcc (`make` does) and build again");
  if (std::ranges::find(images, target, &KernelImage::target) == images.end()) {
    throw DeviceError("{} needs kernels for sm_{}, which RIDGE_CUDA_TARGETS left out of this build", card.name, target);
  }
  return target;
}

// Machine code runs within one major version. A later card takes the sm_80 PTX, which the driver compiles unless the
// build has done so.
gpu::ModuleImage image_for(std::string_view module, int target, const gpu::Properties& card) {
  const int capability = card.compute_capability;
  gpu::ModuleImage found;
  std::span<const std::byte> compiled_ahead;
  for (const KernelImage& image : kernel_images()) {
    if (image.module.name != module) continue;
    if (image.target == target) found = image.module;
    if (target == 80 && capability > 90 && image.target == capability) compiled_ahead = image.module.cubin;
  }
  if (capability / 10 != target / 10) found.cubin = compiled_ahead;
  return found;
}

}  // namespace

int CardLimits::shared_bytes_for(int blocks) const {
  const int reserved = shared_bytes_per_sm > shared_bytes_per_block ? 1024 : 0;
  constexpr int kGranule = 256;
  return std::min(shared_bytes_per_sm / blocks / kGranule * kGranule - reserved, shared_bytes_per_block);
}

Card::Card(std::unique_ptr<gpu::Device> device, const Tuning& tuning, Contents contents)
    : device_(std::move(device)), contents_(is_paper(*device_) ? Contents::kNone : contents) {
  const gpu::Properties& card = device_->properties();
  limits_ = {
      .target = choose_target(*device_, tuning),
      .sm_count = card.sm_count,
      .shared_bytes_per_sm = card.shared_bytes_per_sm,
      .shared_bytes_per_block = card.shared_bytes_per_block,
      .tensor_flops_per_sm_cycle =
          hardware::tensor_flops_per_sm_cycle(card.compute_capability, card.name.find("GeForce") != std::string::npos),
      .memory_bytes_per_cycle = std::max(card.rated_bytes_per_s / std::max(card.clock_hz, 1.0), 1.0),
  };
}

void Card::launch(const KernelLaunch& launch, bool allow_dependent) const {
  device_->launch({.kernel = launch.kernel,
                   .grid = launch.grid,
                   .block = grid_of(launch.threads),
                   .shared_bytes = static_cast<uint32_t>(launch.shared_bytes),
                   .parameters = launch.parameters,
                   .dependent = allow_dependent && launch.dependent && limits_.target == 90});
}

gpu::Kernel Card::find(std::string_view module, const std::string& name) {
  if (const auto known = kernels_.find(name); known != kernels_.end()) return known->second;
  if (is_paper(*device_)) return {};
  if (!modules_.contains(module)) {
    modules_.emplace(module, device_->load_module(image_for(module, limits_.target, device_->properties())));
  }
  return kernels_[name] = device_->find_kernel(modules_.at(std::string(module)), name);
}

}  // namespace ridge::backends::cuda
