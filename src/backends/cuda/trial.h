#pragma once

#include <memory>
#include <vector>

#include "gpu/device.h"

namespace ridge::backends::cuda {

// The compute capabilities that this build has kernels for, in order.
std::vector<int> built_targets();

// Runs one small kernel and checks its result. Throws DeviceError with the reason if that fails.
void try_kernel(std::unique_ptr<gpu::Device> device);

}  // namespace ridge::backends::cuda
