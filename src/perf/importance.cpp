#include "perf/importance.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <deque>
#include <map>

#include "backends/reference/experts.h"
#include "base/error.h"
#include "base/thread_pool.h"
#include "engine/embedding.h"
#include "graph/inspect.h"
#include "models/convert/layout.h"

namespace ridge::perf {
namespace {

using backends::reference::Matrix;

float dot(const float* a, const float* b, int64_t count) {
  constexpr int kLanes = 16;  // independent sums, which the compiler may put in vectors
  std::array<float, kLanes> lanes{};
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] += a[at + lane] * b[at + lane];
  }
  float sum = 0;
  for (; at < count; ++at) sum += a[at] * b[at];
  for (const float lane : lanes) sum += lane;
  return sum;
}

Matrix project_expert(const Matrix& x, const graph::Projection& stack, int64_t expert) {
  const format::Tensor matrix = stack.matrix->slice(expert);
  std::vector<float> bias(matrix.rows());
  if (stack.bias != nullptr) quant::info(stack.bias->type).decode(stack.bias->row(expert), bias.data(), matrix.rows());
  Matrix y(x.rows, matrix.rows());
  std::vector<float> weights(x.width);
  for (int64_t output = 0; output < y.width; ++output) {
    quant::info(matrix.type).decode(matrix.row(output), weights.data(), x.width);
    for (int64_t row = 0; row < x.rows; ++row) {
      y.row(row)[output] = dot(x.row(row).data(), weights.data(), x.width) + bias[output];
    }
  }
  return y;
}

bool is_projection(const graph::Node& node) {
  return std::holds_alternative<graph::Linear>(node.operation) ||
         std::holds_alternative<graph::Experts>(node.operation) ||
         std::holds_alternative<graph::HeadLinear>(node.operation);
}

// Sums the inputs of a graph's projections from the outputs that an observer sees. The graph is not fused.
class Collector {
 public:
  Collector(const models::Model& model, int threads) : model_(model), pool_(threads) {
    const std::vector<std::vector<int>> readers = graph::readers_of(model.graph);
    for (int index = 0; index < std::ssize(model.graph.nodes); ++index) {
      for (const graph::ValueId output : model.graph.nodes[index].outputs) {
        for (const int reader : readers[output]) {
          if (is_projection(model.graph.nodes[reader])) reach_ = std::max<size_t>(reach_, reader - index);
        }
      }
    }
  }

  void observe(const graph::Node& node, int width, std::span<const float> values) {
    if (const auto* linear = std::get_if<graph::Linear>(&node.operation)) {
      add_rows(input(node, 0), 0, sums_of(linear->parts[0].matrix), 0);
    } else if (const auto* heads = std::get_if<graph::HeadLinear>(&node.operation)) {
      Sums& sums = sums_of(heads->matrices);
      for (int64_t head = 0; head < std::ssize(sums.counts); ++head) {
        add_rows(input(node, 0), head * (heads->matrices->columns() + heads->passed), sums, head);
      }
    } else if (const auto* experts = std::get_if<graph::Experts>(&node.operation)) {
      add_experts(*experts, input(node, 0), input(node, 1));
    }
    Matrix& kept = recent_.emplace_front(node.outputs[0], Matrix(std::ssize(values) / width, width)).second;
    std::ranges::copy(values, kept.values.begin());
    if (recent_.size() > reach_ + kSlack) recent_.pop_back();
  }

  std::map<std::string, models::Importance::Entry> entries() const {
    std::map<std::string, models::Importance::Entry> entries;
    for (const auto& [matrix, sums] : sums_) {
      const format::Tensor* stored = models::stored_rows(model_.file, *matrix).tensor;
      if (stored == nullptr) continue;
      std::vector<float> squares(sums.squares.begin(), sums.squares.end());
      if (!std::ranges::all_of(squares, [](float sum) { return std::isfinite(sum); })) {
        throw InputError("the inputs of {} are not finite, so the model is damaged", stored->name);
      }
      if (model_.file.source() == format::Source::kHuggingFace) {
        squares = models::reordered(squares, models::gguf_order(model_.file, *stored).columns);
      }
      entries[stored->name] = {std::move(squares), {sums.counts.begin(), sums.counts.end()}};
    }
    return entries;
  }

 private:
  using Observed = std::pair<graph::ValueId, Matrix>;

  static constexpr size_t kSlack = 8;  // for the nodes that a change of device adds

