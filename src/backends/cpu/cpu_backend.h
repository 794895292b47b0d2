#pragma once

#include <memory>

#include "backends/common/backend.h"

namespace ridge::backends {

namespace cpu {

struct Kernels;

// The kernels_for() options that name no instruction set.
const Kernels& choose_kernels(const LeverSet& disabled);

}  // namespace cpu

// Runs graphs on this machine's cores, with the kernels_for() the options.
std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options);

// The same with the given kernels, such as those of an emulated instruction set.
std::unique_ptr<Backend> make_cpu_backend(const BackendOptions& options, const cpu::Kernels& kernels);

}  // namespace ridge::backends
