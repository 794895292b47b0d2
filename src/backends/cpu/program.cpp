#include "backends/cpu/program.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <map>

#include "backends/common/sampler.h"
#include "backends/common/timeline.h"
#include "backends/common/validate.h"
#include "backends/cpu/attention.h"
#include "backends/cpu/linear.h"
#include "base/error.h"
#include "graph/dot.h"
#include "graph/inspect.h"
#include "graph/memory_plan.h"

namespace ridge::backends::cpu {
namespace {

using graph::Node;
using graph::ValueId;

int max_rows_of(const graph::Graph& graph, const Node& node, const ProgramOptions& options) {
  return graph::runs_on_outputs(graph, node) ? options.max_outputs : options.max_rows;
}

ScratchSize scratch_size(const graph::Graph& graph, const ProgramOptions& options, const Workers& workers) {
  ScratchSize size;
  for (const Node& node : graph.nodes) {
    if (const auto* linear = std::get_if<graph::Linear>(&node.operation)) {
      size.include(LinearNode::scratch_size(*linear, max_rows_of(graph, node, options), workers.kernels));
    } else if (const auto* attention = std::get_if<graph::Attention>(&node.operation)) {
      size.include(
          AttentionNode::scratch_size(*attention, graph.caches[attention->cache], options.max_context, workers));
    } else if (const auto* embed = std::get_if<graph::Embed>(&node.operation)) {
      size.include({.per_thread = static_cast<uint64_t>(embed->table->row_bytes())});
    }
  }
  return size;
}

graph::MemoryPlan plan_values(const graph::Graph& graph, const ProgramOptions& options) {
  return graph::plan_memory(graph, graph::f32_value_bytes(graph, options.max_rows, options.max_outputs));
}

class CpuProgram final : public Program, public TimedProgram {
 public:
  CpuProgram(const graph::Graph& graph, const ProgramOptions& options, std::shared_ptr<const WeightStore> weights,
             Workers& workers)
      : graph_(graph),
        options_(options),
        validator_(graph, options),
        workers_(workers),
        weights_(std::move(weights)),
        plan_(plan_values(graph, options)),
        values_(plan_.bytes, HostBuffer::Pages::kHuge),
        scratch_(scratch_size(graph, options, workers), workers.pool.size()),
        samplers_(workers.pool.size()) {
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
    step_ = &step;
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
        options_.observer(node, output, whole(node.outputs[output]));
      }
    }
    if (step.want_logits) result_.logits = copy_of(*graph_.logits);
    if (step.want_hidden) result_.hidden = copy_of(*graph_.hidden);
    if (graph_.carry) result_.carry = copy_of(*graph_.carry);
    sampled_ = result_.tokens;
    finished_.push_back(std::move(result_));
  }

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

  uint64_t page_bytes(int cache) const override { return pools_.at(cache).page_bytes(); }

  void read_page(int cache, int32_t page, std::span<std::byte> to) override {
    validator_.check_page(cache, page, to.size(), page_bytes(cache));
    std::copy_n(pools_[cache].head(page, 0, 0), to.size(), to.begin());
  }

  void write_page(int cache, int32_t page, std::span<const std::byte> from) override {
    validator_.check_page(cache, page, from.size(), page_bytes(cache));
    std::ranges::copy(from, pools_[cache].head(page, 0, 0));
  }

 private:
  using Runner = std::function<void()>;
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

  int64_t width(ValueId id) const { return graph_.values[id].width; }
  int rows(ValueId id) const {
    return static_cast<int>(graph_.values[id].rows == graph::Rows::kTokens ? step_->tokens.size()
                                                                           : step_->outputs.size());
  }
  float* data(ValueId id, int64_t row = 0) const {
    return reinterpret_cast<float*>(values_.data() + plan_.offsets[id]) + row * width(id);
  }
  std::span<const float> whole(ValueId id) const { return {data(id), data(id, rows(id))}; }
  std::vector<float> copy_of(ValueId id) const { return {data(id), data(id, rows(id))}; }

  // Runs task(row, the output's row, thread) over the node's one output.
  template <class Task>
  Runner by_row(const Node& node, Task task) {
    return [this, out = node.outputs[0], task = std::move(task)] {
      workers_.for_each_row(rows(out), width(out), [&](int64_t row, int thread) { task(row, data(out, row), thread); });
    };
  }

  template <class Operation>
  Runner bind(const Operation& /*operation*/, const Node& node) {
    throw InputError("the CPU backend cannot run {}", node.name);
  }

