#include "backends/cpu/program.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>

#include "backends/common/collectives.h"
#include "backends/common/copied_weights.h"
#include "backends/common/timeline.h"
#include "backends/common/validate.h"
#include "backends/cpu/attention.h"
#include "backends/cpu/delta_net.h"
#include "backends/cpu/experts.h"
#include "backends/cpu/linear.h"
#include "backends/cpu/row_nodes.h"
#include "backends/cpu/sampling.h"
#include "base/error.h"
#include "graph/dot.h"
#include "graph/inspect.h"
#include "graph/memory_plan.h"
#include "graph/split.h"

namespace ridge::backends::cpu {
namespace {

using graph::Node;
using graph::ValueId;

int max_rows_of(const graph::Graph& graph, const Node& node, const ProgramOptions& options) {
  return graph::runs_on_outputs(graph, node) ? options.max_outputs : options.max_rows;
}

graph::MemoryPlan plan_values(const graph::Graph& graph, const ProgramOptions& options) {
  return graph::plan_memory(graph, graph::f32_value_bytes(graph, options.max_rows, options.max_outputs));
}

ScratchSize scratch_size(const graph::Graph& graph, const ProgramOptions& options, const Workers& workers) {
  ScratchSize size;
  size.include({.values = plan_values(graph, options).bytes});
  for (const Node& node : graph.nodes) {
    const int rows = max_rows_of(graph, node, options);
    if (const auto* linear = std::get_if<graph::Linear>(&node.operation)) {
      size.include(LinearNode::scratch_size(*linear, rows, workers.kernels));
    } else if (const auto* heads = std::get_if<graph::HeadLinear>(&node.operation)) {
      size.include(HeadLinearNode::scratch_size(*heads, workers.kernels));
    } else if (const auto* experts = std::get_if<graph::Experts>(&node.operation)) {
      size.include(ExpertsNode::scratch_size(*experts, graph::routed_experts(graph, node), rows, workers.kernels));
    } else if (const auto* attention = std::get_if<graph::Attention>(&node.operation)) {
      size.include(AttentionNode::scratch_size(graph.caches[attention->cache], options.max_context, workers));
    } else if (const auto* net = std::get_if<graph::DeltaNet>(&node.operation)) {
      size.include(DeltaNetNode::scratch_size(*net, rows));
    } else if (const auto* embed = std::get_if<graph::Embed>(&node.operation)) {
      size.include({.per_thread = static_cast<uint64_t>(embed->table->row_bytes())});
    } else if (const auto* positions = std::get_if<graph::EmbedPosition>(&node.operation)) {
      size.include({.per_thread = static_cast<uint64_t>(positions->table->row_bytes())});
    }
  }
  return size;
}

class CpuProgram final : public Program, public TimedProgram, public CopyingProgram {
 public:
  CpuProgram(const graph::Graph& graph, const ProgramOptions& options, std::shared_ptr<const WeightStore> weights,
             Workers& workers, Collectives* collectives)
      : graph_(graph),
        options_(options),
        validator_(graph, options),
        workers_(workers),
        collectives_(collectives),
        weights_(std::move(weights)),
        frame_{graph_, plan_values(graph, options), workers},
        sampling_(workers) {
    workers.scratch.reserve(scratch_size(graph, options, workers), workers.pool.size());
    pools_.reserve(graph_.caches.size());
    for (size_t cache = 0; cache < graph_.caches.size(); ++cache) {
      pools_.emplace_back(graph_.caches[cache], options.pages[cache], workers.kernels);
    }
    for (const Node& node : graph_.nodes) {
      runners_.push_back(std::visit([&](const auto& operation) { return bind(operation, node); }, node.operation));
    }
  }

