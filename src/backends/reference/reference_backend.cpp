#include "backends/reference/reference_backend.h"

#include <algorithm>
#include <deque>

#include "backends/common/collectives.h"
#include "backends/common/validate.h"
#include "backends/reference/attention.h"
#include "backends/reference/delta_net.h"
#include "backends/reference/experts.h"
#include "base/error.h"
#include "base/host_memory.h"
#include "graph/inspect.h"
#include "graph/memory_plan.h"
#include "graph/split.h"

namespace ridge::backends {
namespace reference {
namespace {

class ReferenceProgram final : public Program {
 public:
  ReferenceProgram(const graph::Graph& graph, const ProgramOptions& options, ThreadPool& pool, Collectives* collectives)
      : graph_(graph),
        readers_(graph::readers_of(graph)),
        validator_(graph, options),
        observer_(options.observer),
        pool_(pool),
        collectives_(collectives) {
    for (const graph::Node& node : graph.nodes) {
      if (std::holds_alternative<graph::Exchange>(node.operation)) check_exchange(node, collectives);
    }
    for (size_t i = 0; i < graph.caches.size(); ++i) caches_.emplace_back(graph.caches[i], options.pages[i]);
  }

  void submit(const Step& step) override {
    if (results_.size() == 2) throw InputError("two steps are already uncollected");
    validator_.check(step);
    values_.assign(graph_.values.size(), {});
    StepResult result;
    for (int index = 0; index < std::ssize(graph_.nodes); ++index) {
      const graph::Node& node = graph_.nodes[index];
      if (step.outputs.empty() && graph::runs_on_outputs(graph_, node)) continue;
      std::vector<Matrix> outputs = evaluate(node, step, result);
      for (int i = 0; i < std::ssize(outputs); ++i) {
        if (observer_) observer_(node, i, outputs[i].values);
        values_[node.outputs[i]] = std::move(outputs[i]);
      }
      for (const graph::ValueId input : node.inputs) {
        if (readers_[input].back() == index && !graph::is_result(graph_, input)) values_[input] = {};
      }
    }
    if (step.want_logits) result.logits = values_[*graph_.logits].values;
    if (step.want_hidden) result.hidden = values_[*graph_.hidden].values;
    if (graph_.carry) result.carry = values_[*graph_.carry].values;
    sampled_ = result.tokens;
    results_.push_back(std::move(result));
  }

  Traits traits() const override { return {.takes_more_samplers = true}; }

  StepResult collect() override {
    if (results_.empty()) throw InputError("there is no step to collect");
    StepResult result = std::move(results_.front());
    results_.pop_front();
    return result;
  }

  void copy_page(int cache, int32_t from, int32_t to) override {
    validator_.check_page(cache, from);
    validator_.check_page(cache, to);
    caches_[cache].copy_page(from, to);
  }

  void release_page(int cache, int32_t page) override {
    validator_.check_page(cache, page);
    caches_[cache].release_page(page);
  }

  uint64_t page_bytes(int cache) const override {
    return PagePool::page_values(graph_.caches.at(cache)) * sizeof(float);
  }

  void read_page(int cache, int32_t page, std::span<std::byte> to) override {
    validator_.check_page(cache, page, to.size(), page_bytes(cache));
    std::ranges::copy(std::as_bytes(caches_[cache].page(page)), to.begin());
  }

  void write_page(int cache, int32_t page, std::span<const std::byte> from) override {
    validator_.check_page(cache, page, from.size(), page_bytes(cache));
    std::ranges::copy(from, std::as_writable_bytes(caches_[cache].page(page)).begin());
  }

 private:
  std::vector<Matrix> evaluate(const graph::Node& node, const Step& step, StepResult& result) {
    const auto in = [&](int index) -> const Matrix& { return values_[node.inputs[index]]; };
    const graph::Operation& operation = node.operation;
    if (const auto* op = std::get_if<graph::Embed>(&operation)) return {embed(op->table, resolve(step.tokens))};
    if (const auto* op = std::get_if<graph::EmbedPosition>(&operation)) return {embed_position(*op, step.spans)};
    if (const auto* op = std::get_if<graph::RmsNorm>(&operation)) {
      Matrix normed = rms_norm(in(0), op->norm);
      return {op->residual ? scale(add(std::move(normed), in(1)), {op->scale}) : normed};
    }
    if (const auto* op = std::get_if<graph::LayerNorm>(&operation)) return {layer_norm(in(0), *op)};
    if (const auto* op = std::get_if<graph::Scale>(&operation)) return {scale(in(0), *op)};
    if (const auto* op = std::get_if<graph::Activate>(&operation)) return {activate(in(0), op->activation)};
    if (const auto* op = std::get_if<graph::Columns>(&operation)) {
      return {columns(in(0), op->first, graph_.values[node.outputs[0]].width)};
    }
    if (const auto* op = std::get_if<graph::Gate>(&operation)) return {gate(in(0), in(1), op->activation)};
    if (const auto* op = std::get_if<graph::Linear>(&operation)) return linear(*op, node);
    if (const auto* op = std::get_if<graph::HeadLinear>(&operation)) return {project_heads(in(0), *op, pool_)};
    if (const auto* op = std::get_if<graph::Experts>(&operation)) return {experts(*op, node)};
    if (const auto* op = std::get_if<graph::Attention>(&operation)) {
      if (!op->borrows) store(*op, in(1), values_[node.inputs.back()], step, caches_[op->cache]);
      return {attend(*op, in(0), graph_.values[node.inputs[0]].rows, step, caches_[op->cache], pool_)};
    }
    if (const auto* op = std::get_if<graph::DeltaNet>(&operation)) {
      return {delta_net(*op, {in(0), in(1), in(2), in(3)}, step.spans, caches_[op->cache], pool_)};
    }
    if (const auto* op = std::get_if<graph::Exchange>(&operation)) return exchange(*op, node, step);
    if (std::holds_alternative<graph::Join>(operation)) return {join(in(0), in(1))};
    if (std::holds_alternative<graph::Add>(operation)) return {add(in(0), in(1))};
    if (std::holds_alternative<graph::SelectRows>(operation)) return {select_rows(in(0), step.outputs)};
    if (std::holds_alternative<graph::Receive>(operation)) {
      Matrix carry(std::ssize(step.tokens), graph_.values[node.outputs[0]].width);
      carry.values = step.carry;
      return {carry};
    }
    if (!std::holds_alternative<graph::Sample>(operation)) throw InputError("the reference cannot run {}", node.name);
    size_samples(step.outputs, result);
    for (size_t first = 0; first < step.outputs.size(); ++first) {
      sample_in_turn(step.outputs, first, result, [&](size_t row, const Output& output) {
        return reference::sample(in(0).row(static_cast<int>(row)), output);
      });
    }
    return {};
  }