  Runner bind(const graph::Embed& embed, const Node& node) {
    return by_row(node, [this, &embed](int64_t row, float* out, int thread) {
      const int32_t token = step_->tokens[row];
      const int32_t id = token >= 0 ? token : sampled_[-1 - token];
      // A step may already be queued behind one whose logits were broken. Its caller discards the result.
      weights_->decode_row(embed.table, id == kNoToken ? 0 : std::min<int64_t>(id, embed.table->rows() - 1),
                           scratch_.of_thread(thread), out);
    });
  }

  Runner bind(const graph::Receive& /*receive*/, const Node& node) {
    return [this, &node] { std::ranges::copy(step_->carry, data(node.outputs[0])); };
  }

  Runner bind(const graph::RmsNorm& rms_norm, const Node& node) {
    return by_row(node, [this, x = node.inputs[0], norm = DecodedNorm(rms_norm.norm)](int64_t row, float* out, int) {
      norm.apply(workers_.kernels, data(x, row), width(x), out);
    });
  }

  Runner bind(const graph::Add& /*add*/, const Node& node) {
    return by_row(node, [this, a = node.inputs[0], b = node.inputs[1]](int64_t row, float* out, int) {
      workers_.kernels.add(data(a, row), data(b, row), width(a), out);
    });
  }

  Runner bind(const graph::Gate& gate, const Node& node) {
    return by_row(node, [this, gate, a = node.inputs[0], b = node.inputs[1]](int64_t row, float* out, int) {
      workers_.kernels.gate(gate.activation, data(a, row), data(b, row), width(a), out);
    });
  }

  Runner bind(const graph::SelectRows& /*select*/, const Node& node) {
    return by_row(node, [this, x = node.inputs[0]](int64_t output, float* out, int) {
      std::copy_n(data(x, step_->outputs[output].row), width(x), out);
    });
  }

  Runner bind(const graph::Linear& linear, const Node& node) {
    if (linear.parts.size() > LinearNode::kMaxParts) {
      throw InputError("{} has {} parts, and the most is {}", node.name, linear.parts.size(), LinearNode::kMaxParts);
    }
    LinearNode::Operands operands{.x = data(node.inputs[0])};
    if (linear.residual) operands.residual = data(node.inputs[1]);
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      operands.outputs[output] = data(node.outputs[output]);
    }
    return [this, &node, operands, runner = LinearNode(linear, *weights_, workers_, scratch_)]() mutable {
      operands.rows = rows(node.inputs[0]);
      runner.run(operands);
    };
  }

  Runner bind(const graph::Attention& attention, const Node& node) {
    const Rotations* rotations =
        attention.rope ? &rotations_.try_emplace(attention.rope.get(), attention.rope).first->second : nullptr;
    AttentionNode runner(attention, pools_[attention.cache], rotations, options_.max_context, workers_, scratch_);
    return [this, &node, runner = std::move(runner)]() mutable {
      runner.run({*step_, data(node.inputs[0]), data(node.inputs[1]), data(node.inputs[2]), data(node.outputs[0])});
    };
  }

  Runner bind(const graph::Sample& /*sample*/, const Node& node) {
    return [this, logits = node.inputs[0]] {
      result_.tokens.resize(rows(logits));
      result_.logprobs.resize(rows(logits));
      workers_.for_each_row(rows(logits), width(logits), [&](int64_t row, int thread) {
        const Sampled sampled =
            samplers_[thread].sample({data(logits, row), data(logits, row + 1)}, step_->outputs[row]);
        result_.tokens[row] = sampled.token;
        result_.logprobs[row] = sampled.logprob;
      });
    };
  }

  graph::Graph graph_;
  ProgramOptions options_;
  StepValidator validator_;
  Workers& workers_;
  std::shared_ptr<const WeightStore> weights_;
  graph::MemoryPlan plan_;
  HostBuffer values_;
  Scratch scratch_;
  std::vector<Sampler> samplers_;  // by thread
  std::vector<CachePool> pools_;
  std::map<const graph::Rope*, Rotations> rotations_;
  std::vector<Runner> runners_;  // by node

  const Step* step_ = nullptr;  // during submit()
  StepResult result_;
  std::vector<int32_t> sampled_;  // by the step before
  std::deque<StepResult> finished_;
  std::vector<NodeSpan> spans_;  // of the last step
};

}  // namespace

uint64_t work_bytes(const graph::Graph& graph, const ProgramOptions& options, const Workers& workers) {
  return plan_values(graph, options).bytes + scratch_size(graph, options, workers).total(workers.pool.size());
}

std::unique_ptr<Program> make_program(const graph::Graph& graph, const ProgramOptions& options,
                                      std::shared_ptr<const WeightStore> weights, Workers& workers) {
  return std::make_unique<CpuProgram>(graph, options, std::move(weights), workers);
}

}  // namespace ridge::backends::cpu