  void submit(const Step& step) override {
    if (finished_.size() == 2) throw InputError("two steps are already waiting to be collected");
    validator_.check(step);
    const std::lock_guard lock(workers_.in_use);
    frame_.step = &step;
    result_ = {};
    spans_.clear();
    clocked(-1, [&] {
      for (auto& [rope, rotations] : rotations_) rotations.compute(step, workers_);
    });
    for (size_t index = 0; index < runners_.size(); ++index) {
      const Node& node = graph_.nodes[index];
      if (step.outputs.empty() && graph::runs_on_outputs(graph_, node)) continue;
      clocked(static_cast<int>(index), runners_[index]);
      for (int output = 0; options_.observer && output < std::ssize(node.outputs); ++output) {
        options_.observer(node, output, frame_.whole(node.outputs[output]));
      }
    }
    if (step.want_logits) result_.logits = copy_of(*graph_.logits);
    if (step.want_hidden) result_.hidden = copy_of(*graph_.hidden);
    if (graph_.carry) result_.carry = copy_of(*graph_.carry);
    frame_.sampled = result_.tokens;
    finished_.push_back(std::move(result_));
  }

  Traits traits() const override { return {.takes_more_samplers = true}; }

  StepResult collect() override {
    if (finished_.empty()) throw InputError("no step is waiting to be collected");
    StepResult result = std::move(finished_.front());
    finished_.pop_front();
    return result;
  }

  void copy_page(int cache, int32_t from, int32_t to) override {
    validator_.check_page(cache, from);
    validator_.check_page(cache, to);
    pools_[cache].copy(from, to);
  }

  void release_page(int cache, int32_t page) override {
    validator_.check_page(cache, page);
    pools_[cache].release(page);
  }

  Timeline last_timeline(Succession /*succession*/) override {
    using Seconds = std::chrono::duration<double>;
    Timeline timeline{&graph_};
    for (size_t i = 0; i < spans_.size(); ++i) {
      const auto& [node, begin, end] = spans_[i];
      Kernel kernel{.name = "rotations", .side_work = SideWork{}};
      if (node >= 0) kernel = {std::string(graph::operation_name(graph_.nodes[node])), node};
      const Seconds gap = begin - (i == 0 ? begin : spans_[i - 1].end);
      timeline.kernels.push_back({std::move(kernel), gap.count(), Seconds(end - begin).count()});
    }
    return timeline;
  }

  std::vector<graph::Weight> copied_weights() const override {
    std::vector<graph::Weight> matrices = matrices_of(graph_);
    std::erase_if(matrices, [&](graph::Weight matrix) { return weights_->matrix(matrix).panels == nullptr; });
    return matrices;
  }

  uint64_t page_bytes(int cache) const override { return pools_.at(cache).page_bytes(); }

  void read_page(int cache, int32_t page, std::span<std::byte> to) override {
    validator_.check_page(cache, page, to.size(), page_bytes(cache));
    std::copy_n(pools_[cache].layer(page, 0), to.size(), to.begin());
  }

  void write_page(int cache, int32_t page, std::span<const std::byte> from) override {
    validator_.check_page(cache, page, from.size(), page_bytes(cache));
    std::ranges::copy(from, pools_[cache].layer(page, 0));
  }

 private:
  using Clock = std::chrono::steady_clock;

  struct NodeSpan {
    int node;
    Clock::time_point begin, end;
  };

  // Reading the clock costs too little beside a node to be worth a switch.
  template <class Work>
  void clocked(int node, const Work& work) {
    const Clock::time_point begin = Clock::now();
    work();
    spans_.push_back({node, begin, Clock::now()});
  }

  std::vector<float> copy_of(ValueId id) const { return {frame_.data(id), frame_.data(id, frame_.rows(id))}; }
  const float* input(const Node& node, size_t index) const { return frame_.data(node.inputs[index]); }
  const float* last_input(const Node& node) const { return frame_.data(node.inputs.back()); }
  float* output(const Node& node) const { return frame_.data(node.outputs[0]); }

  template <class Operation>
  Runner bind(const Operation& /*operation*/, const Node& node) {
    return bind_row_node(node, frame_, *weights_);
  }

  Runner bind(const graph::Linear& linear, const Node& node) {
    if (linear.parts.size() > graph::kMaxParts) {
      throw InputError("{} has {} parts, and the most is {}", node.name, linear.parts.size(), graph::kMaxParts);
    }
    return [this, &node, &linear, runner = LinearNode(linear, *weights_, workers_)] {
      LinearNode::Operands operands{frame_.rows(node.inputs[0]), input(node, 0),
                                    linear.residual ? input(node, 1) : nullptr};
      for (size_t i = 0; i < node.outputs.size(); ++i) operands.outputs[i] = frame_.data(node.outputs[i]);
      runner.run(operands);
    };
  }

