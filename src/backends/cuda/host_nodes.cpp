#include "backends/cuda/host_nodes.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "backends/common/resident_weights.h"
#include "backends/cpu/instruction_sets.h"
#include "backends/cpu/limits.h"
#include "backends/cpu/program.h"
#include "base/error.h"
#include "base/host_memory.h"
#include "graph/cost.h"
#include "graph/inspect.h"

namespace ridge::backends::cuda {
namespace {

using graph::ValueId;

constexpr int kCpuRows = 256;         // in one step of the CPU's programs
constexpr double kShareOfPeak = 0.4;  // that the CPU's matmuls reach on the few rows that each expert gets

std::vector<ValueId> without_repeats(std::vector<ValueId> values) {
  std::ranges::sort(values);
  values.erase(std::ranges::unique(values).begin(), values.end());
  return values;
}

// The node alone. It receives its inputs side by side, and carries its outputs so.
graph::Graph isolate(const graph::Graph& whole, graph::Node node, std::span<const ValueId> inputs) {
  graph::Graph alone;
  const auto add_value = [&](int width) {
    alone.values.push_back({width});
    return static_cast<ValueId>(alone.values.size()) - 1;
  };
  const ValueId received = add_value(0);
  alone.nodes.push_back({"receive", graph::Receive{}, {}, {received}});
  std::map<ValueId, ValueId> local;
  for (const ValueId input : inputs) {
    const int first =
        std::exchange(alone.values[received].width, alone.values[received].width + whole.values[input].width);
    local[input] = inputs.size() == 1 ? received : add_value(whole.values[input].width);
    if (inputs.size() > 1) alone.nodes.push_back({"input", graph::Columns{first}, {received}, {local[input]}});
  }
  for (ValueId& input : node.inputs) input = local[input];
  for (ValueId& output : node.outputs) output = add_value(whole.values[output].width);
  alone.nodes.push_back(node);
  ValueId carry = node.outputs[0];
  for (const ValueId output : std::span(node.outputs).subspan(1)) {
    const ValueId joined = add_value(alone.values[carry].width + alone.values[output].width);
    alone.nodes.push_back({"outputs", graph::Join{}, {std::exchange(carry, joined), output}, {joined}});
  }
  alone.carry = carry;
  return alone;
}

// Calls visit(value, its first float in a mailbox, its first column among the values side by side), and returns their
// whole width. A mailbox holds one value after another, each as the card does.
template <class Visit>
int for_each_value(const graph::Graph& graph, std::span<const ValueId> values, int64_t rows, const Visit& visit) {
  int64_t offset = 0;
  int column = 0;
  for (const ValueId id : values) {
    visit(id, offset, column);
    offset += rows * stride_of(graph.values[id]);
    column += graph.values[id].width;
  }
  return column;
}

uint64_t mailbox_bytes(const graph::Graph& graph, std::span<const ValueId> values, uint64_t rows) {
  uint64_t floats = 0;
  for (const ValueId id : values) floats += rows * stride_of(graph.values[id]);
  return floats * sizeof(float);
}

}  // namespace

bool has_host_nodes(const graph::Graph& graph) { return std::ranges::any_of(graph.nodes, &graph::Node::on_host); }

HostNodes::HostNodes(Card& card, const Tuning& tuning, const graph::Graph& graph, const ProgramOptions& options,
                     const HostOptions& host, Weights& weights)
    : device_(card.device()),
      graph_(graph),
      batch_invariant_(options.batch_invariant),
      workers_(std::make_unique<cpu::Workers>(cpu::kernels_for(host.cpu), host.cpu)),
      handshakes_(gpu::make_pinned(device_, Workspace::kSlots * sizeof(Handshake))),
      drain_(device_) {
  graph::Graph on_host;
  std::ranges::copy_if(graph.nodes, std::back_inserter(on_host.nodes), &graph::Node::on_host);
  uint64_t bytes = 0;
  for (const graph::Node& node : on_host.nodes) bytes += weight_bytes(node);
  bytes += bytes / 16;  // to spare
  const uint64_t resident = resident_weight_bytes(bytes, available_host_bytes());
  side_.in_memory = resident == bytes;
  store_ = std::make_shared<const cpu::WeightStore>(on_host, side_.in_memory ? UINT64_MAX : resident, *workers_,
                                                    options.progress);
  side_.cpu = workers_->description();
  side_.limits = cpu::measure_limits(*workers_, store_.get());
  if (host.may_stream && side_.in_memory) open_stream(card, weights);

  uint64_t input_bytes = 0, output_bytes = 0;
  side_.stream_rows = INT32_MAX;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const graph::Node& node = graph.nodes[index];
    if (!node.on_host) continue;
    Node& own = nodes_[index];
    own.inputs = without_repeats(node.inputs);
    int rows = graph::runs_on_outputs(graph, node) ? options.max_outputs : options.max_rows;
    if (stream_) {
      own.stream_rows = tuning.stream_rows > 0 ? tuning.stream_rows : choose_stream_rows(node, options.max_rows);
      side_.stream_rows = std::min(side_.stream_rows, batch_invariant_ ? 1 : own.stream_rows);
      rows = std::min(rows, batch_invariant_ ? options.max_spans * kMaxGeneratedRows : own.stream_rows);
    }
    input_bytes = std::max(input_bytes, mailbox_bytes(graph, own.inputs, rows));
    output_bytes = std::max(output_bytes, mailbox_bytes(graph, node.outputs, rows));
    const int cpu_rows = std::clamp(rows, 1, kCpuRows);
    own.program = cpu::make_program(isolate(graph, node, own.inputs), {.max_rows = cpu_rows, .max_context = cpu_rows},
                                    store_, *workers_);
  }
  inputs_ = gpu::make_pinned(device_, input_bytes);
  outputs_ = gpu::make_pinned(device_, output_bytes);
}

