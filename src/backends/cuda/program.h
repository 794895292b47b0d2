#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "backends/common/backend.h"
#include "backends/common/timeline.h"
#include "backends/common/validate.h"
#include "backends/cuda/card.h"
#include "backends/cuda/exchanges.h"
#include "backends/cuda/host_nodes.h"
#include "backends/cuda/step_data.h"
#include "backends/cuda/weights.h"
#include "backends/cuda/workspace.h"

namespace ridge::backends::cuda {

// Rewrites what the kernels cannot do in one launch: a gate whose two matrices differ in type, or of a rare kind.
graph::Graph lower(graph::Graph graph);

struct TimedLaunch {
  std::string node;
  KernelLaunch launch;
  double seconds = 0;
};

class CudaProgram final : public Program, public TimedProgram, public OffloadingProgram {
 public:
  CudaProgram(Card& card, const Tuning& tuning, const graph::Graph& graph, const ProgramOptions& options, int threads,
              const HostOptions& host = {});

  void submit(const Step& step) override;
  Traits traits() const override;
  void sample(std::span<const Output> outputs) override;
  StepResult collect() override;
  void copy_page(int cache, int32_t from, int32_t to) override;
  void release_page(int cache, int32_t page) override;
  uint64_t page_bytes(int cache) const override;
  void read_page(int cache, int32_t page, std::span<std::byte> to) override;
  void write_page(int cache, int32_t page, std::span<const std::byte> from) override;

  const HostSide* host_side() const override;

  // In program_timeline.cpp.
  Timeline last_timeline(Succession succession) override;
  // What a step within the program's options would launch. Its tokens and pages do not matter.
  std::vector<KernelLaunch> launches_for(const Step& step);
  // The same with the step's data put on the card, for a caller that launches them without their effects.
  std::vector<KernelLaunch> upload_step(const Step& step);
  const Card& card() const { return card_; }
  const Tuning& tuning() const { return tuning_; }

  // For tuning, with no step in flight. The card keeps the kernels that it has.
  void retune(const Tuning& tuning);
  // Runs the last step again, one kernel at a time.
  std::vector<TimedLaunch> time_last_step();
  // Replays it as it really runs, and gives kTimedBlocks entries for each node. Those that no block filled in are zero.
  std::vector<BlockTimes> trace_last_step();
  const graph::Graph& graph() const { return graph_; }

 private:
  // Pinned memory that a few steps need, allocated when one first does.
  struct Staging {
    gpu::PinnedBuffer memory;
    size_t bytes = 0;
    std::byte* reserve(gpu::Device& device, size_t wanted);
  };
  struct Readback {
    Staging staging;
    int rows = 0;
    graph::Value value;
    std::vector<float> take();
  };
  struct Slot {
    gpu::OwnedEvent done;
    int tokens = 0;
    bool has_probabilities = false;
    Staging carry_in, steering;
    Readback logits, hidden, carry;
  };
  struct Plan {
    std::vector<KernelLaunch> launches;
    size_t before_steering = 0;  // launches, and the only ones recorded; the rest sample a steered step
    std::optional<gpu::OwnedRecording> recording;
    uint64_t last_used = 0;
  };

  const Tuning& tuning_for(const StepStructure& structure) const;
  void upload_carry(const Step& step, Slot& slot);
  void download(graph::ValueId id, const StepStructure& structure, Readback& to);
  Plan& plan_for(const StepStructure& structure);
  void launch_all(std::span<const KernelLaunch> launches);
  // The same for all of the last step, with its exchanges.
  void launch_step(std::span<const KernelLaunch> launches);
  gpu::OwnedRecording record(std::span<const KernelLaunch> launches);
  void run(const StepStructure& structure);
  // Calls `replay`, which runs the last step again, and then undoes whatever that changed for later steps.
  void rehearse(const std::function<void()>& replay);
  void run_observed(const StepStructure& structure);

  // In program_host.cpp. The flag says that the launch is yet to come, and that the host's work for it is queued.
  using AfterLaunch = std::function<void(const KernelLaunch&, bool)>;
  bool can_replay_with_host(std::span<const KernelLaunch> launches) const;
  void replay_with_host(gpu::Recording recording, std::span<const KernelLaunch> launches);
  void launch_with_host(std::span<const KernelLaunch> launches, const AfterLaunch& after = {});
  Timeline timeline_with_host();

  Card& card_;
  gpu::Device& device_;
  graph::Graph graph_;
  ProgramOptions options_;
  StepValidator validator_;
  Tuning tuning_, ordered_tuning_;
  Tiling tiling_, ordered_tiling_;
  Weights weights_;
  Workspace workspace_;
  std::unique_ptr<HostNodes> host_;  // null if every node is on the card
  std::optional<Exchanges> exchanges_;
  int vocabulary_;
  std::map<StepStructure, Plan> plans_;
  std::array<Slot, Workspace::kSlots> slots_;
  Staging page_;
  StepStructure last_;
  bool awaits_steering_ = false;
  uint64_t submitted_ = 0;
  uint64_t collected_ = 0;
  gpu::DrainOnExit drain_;
};

}  // namespace ridge::backends::cuda
