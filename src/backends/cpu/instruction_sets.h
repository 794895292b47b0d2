#pragma once

#include <span>
#include <string_view>

#include "backends/common/backend.h"

namespace ridge::backends::cpu {

struct Kernels;

struct InstructionSet {
  std::string_view id;  // as --instruction-set spells it
  // Whether its kernels have run on a real processor. If not, they are used only when asked for.
  bool proven;
  bool (*supported)();          // by this processor and system
  const Kernels& (*kernels)();  // only where it is supported
  bool gains = true;            // whether it beat the set before it, where it was timed. If not, it is no default
};

// Those that this build has, from the narrowest to the widest.
std::span<const InstructionSet> instruction_sets();

// The set that the options name, or else the widest proven one that gains, that this processor has and that the levers
// allow. A name that is unknown or that a lever rules out is a UsageError, and a set that the processor lacks a
// DeviceError.
const InstructionSet& choose_set(std::span<const InstructionSet> sets, const BackendOptions& options);

// Those of the set that is chosen among this build's.
const Kernels& kernels_for(const BackendOptions& options);

}  // namespace ridge::backends::cpu
