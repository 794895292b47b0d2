#include "backends/cuda/trial.h"

#include <cstdint>
#include <set>

#include "backends/cuda/card.h"
#include "backends/cuda/kernel_images.h"
#include "backends/cuda/kernels/row_parameters.h"
#include "base/error.h"
#include "gpu/resources.h"

namespace ridge::backends::cuda {

std::vector<int> built_targets() {
  std::set<int> targets;
  for (const KernelImage& image : kernel_images()) targets.insert(image.target);
  return {targets.begin(), targets.end()};
}

// read_memory leaves in its sink the OR of the words that a thread has read.
void try_kernel(std::unique_ptr<gpu::Device> device) {
  constexpr uint64_t kBytes = 64 * kRowThreads;
  constexpr uint32_t kPattern = 0x5a5a5a5a;
  Card card(std::move(device), {});
  gpu::Device& opened = card.device();
  uint32_t seen = 0;
  const gpu::Buffer data = gpu::make_buffer(opened, kBytes), sink = gpu::make_zeroed_buffer(opened, sizeof seen);
  const gpu::DrainOnExit drain(opened);
  opened.fill(data.get(), kPattern & 0xff, kBytes);
  card.launch(card.prepare("rows", "read_memory", grid_of(1), kRowThreads, ReadParams{data.get(), sink.get()}));
  opened.download(&seen, sink.get(), sizeof seen);
  opened.synchronize(gpu::kDefaultTimeout);
  if (seen != kPattern) throw DeviceError("it read {:#x} where {:#x} was written", seen, kPattern);
}

}  // namespace ridge::backends::cuda