  struct Sums {
    std::vector<double> squares;  // [matrix of the stack][column]
    std::vector<int64_t> counts;
  };

  const Matrix& input(const graph::Node& node, int index) const {
    const auto found = std::ranges::find(recent_, node.inputs[index], &Observed::first);
    if (found == recent_.end()) throw Error("the input of {} was not observed", node.name);
    return found->second;
  }

  Sums& sums_of(graph::Weight matrix) {
    Sums& sums = sums_[matrix];
    sums.counts.resize(matrix->shape.size() > 2 ? matrix->shape[2] : 1);
    sums.squares.resize(sums.counts.size() * matrix->columns());
    return sums;
  }

  static void add_rows(const Matrix& x, int64_t first_column, Sums& sums, int64_t matrix) {
    const size_t columns = sums.squares.size() / sums.counts.size();
    for (int64_t row = 0; row < x.rows; ++row) {
      const std::span<const float> values = x.row(row).subspan(first_column, columns);
      for (size_t i = 0; i < columns; ++i) sums.squares[matrix * columns + i] += double{values[i]} * values[i];
    }
    sums.counts[matrix] += x.rows;
  }

  // What enters `down` never leaves the operation, so it is computed again here.
  void add_experts(const graph::Experts& experts, const Matrix& x, const Matrix& logits) {
    std::vector<std::vector<backends::Output>> routed(logits.width);
    for (int32_t row = 0; row < x.rows; ++row) {
      for (const auto& pick : backends::reference::route(logits.row(row), experts.routing)) {
        routed[pick.expert].push_back({.row = row});
      }
    }
    Sums& gate = sums_of(experts.gate.matrix);
    Sums& up = sums_of(experts.up.matrix);
    Sums& down = sums_of(experts.down.matrix);
    pool_.for_each(logits.width, [&](int64_t expert, int /*thread*/) {
      if (routed[expert].empty()) return;
      const Matrix rows = backends::reference::select_rows(x, routed[expert]);
      add_rows(rows, 0, gate, expert);
      add_rows(rows, 0, up, expert);
      add_rows(backends::reference::gate(project_expert(rows, experts.gate, expert),
                                         project_expert(rows, experts.up, expert), experts.activation),
               0, down, expert);
    });
  }

  const models::Model& model_;
  ThreadPool pool_;
  size_t reach_ = 0;             // the furthest that a projection's input lies behind it, in nodes
  std::deque<Observed> recent_;  // newest first
  std::map<graph::Weight, Sums> sums_;
};

}  // namespace

models::Importance measure_importance(const models::Model& model, engine::LoadOptions load,
                                      std::span<const engine::Token> tokens, const ImportanceOptions& options) {
  const int context = load.context;
  if (context < 1 || std::ssize(tokens) < context) {
    throw InputError("the text has {} tokens, and one chunk takes {}; give a longer text or a smaller -c",
                     tokens.size(), context);
  }
  int chunks = static_cast<int>(std::ssize(tokens) / context);
  if (options.max_chunks > 0) chunks = std::min(chunks, options.max_chunks);

  std::optional<Collector> collector;
  load.backend.disabled.emplace(engine::kFusion.name);
  load.backend.disabled.emplace(engine::kEarlySelect.name);
  load.observer = [&collector](const graph::Node& node, int /*output*/, int width, std::span<const float> values) {
    collector->observe(node, width, values);
  };
  if (engine::is_pooled(model)) {
    load.batch_rows = context;  // an encoder reads a sequence in one step
    load.hidden_states = true;
  }
  engine::Runtime runtime(model, load);
  collector.emplace(model, load.backend.threads > 0 ? load.backend.threads : default_thread_count());
  if (options.loaded) options.loaded(runtime);

  for (int done = 0; done < chunks; ++done) {
    std::vector chunk(tokens.begin() + int64_t{done} * context, tokens.begin() + int64_t{done + 1} * context);
    if (options.bos) chunk[0] = *options.bos;
    const engine::SequenceId sequence = runtime.engine().create();
    runtime.engine().start(sequence, {.prompt = std::move(chunk)});
    runtime.engine().run([](const engine::Event& /*event*/) {},
                         [&] {
                           if (load.progress) load.progress("importance", done, chunks);
                         });
    runtime.engine().remove(sequence);
  }
  return {.entries = collector->entries(), .chunks = chunks, .chunk_tokens = context};
}

}  // namespace ridge::perf
