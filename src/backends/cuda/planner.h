#pragma once

#include <vector>

#include "backends/cuda/card.h"
#include "backends/cuda/linear_shapes.h"
#include "backends/cuda/step_data.h"
#include "backends/cuda/weights.h"
#include "backends/cuda/workspace.h"
#include "base/error.h"

namespace ridge::backends::cuda {

struct ChainedParams;
struct CombineParams;
struct DeltaParams;
struct ExpertMatvecParams;
struct GroupedParams;
struct HandoffTarget;
struct NormParams;
struct RoutingParams;
struct SharedExpert;

class HostNodes;

// Turns a graph into the launches of one step. `times`, if given, has kTimedBlocks BlockTimes for each node.
class Planner {
 public:
  Planner(Card& card, const Tuning& tuning, const graph::Graph& graph, const Weights& weights,
          const Workspace& workspace, const StepStructure& step, gpu::Address times = 0,
          const HostNodes* host = nullptr);

  std::vector<KernelLaunch> plan() &&;

 private:
  template <class Operation>
  void add(const Operation& /*operation*/, const graph::Node& node) {
    throw InputError("the CUDA backend cannot run {}", node.name);
  }
  void add(const graph::Receive& receive, const graph::Node& node);
  void add(const graph::Exchange& /*exchange*/, const graph::Node& /*node*/) {}  // see Exchanges
  // Returns false if the node runs on the card in this step.
  bool add_trip_to_host(const graph::Node& node);
  void add(const graph::Sample& sample, const graph::Node& node);

  // In plan_rows.cpp.
  void add(const graph::Embed& embed, const graph::Node& node);
  void add(const graph::EmbedPosition& embed, const graph::Node& node);
  void add(const graph::RmsNorm& norm, const graph::Node& node);
  void add(const graph::LayerNorm& norm, const graph::Node& node);
  void add(const graph::Add& sum, const graph::Node& node);
  void add(const graph::Gate& gate, const graph::Node& node);
  void add(const graph::Scale& scale, const graph::Node& node);
  void add(const graph::Activate& activate, const graph::Node& node);
  void add(const graph::Columns& columns, const graph::Node& node);
  void add(const graph::Join& join, const graph::Node& node);
  void add(const graph::SelectRows& select, const graph::Node& node);
  void add_embed(graph::Weight table, size_t rows_offset, const graph::Node& node);
  void add_norm(const std::string& kernel, NormParams params, const graph::Norm& norm, const graph::Node& node);
  void add_combine(CombineParams params, const graph::Node& node, int first_column = 0);
  // Whether the node's kernel runs between paced matvecs.
  bool is_paced(const graph::Node& node) const;

  // In plan_delta.cpp.
  void add(const graph::DeltaNet& net, const graph::Node& node);
  void add_chunked_delta(DeltaParams params);

  // In plan_linear.cpp.
  void add(const graph::Linear& linear, const graph::Node& node);
  bool add_matvec(const Projections& projections, const Activations& input, SumOrder order);
  void add_matmul(const Projections& projections, const Activations& input, SumOrder order, bool already_staged);
  Projections projections_of(const graph::Linear& linear, const graph::Node& node) const;
  bool uses_matvec(int tokens) const;
  bool uses_int8(const Projections& projections, int tokens) const;
  void add_ordered_stage(const Activations& input, const Staged& staged, SumOrder order, gpu::Address segment_unscale);
  Staged staged_for(const Activations& input, bool scaled) const;
  // Where this node can write `value` as the next node's matmul reads it, and skip the f32 copy. No data if it cannot.
  Staged stage_directly(graph::ValueId value);
  Lookahead next_weights(int warps) const;

  // In plan_chained.cpp. The last handoff lies in one of two buffers, for the node that is to read it.
  struct Handoff {
    int reader = -1;
    gpu::Address records = 0;
    bool scaled = false;
  };
  bool add_chained(const graph::Node& node);
  std::optional<LinearShape> shape_of_chained(const graph::Node& node, ChainedParams& params) const;
  // The next node to run, if it can take that one's output as a handoff; else -1.
  int reader_of_handoff(int writer) const;
  bool chains();
  // Commits the next node to a handoff from this one. No records if it takes none.
  HandoffTarget hand_on(const graph::Node& node);
  gpu::Address next_handoff_buffer() const;

  // In plan_experts.cpp.
  void add(const graph::Experts& experts, const graph::Node& node);
  void add(const graph::HeadLinear& heads, const graph::Node& node);
  RoutingParams routing_of(const graph::Experts& experts, const graph::Node& node) const;
  std::optional<KernelLaunch> expert_matvec(ExpertMatvecParams params) const;
  bool add_expert_matvecs(const graph::Experts& experts, const graph::Node& node, const SharedExpert* shared);
  void add_grouped_experts(const graph::Experts& experts, const graph::Node& node);
  void add_grouped_matmul(GroupedParams params, int members, int most_tiles);

  // In plan_attention.cpp.
  void add(const graph::Attention& attention, const graph::Node& node);
  AttentionParams attention_params(const graph::Attention& attention, const graph::Node& node);
  void add_rotate_store(AttentionParams params, int head, bool with_queries);
  void add_blend(const AttentionParams& attention, int head, const TileCounts& tiles, bool paced);
  void add_prefill_attention(AttentionParams params, int head, const TileCounts& tiles);

  template <class Params>
  void launch(std::string_view module, const std::string& name, gpu::Dim3 grid, int threads, const Params& params,
              int shared_bytes = 0) {
    launches_.push_back(card_.prepare(module, name, grid, threads, params, shared_bytes));
    launches_.back().node = node_;
  }

  gpu::Address step_data(size_t offset) const { return workspace_.address(&WorkLayout::step) + offset; }
  gpu::Address node_times() const { return times_ == 0 ? 0 : times_ + sizeof(BlockTimes) * kTimedBlocks * node_; }
  gpu::Address address_of(graph::ValueId id) const { return workspace_.value(id, step_); }
  int rows_of(graph::ValueId id) const;
  Activations activations(graph::ValueId id, const graph::Norm* norm) const;

  Card& card_;
  const Tuning& tuning_;
  const graph::Graph& graph_;
  const Weights& weights_;
  const Workspace& workspace_;
  StepStructure step_;
  gpu::Address times_;
  const HostNodes* host_;
  int trips_ = 0;
  std::vector<std::vector<int>> readers_;
  graph::ValueId staged_value_ = -1;
  Handoff handoff_;
  std::optional<bool> chains_;
  std::vector<KernelLaunch> launches_;
  int node_ = -1;  // being planned
};

// Throws InputError if an attention node does not fit the kernels.
Tiling choose_tiling(const CardLimits& card, const Tuning& tuning, const graph::Graph& graph);

GateKind gate_kind(graph::Activation activation);

}  // namespace ridge::backends::cuda
