#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "hardware/card.h"
#include "hardware/occupancy.h"

namespace ridge::backends {

struct LaunchShape {
  std::array<uint32_t, 3> grid{};
  hardware::BlockResources block;

  int64_t blocks() const { return int64_t{grid[0]} * grid[1] * grid[2]; }
};

// What a kernel does that only prepares or finishes another kernel of its node.
struct SideWork {
  double bytes = 0;
  double flops = 0;
};

// One kernel of a step. On the CPU it is a whole node.
struct Kernel {
  std::string name;
  int node = -1;  // in Timeline::graph; -1 for work of the step itself
  std::optional<LaunchShape> launch;
  std::optional<SideWork> side_work;  // absent for the kernel that does the node's own work
  double portion = 1;                 // of that work, relative to the node's other kernels that do some
};

struct TimedKernel {
  Kernel kernel;
  double gap_seconds = 0;    // from the end of the kernel before it until it has its input
  double seconds = 0;        // from then until its last block ends
  double early_seconds = 0;  // how long before it has its input it is already running, and fetching weights
};

// A step on one device, as gaps and kernels that follow one another and never overlap. It may be measured, simulated
// or predicted.
struct Timeline {
  const graph::Graph* graph = nullptr;  // as the device runs it; the program owns it
  std::optional<hardware::Card> card;   // absent for the CPU
  std::vector<TimedKernel> kernels;

  double seconds() const {
    double total = 0;
    for (const TimedKernel& timed : kernels) total += timed.gap_seconds + timed.seconds;
    return total;
  }
};

// How a step follows the one before it.
enum class Succession {
  kQueued,   // it is submitted before that one ends
  kAwaited,  // the host waits for that one first
};

// A Program that can tell where a step's time goes derives from this too.
class TimedProgram {
 public:
  // Of the step that was submitted last. No step is in flight. It may run the step again, which changes the cache at
  // that step's positions only, and no recurrent state.
  virtual Timeline last_timeline(Succession succession) = 0;

 protected:
  ~TimedProgram() = default;
};

}  // namespace ridge::backends
