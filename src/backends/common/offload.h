#pragma once

#include "backends/common/backend.h"

namespace ridge::backends {

// How a program runs its nodes with graph::Node::on_host.
struct HostSide {
  std::string cpu;  // as Backend::description()
  Limits limits;    // of that CPU
  // From host memory to the card. 0 if the weights cannot stream, and the CPU runs every step.
  double bus_bytes_per_s = 0;
  int stream_rows = 0;    // the fewest rows in a step for which some of them stream
  bool in_memory = true;  // or else they are read from their file's mapping
};

// A Program that may have such nodes derives from this too.
class OffloadingProgram {
 public:
  // Null if it has none.
  virtual const HostSide* host_side() const = 0;

 protected:
  ~OffloadingProgram() = default;
};

}  // namespace ridge::backends