  std::vector<Matrix> linear(const graph::Linear& linear, const graph::Node& node) {
    const Matrix& input = values_[node.inputs[0]];
    const Matrix x = linear.norm ? rms_norm(input, *linear.norm) : input;
    std::vector<Matrix> parts;
    parts.reserve(linear.parts.size());
    for (const graph::Projection& part : linear.parts) parts.push_back(project(x, part, pool_));
    if (linear.gate) return {gate(parts[0], parts[1], *linear.gate)};
    if (linear.residual) return {add(parts[0], values_[node.inputs[1]])};
    return parts;
  }

  Matrix experts(const graph::Experts& experts, const graph::Node& node) {
    const Matrix& input = values_[node.inputs[0]];
    const Matrix x = experts.norm ? rms_norm(input, *experts.norm) : input;
    const Matrix logits = experts.router ? project(x, *experts.router, pool_) : values_[node.inputs[1]];
    Matrix y = mix_experts(x, logits, experts, pool_);
    return experts.residual ? add(std::move(y), values_[node.inputs.back()]) : y;
  }

  std::vector<Matrix> exchange(const graph::Exchange& exchange, const graph::Node& node, const Step& step) {
    const graph::Value& value = graph::exchanged_value(graph_, node);
    const int64_t rows = value.rows == graph::Rows::kTokens ? std::ssize(step.tokens) : std::ssize(step.outputs);
    std::vector<Matrix> outputs(node.outputs.size(), Matrix(rows, value.width));
    run_exchange(exchange, *collectives_, node.inputs.empty() ? nullptr : values_[node.inputs[0]].values.data(),
                 outputs.empty() ? nullptr : outputs[0].values.data(), rows * value.width);
    return outputs;
  }

  // Where the step before sampled kNoToken, any row will do: the caller discards the result.
  std::vector<int32_t> resolve(std::vector<int32_t> tokens) const {
    for (int32_t& token : tokens) {
      if (token < 0) token = std::max(0, sampled_[-1 - token]);
    }
    return tokens;
  }

  graph::Graph graph_;
  std::vector<std::vector<int>> readers_;
  StepValidator validator_;
  Observer observer_;
  ThreadPool& pool_;
  Collectives* collectives_;
  std::vector<PagePool> caches_;
  std::vector<Matrix> values_;
  std::vector<int32_t> sampled_;
  std::deque<StepResult> results_;
};

class ReferenceBackend final : public Backend {
 public:
  explicit ReferenceBackend(const BackendOptions& options)
      : pool_(options.threads > 0 ? options.threads : default_thread_count()), collectives_(options.collectives) {}

  std::string description() const override {
    return fmt::format("reference ({} thread{})", pool_.size(), pool_.size() == 1 ? "" : "s");
  }
  std::vector<Lever> levers() const override { return {}; }
  int preferred_rows() const override { return 64; }
  Limits limits() override { return {}; }  // an oracle has no speed to answer for
  uint64_t free_bytes() const override { return available_host_bytes(); }
  bool runs_from_mapping() const override { return true; }

  MemoryNeed memory_need(const graph::Graph& graph, const ProgramOptions& options) const override {
    MemoryNeed need;
    for (const graph::Weight weight : graph::weights_of(graph)) need.weights += weight->bytes();
    // Operations copy their inputs and results.
    need.work =
        3 * graph::plan_memory(graph, graph::f32_value_bytes(graph, options.max_rows, options.max_outputs)).bytes;
    for (const graph::Cache& cache : graph.caches) {
      need.page_bytes.push_back(PagePool::page_values(cache) * sizeof(float));
    }
    return need;
  }

  std::unique_ptr<Program> load(const graph::Graph& graph, const ProgramOptions& options) override {
    return std::make_unique<ReferenceProgram>(graph, options, pool_, collectives_.get());
  }

 private:
  ThreadPool pool_;
  std::shared_ptr<Collectives> collectives_;
};

}  // namespace
}  // namespace reference

std::unique_ptr<Backend> make_reference_backend(const BackendOptions& options) {
  return std::make_unique<reference::ReferenceBackend>(options);
}

}  // namespace ridge::backends