  Runner bind(const graph::HeadLinear& heads, const Node& node) {
    return [this, &node, runner = HeadLinearNode(heads, *weights_, workers_)] {
      runner.run(frame_.rows(node.inputs[0]), input(node, 0), output(node));
    };
  }

  Runner bind(const graph::Experts& experts, const Node& node) {
    const int count = graph::routed_experts(graph_, node);
    return [this, &node, &experts, runner = ExpertsNode(experts, count, *weights_, workers_)]() mutable {
      runner.run({frame_.rows(node.inputs[0]), input(node, 0), experts.router ? nullptr : input(node, 1),
                  experts.residual ? last_input(node) : nullptr, output(node)});
    };
  }

  Runner bind(const graph::Attention& attention, const Node& node) {
    const Rotations* rotations =
        attention.rope ? &rotations_.try_emplace(attention.rope.get(), attention.rope).first->second : nullptr;
    AttentionNode runner(attention, pools_[attention.cache], rotations, options_.max_context, workers_);
    return [this, &node, &attention, runner = std::move(runner)]() mutable {
      runner.run({*frame_.step, graph_.values[node.inputs[0]].rows, input(node, 0),
                  attention.borrows ? nullptr : input(node, 1), last_input(node), output(node)});
    };
  }

  Runner bind(const graph::DeltaNet& net, const Node& node) {
    return [this, &node, runner = DeltaNetNode(net, pools_[net.cache], workers_)]() mutable {
      runner.run({*frame_.step, input(node, 0), input(node, 1), input(node, 2), input(node, 3), output(node)});
    };
  }

  // The start of the matrix that a step reads next, as far as a core's own cache holds it. Empty if a router decides.
  std::span<const std::byte> panels_after(const Node& node) const {
    constexpr int64_t kMostBytes = 512 << 10;
    for (const Node& next : std::span(graph_.nodes).subspan(&node - graph_.nodes.data() + 1)) {
      if (std::holds_alternative<graph::Experts>(next.operation)) break;
      const auto* linear = std::get_if<graph::Linear>(&next.operation);
      if (linear == nullptr) continue;
      const Matrix& matrix = weights_->matrix(linear->parts[0].matrix);
      if (matrix.panels == nullptr) break;
      return {matrix.panels, static_cast<size_t>(std::min(matrix.layout.bytes(), kMostBytes))};
    }
    return {};
  }

  Runner bind(const graph::Exchange& exchange, const Node& node) {
    check_exchange(node, collectives_);
    return [this, &node, &exchange, ahead = panels_after(node)] {
      collectives_->read_ahead(ahead);
      const bool sends = !node.inputs.empty();
      run_exchange(exchange, *collectives_, sends ? input(node, 0) : nullptr,
                   node.outputs.empty() ? nullptr : output(node),
                   std::ssize(frame_.whole(sends ? node.inputs[0] : node.outputs[0])));
    };
  }

  Runner bind(const graph::Sample& /*sample*/, const Node& node) {
    return [this, logits = node.inputs[0]] { sampling_.run(frame_.step->outputs, frame_.whole(logits), result_); };
  }

  graph::Graph graph_;
  ProgramOptions options_;
  StepValidator validator_;
  Workers& workers_;
  Collectives* collectives_;
  std::shared_ptr<const WeightStore> weights_;
  Frame frame_;
  SampleNode sampling_;
  std::vector<CachePool> pools_;
  std::map<const graph::Rope*, Rotations> rotations_;
  std::vector<Runner> runners_;  // by node

  StepResult result_;
  std::deque<StepResult> finished_;
  std::vector<NodeSpan> spans_;  // of the last step
};

}  // namespace

uint64_t work_bytes(const graph::Graph& graph, const ProgramOptions& options, const Workers& workers) {
  return scratch_size(graph, options, workers).total(workers.pool.size());
}

std::unique_ptr<Program> make_program(const graph::Graph& graph, const ProgramOptions& options,
                                      std::shared_ptr<const WeightStore> weights, Workers& workers,
                                      Collectives* collectives) {
  return std::make_unique<CpuProgram>(graph, options, std::move(weights), workers, collectives);
}

}  // namespace ridge::backends::cpu
