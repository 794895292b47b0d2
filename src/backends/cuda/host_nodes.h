#pragma once

#include <array>
#include <map>
#include <memory>
#include <optional>

#include "backends/common/offload.h"
#include "backends/cuda/card.h"
#include "backends/cuda/host_stream.h"
#include "backends/cuda/kernels/host_parameters.h"
#include "backends/cuda/workspace.h"

namespace ridge::backends::cpu {
class Workers;
}

namespace ridge::backends::cuda {

// What a backend lends to the programs that keep nodes on the host.
struct HostOptions {
  BackendOptions cpu;
  bool may_stream = false;  // whether the card has set room aside for it
};

inline constexpr std::string_view kSendKernel = "send_to_host", kReceiveKernel = "receive_from_host";

bool has_host_nodes(const graph::Graph& graph);

// The nodes of a graph whose matrices are held, once, as the CPU's panels. In a step each either makes a trip to the
// CPU through a mailbox in pinned memory, or has its matrices streamed to the card, whichever the cost model finds
// faster.
class HostNodes {
 public:
  // `graph` and `weights` outlive it.
  HostNodes(Card& card, const Tuning& tuning, const graph::Graph& graph, const ProgramOptions& options,
            const HostOptions& host, Weights& weights);
  ~HostNodes();

  const HostSide& side() const { return side_; }
  // Null if nothing streams.
  WeightStream* stream() { return stream_ ? &*stream_ : nullptr; }

  bool streams(int node, int rows, const StepStructure& step) const;
  // The parameters of a trip's two kernels.
  std::array<ExchangeParams, 2> trip(int node, int rows, int index, const Workspace& workspace,
                                     const StepStructure& step) const;

  // Comes before a step's first launch.
  void begin(int slot);
  // Waits for the card to send a trip's inputs, runs the node, and lets the card go on. Trips come in order.
  void answer(int node, int rows);
  // Lets the card pass every trip that is left, so that a failed step ends.
  void abandon() noexcept;

 private:
  struct Node {
    std::vector<graph::ValueId> inputs;  // without repeats
    std::unique_ptr<Program> program;
    int stream_rows = INT32_MAX;
  };

  void open_stream(Card& card, Weights& weights);
  int choose_stream_rows(const graph::Node& node, int most) const;
  void wait_for_inputs() const;
  Handshake& handshake(int slot) const;

  gpu::Device& device_;
  const graph::Graph& graph_;
  bool batch_invariant_;
  std::unique_ptr<cpu::Workers> workers_;
  std::shared_ptr<const cpu::WeightStore> store_;
  std::map<int, Node> nodes_;
  gpu::PinnedBuffer handshakes_, inputs_, outputs_;
  HostSide side_;
  std::optional<WeightStream> stream_;
  int slot_ = 0, trips_ = 0;  // of the step that runs
  gpu::DrainOnExit drain_;
};

}  // namespace ridge::backends::cuda