HostNodes::~HostNodes() = default;

void HostNodes::open_stream(Card& card, Weights& weights) {
  const std::span<const std::byte> panels = store_->copies();
  if (!device_.pin(panels.data(), panels.size())) return;
  gpu::Pin pin(device_, panels.data());
  weights.open_window(device_);
  stream_.emplace(card, graph_, weights, *store_, std::move(pin));
  side_.bus_bytes_per_s = stream_->measure_rate();
}

// Streaming moves every weight, and takes as long for any number of rows, since the card's work hides behind it.
int HostNodes::choose_stream_rows(const graph::Node& node, int most) const {
  const double stream_seconds = static_cast<double>(weight_bytes(node)) / side_.bus_bytes_per_s;
  const auto rows = std::views::iota(2, std::max(most, 1) + 1);
  const auto found = std::ranges::partition_point(rows, [&](int count) {
    const graph::Cost cost = graph::node_cost(graph_, node, {{{0, count}}, count});
    return std::max(cost.weight_bytes / side_.limits.read_bytes_per_s,
                    cost.flops / (kShareOfPeak * side_.limits.flops_per_s)) <= stream_seconds;
  });
  return found == rows.end() ? INT32_MAX : *found;
}

// The two ways round differently, so under batch invariance the kind of row decides, and not their number.
bool HostNodes::streams(int node, int rows, const StepStructure& step) const {
  return stream_ && (batch_invariant_ ? !step.ordered : rows >= nodes_.at(node).stream_rows);
}

Handshake& HostNodes::handshake(int slot) const { return reinterpret_cast<Handshake*>(handshakes_.get())[slot]; }

std::array<ExchangeParams, 2> HostNodes::trip(int node, int rows, int index, const Workspace& workspace,
                                              const StepStructure& step) const {
  const auto exchange = [&](std::span<const ValueId> values, const gpu::PinnedBuffer& mailbox) {
    ExchangeParams params{.handshake = reinterpret_cast<gpu::Address>(&handshake(step.slot)), .trip = index};
    ValueCopy* copy = params.copies;
    for_each_value(graph_, values, rows, [&](ValueId id, int64_t offset, int /*column*/) {
      *copy = {workspace.value(id, step), reinterpret_cast<gpu::Address>(mailbox.get()) + offset * sizeof(float), rows,
               ceil_div(graph_.values[id].width, 4), stride_of(graph_.values[id]) / 4};
      if (&mailbox == &outputs_) std::swap(copy->from, copy->to);
      ++copy;
    });
    return params;
  };
  static_assert(kMaxExchangedValues >= graph::kMaxParts);
  return {exchange(nodes_.at(node).inputs, inputs_), exchange(graph_.nodes[node].outputs, outputs_)};
}

void HostNodes::begin(int slot) {
  slot_ = slot;
  trips_ = 0;
  handshake(slot) = {};
}

void HostNodes::wait_for_inputs() const {
  using Clock = std::chrono::steady_clock;
  constexpr auto kBetweenQueries = std::chrono::milliseconds(1);
  const std::atomic_ref sent(handshake(slot_).sent);
  const auto start = Clock::now();
  for (auto next_query = start + kBetweenQueries; sent.load(std::memory_order_acquire) <= trips_;) {
    if (Clock::now() < next_query) continue;
    device_.flush();
    next_query = Clock::now() + kBetweenQueries;
    if (next_query - start > gpu::kDefaultTimeout) {
      throw DeviceError("{} sent nothing to the host within {} ms", device_.properties().name,
                        gpu::kDefaultTimeout.count());
    }
  }
}

void HostNodes::answer(int node, int rows) {
  const Node& own = nodes_.at(node);
  const std::vector<ValueId>& outputs = graph_.nodes[node].outputs;
  const auto width_of = [&](std::span<const ValueId> values) -> int64_t {
    return for_each_value(graph_, values, rows, [](ValueId, int64_t, int) {});
  };
  const int64_t input_width = width_of(own.inputs), output_width = width_of(outputs);
  wait_for_inputs();
  for (int first = 0; first < rows; first += kCpuRows) {
    const int count = std::min(kCpuRows, rows - first);
    Step step{
        .tokens = std::vector<int32_t>(count), .spans = {{0, count}}, .carry = std::vector<float>(count * input_width)};
    for_each_value(graph_, own.inputs, rows, [&](ValueId id, int64_t offset, int column) {
      const graph::Value& value = graph_.values[id];
      const float* from = reinterpret_cast<const float*>(inputs_.get()) + offset;
      for (int64_t row = 0; row < count; ++row) {
        std::copy_n(from + (first + row) * stride_of(value), value.width, &step.carry[row * input_width + column]);
      }
    });
    own.program->submit(step);
    const std::vector<float> result = own.program->collect().carry;
    for_each_value(graph_, outputs, rows, [&](ValueId id, int64_t offset, int column) {
      const graph::Value& value = graph_.values[id];
      for (int64_t row = 0; row < count; ++row) {
        float* to = reinterpret_cast<float*>(outputs_.get()) + offset + (first + row) * stride_of(value);
        std::fill(std::copy_n(&result[row * output_width + column], value.width, to), to + stride_of(value), 0.F);
      }
    });
  }
  std::atomic_ref(handshake(slot_).answered).store(++trips_, std::memory_order_release);
}

void HostNodes::abandon() noexcept {
  std::atomic_ref(handshake(slot_).answered).store(INT32_MAX, std::memory_order_release);
}

}  // namespace ridge::backends::cuda
