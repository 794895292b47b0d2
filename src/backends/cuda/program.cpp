#include "backends/cuda/program.h"

#include <algorithm>

#include "backends/cuda/delta_layout.h"
#include "backends/cuda/expert_graph.h"
#include "backends/cuda/planner.h"
#include "backends/cuda/sample_layout.h"
#include "base/error.h"
#include "graph/inspect.h"

namespace ridge::backends::cuda {
namespace {

// An observer needs every value. For batch invariance, one matmul and one attention kernel serve every row of a prompt,
// each in one order.
Tuning adjust(Tuning tuning, const ProgramOptions& options) {
  if (options.observer) tuning.staged_attention = tuning.shared_expert = false;
  if (!options.batch_invariant) return tuning;
  tuning.matvec = tuning.split_k = tuning.decode_attention = tuning.chunked_delta = false;
  tuning.int8_min_tokens = 1;
  return tuning;
}

// Generated rows of a batch-invariant program: every kernel that can serve them rounds to f16 in the same way.
Tuning adjust_ordered(Tuning tuning) {
  tuning.staged_attention = tuning.int8_prefill = tuning.chunked_delta = false;
  return tuning;
}

// Every ordered row has all its splits, so blocks for splits that no row needs would soon outnumber the SMs.
Tiling ordered_tiling(const CardLimits& card, const Tuning& tuning, const graph::Graph& graph) {
  Tiling tiling = choose_tiling(card, tuning, graph);
  tiling.chunk_unit = tuning.ordered_chunks_per_split;
  tiling.ordered = true;
  return tiling;
}

bool folds_gate(const graph::Linear& linear) {
  using enum graph::Activation;
  return linear.parts[0].matrix->type == linear.parts[1].matrix->type &&
         (linear.gate == kSilu || linear.gate == kGeluTanh || linear.gate == kClampedSwish);
}

}  // namespace

graph::Graph lower(graph::Graph graph) {
  lower_states(graph);
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    graph::Node& node = graph.nodes[i];
    auto* linear = std::get_if<graph::Linear>(&node.operation);
    if (linear == nullptr || !linear->gate || folds_gate(*linear)) continue;
    const auto first = static_cast<graph::ValueId>(graph.values.size());
    graph.values.insert(graph.values.end(), 2, graph::Value(graph.values[node.outputs[0]]));
    graph::Node gate{node.name, graph::Gate{*linear->gate}, {first, first + 1}, node.outputs, node.device};
    linear->gate.reset();
    node.name += ".parts";
    node.outputs = gate.inputs;
    graph.nodes.insert(graph.nodes.begin() + static_cast<ptrdiff_t>(i) + 1, std::move(gate));
  }
  return lower_experts(std::move(graph));
}

std::byte* CudaProgram::Staging::reserve(gpu::Device& device, size_t wanted) {
  if (wanted > bytes) {
    // The driver may hold up other cards' threads until this one's work ends, and that work may be waiting for them.
    device.synchronize(gpu::kDefaultTimeout);
    memory = gpu::make_pinned(device, wanted);
    bytes = wanted;
  }
  return memory.get();
}

std::vector<float> CudaProgram::Readback::take() {
  const auto* from = reinterpret_cast<const float*>(staging.memory.get());
  return {from, from + static_cast<size_t>(std::exchange(rows, 0)) * value.width};
}

CudaProgram::CudaProgram(Card& card, const Tuning& tuning, const graph::Graph& graph, const ProgramOptions& options,
                         int threads, const HostOptions& host)
    : card_(card),
      device_(card.device()),
      graph_(lower(graph)),
      options_(options),
      validator_(graph_, options),
      tuning_(adjust(tuning, options)),
      ordered_tuning_(adjust_ordered(tuning)),
      tiling_(choose_tiling(card.limits(), tuning_, graph_)),
      ordered_tiling_(ordered_tiling(card.limits(), ordered_tuning_, graph_)),
      weights_(card, WeightLayout(graph_), threads, options.progress),
      workspace_(device_, graph_, options),
      host_(has_host_nodes(graph_) ? std::make_unique<HostNodes>(card, tuning, graph_, options, host, weights_)
                                   : nullptr),
      vocabulary_(vocabulary_of(graph_)),
      drain_(device_) {
  if (host.cpu.collectives && has_exchanges(graph_)) {
    exchanges_.emplace(device_, graph_, workspace_, options, *host.cpu.collectives);
  }
  for (Slot& slot : slots_) slot.done = gpu::make_event(device_);
  // Planning the smallest and the largest step loads their kernels, and finds now what the card cannot run.
  const int outputs = std::min(options.max_outputs, 1);
  const TileCounts one_long{.long_tiles = 1}, least = tiling_.short_span_rows > 0 ? TileCounts{1} : one_long;
  plan_for({.rows = 1, .outputs = outputs, .tiles = least, .output_tiles = least});
  plan_for({.rows = options.max_rows, .outputs = options.max_outputs, .tiles = one_long, .output_tiles = one_long});
  plans_.clear();
}

Traits CudaProgram::traits() const {
  return {.samples_later = true, .generated_rows_differ = options_.batch_invariant, .takes_more_samplers = true};
}

const Tuning& CudaProgram::tuning_for(const StepStructure& structure) const {
  return structure.ordered ? ordered_tuning_ : tuning_;
}

void CudaProgram::submit(const Step& step) {
  if (awaits_steering_) throw InputError("the step before has yet to be sampled");
  if (submitted_ - collected_ >= slots_.size()) throw InputError("two steps are already in flight: collect one first");
  // A graph may be loaded without its ranks, to be planned.
  if (!exchanges_ && submitted_ == 0 && has_exchanges(graph_)) throw InputError("a rank's graph cannot run alone");
  validator_.check(step);
  const auto index = static_cast<int>(submitted_ % slots_.size());
  Slot& slot = slots_[index];
  const bool ordered = step.generated && options_.batch_invariant;
  last_ = encode_step(step, static_cast<int>(graph_.caches.size()), ordered ? ordered_tiling_ : tiling_,
                      workspace_.step_data(index));
  last_.ordered = ordered;
  last_.steered &= vocabulary_ > 0;
  last_.slot = index;
  slot.logits.rows = slot.hidden.rows = slot.carry.rows = 0;
  upload_carry(step, slot);
  options_.observer ? run_observed(last_) : run(last_);
  slot.tokens = vocabulary_ > 0 ? last_.outputs : 0;
  slot.has_probabilities = last_.picks.more;
  if (step.want_logits && graph_.logits) download(*graph_.logits, last_, slot.logits);
  if (step.want_hidden && graph_.hidden) download(*graph_.hidden, last_, slot.hidden);
  if (graph_.carry) download(*graph_.carry, last_, slot.carry);
  ++submitted_;
  awaits_steering_ = true;
  if (!step.sample_later) sample(step.outputs);
}

void CudaProgram::sample(std::span<const Output> outputs) {
  if (!awaits_steering_ || std::ssize(outputs) != last_.outputs) {
    throw InputError("no step with {} outputs is waiting to be sampled", outputs.size());
  }
  Slot& slot = slots_[last_.slot];
  if (last_.steered) {
    for (const Output& output : outputs) validator_.check_steering(output);
    if (picks_of(outputs) != last_.picks) throw InputError("the outputs' samplers are not those of their step");
    std::byte* staged = slot.steering.reserve(device_, max_steering_bytes(options_.max_outputs, vocabulary_));
    device_.upload(workspace_.address(&WorkLayout::steering), staged, encode_steering(outputs, vocabulary_, staged));
    const Plan& plan = plan_for(last_);
    launch_all(std::span(plan.launches).subspan(plan.before_steering));
  }
  device_.signal(slot.done.get());
  awaits_steering_ = false;
}

StepResult CudaProgram::collect() {
  if (collected_ + (awaits_steering_ ? 1 : 0) == submitted_) throw InputError("there is no step to collect");
  const auto index = static_cast<int>(collected_++ % slots_.size());
  Slot& slot = slots_[index];
  device_.wait(slot.done.get(), gpu::kDefaultTimeout);
  StepResult result{.logits = slot.logits.take(), .hidden = slot.hidden.take(), .carry = slot.carry.take()};
  const auto* sampled = reinterpret_cast<const SampledToken*>(workspace_.results(index));
  for (int i = 0; i < slot.tokens; ++i) {
    result.tokens.push_back(sampled[i].token);
    result.logprobs.push_back(sampled[i].logprob);
  }
  const auto* drawn = reinterpret_cast<const float*>(workspace_.results(index) + probabilities_offset(slot.tokens));
  if (slot.has_probabilities) result.drawn_probabilities.assign(drawn, drawn + slot.tokens);
  return result;
}

void CudaProgram::copy_page(int cache, int32_t from, int32_t to) {
  validator_.check_page(cache, from);
  validator_.check_page(cache, to);
  const int64_t bytes = layer_page_bytes(graph_.caches[cache]);
  for (int layer = 0; from != to && layer < graph_.caches[cache].layers; ++layer) {
    const gpu::Address pool = workspace_.pool(cache, layer);
    device_.copy(pool + to * bytes, pool + from * bytes, bytes);
  }
}

// The card keeps its whole pool.
void CudaProgram::release_page(int cache, int32_t page) { validator_.check_page(cache, page); }

uint64_t CudaProgram::page_bytes(int cache) const {
  return layer_page_bytes(graph_.caches.at(cache)) * graph_.caches[cache].layers;
}

void CudaProgram::read_page(int cache, int32_t page, std::span<std::byte> to) {
  validator_.check_page(cache, page, to.size(), page_bytes(cache));
  const int64_t bytes = layer_page_bytes(graph_.caches[cache]);
  std::byte* staged = page_.reserve(device_, to.size());
  for (int layer = 0; layer < graph_.caches[cache].layers; ++layer) {
    device_.download(staged + layer * bytes, workspace_.pool(cache, layer) + page * bytes, bytes);
  }
  device_.synchronize(gpu::kDefaultTimeout);
  std::copy_n(staged, to.size(), to.begin());
}

void CudaProgram::write_page(int cache, int32_t page, std::span<const std::byte> from) {
  validator_.check_page(cache, page, from.size(), page_bytes(cache));
  const int64_t bytes = layer_page_bytes(graph_.caches[cache]);
  std::byte* staged = page_.reserve(device_, from.size());
  std::ranges::copy(from, staged);
  for (int layer = 0; layer < graph_.caches[cache].layers; ++layer) {
    device_.upload(workspace_.pool(cache, layer) + page * bytes, staged + layer * bytes, bytes);
  }
  device_.synchronize(gpu::kDefaultTimeout);
}

// A graph receives in its first node, so nothing that shares the memory is written between here and there.
void CudaProgram::upload_carry(const Step& step, Slot& slot) {
  for (const graph::Node& node : graph_.nodes) {
    if (!std::holds_alternative<graph::Receive>(node.operation)) continue;
    const graph::Value& value = graph_.values[node.outputs[0]];
    const size_t rows = step.carry.size() / value.width, row_bytes = sizeof(float) * stride_of(value);
    std::byte* padded = slot.carry_in.reserve(device_, rows * row_bytes);
    for (size_t row = 0; row < rows; ++row) {
      std::memcpy(padded + row * row_bytes, &step.carry[row * value.width], sizeof(float) * value.width);
      std::fill(padded + row * row_bytes + sizeof(float) * value.width, padded + (row + 1) * row_bytes, std::byte{0});
    }
    if (rows > 0) device_.upload(workspace_.value(node.outputs[0], last_), padded, rows * row_bytes);
    break;
  }
}

void CudaProgram::download(graph::ValueId id, const StepStructure& structure, Readback& to) {
  to.value = graph_.values[id];
  to.rows = to.value.rows == graph::Rows::kTokens ? structure.rows : structure.outputs;
  if (to.rows == 0) return;
  const size_t row_bytes = sizeof(float) * to.value.width, stride_bytes = sizeof(float) * stride_of(to.value);
  std::byte* dense = to.staging.reserve(device_, to.rows * row_bytes);
  const int rows_at_once = row_bytes == stride_bytes ? to.rows : 1;
  for (int row = 0; row < to.rows; row += rows_at_once) {
    device_.download(dense + row * row_bytes, workspace_.value(id, structure) + row * stride_bytes,
                     rows_at_once * row_bytes);
  }
}

CudaProgram::Plan& CudaProgram::plan_for(const StepStructure& structure) {
  constexpr size_t kMostPlans = 512;  // a server sees every batch size, in both slots
  if (const auto known = plans_.find(structure); known != plans_.end()) return known->second;
  // The plan that is dropped was used many steps ago, so no replay of it is in flight.
  if (plans_.size() == kMostPlans) {
    plans_.erase(std::ranges::min_element(plans_, {}, [](const auto& entry) { return entry.second.last_used; }));
  }
  Plan plan{Planner(card_, tuning_for(structure), graph_, weights_, workspace_, structure, 0, host_.get()).plan()};
  const auto steered = [&](const KernelLaunch& launch) {
    return structure.steered && launch.node >= 0 &&
           std::holds_alternative<graph::Sample>(graph_.nodes[launch.node].operation);
  };
  plan.before_steering = std::ranges::find_if(plan.launches, steered) - plan.launches.begin();
  return plans_.emplace(structure, std::move(plan)).first->second;
}

void CudaProgram::launch_all(std::span<const KernelLaunch> launches) {
  for (const KernelLaunch& launch : launches) card_.launch(launch, tuning_.dependent_launch);
}

void CudaProgram::launch_step(std::span<const KernelLaunch> launches) {
  if (!exchanges_) return launch_all(launches);
  exchanges_->run(launches, last_, [this](std::span<const KernelLaunch> some) { launch_all(some); });
}

gpu::OwnedRecording CudaProgram::record(std::span<const KernelLaunch> launches) {
  device_.begin_recording();
  try {
    launch_step(launches);
  } catch (const Error&) {
    // A device that is still recording cannot be waited for.
    try {
      device_.destroy(device_.end_recording());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the launch's error is the one that names the cause
    }
    throw;
  }
  return {device_, device_.end_recording()};
}

void CudaProgram::run(const StepStructure& structure) {
  Plan& plan = plan_for(structure);
  // Recording costs more than launching, so it waits until a structure comes again. A long step hides its launches.
  constexpr int kMostRecordedRows = 256;
  const bool seen = std::exchange(plan.last_used, submitted_ + 1) != 0;
  const auto launches = std::span(plan.launches).first(plan.before_steering);
  const bool replays = tuning_.replay && (!exchanges_ || exchanges_->can_be_recorded());
  if (!replays || !seen || structure.rows > kMostRecordedRows || (host_ && !can_replay_with_host(launches))) {
    return host_ ? launch_with_host(launches) : launch_step(launches);
  }
  if (!plan.recording) plan.recording = record(launches);
  host_ ? replay_with_host(plan.recording->get(), launches) : device_.replay(plan.recording->get());
}

void CudaProgram::run_observed(const StepStructure& structure) {
  if (host_) throw UsageError("the values of a model that is partly on the host cannot be observed: use -ngl");
  const Plan& plan = plan_for(structure);
  const auto launches = std::span(plan.launches).first(plan.before_steering);
  auto next = launches.begin();
  Readback readback;
  for (int index = 0; index < static_cast<int>(graph_.nodes.size()); ++index) {
    for (; next != launches.end() && next->node <= index; ++next) card_.launch(*next);
    const graph::Node& node = graph_.nodes[index];
    if (structure.outputs == 0 && graph::runs_on_outputs(graph_, node)) continue;
    for (size_t output = 0; output < node.outputs.size(); ++output) {
      download(node.outputs[output], structure, readback);
      device_.synchronize(gpu::kDefaultTimeout);
      options_.observer(node, static_cast<int>(output), readback.take());
    }
  }
}

void CudaProgram::retune(const Tuning& tuning) {
  tuning_ = adjust(tuning, options_);
  ordered_tuning_ = adjust_ordered(tuning);
  tiling_ = choose_tiling(card_.limits(), tuning_, graph_);
  ordered_tiling_ = ordered_tiling(card_.limits(), ordered_tuning_, graph_);
  plans_.clear();
}

std::vector<TimedLaunch> CudaProgram::time_last_step() {
  if (host_) throw UsageError("the kernels of a model that is partly on the host cannot be timed alone");
  const std::vector<KernelLaunch>& launches = plan_for(last_).launches;
  std::vector<gpu::OwnedEvent> events;
  for (size_t i = 0; i <= launches.size(); ++i) events.push_back(gpu::make_event(device_));
  rehearse([&] {
    // A whole step goes first, so that the host is ahead of the card when the timing starts.
    for (const KernelLaunch& launch : launches) card_.launch(launch);
    device_.signal(events[0].get());
    for (size_t i = 0; i < launches.size(); ++i) {
      card_.launch(launches[i]);
      device_.signal(events[i + 1].get());
    }
  });
  device_.synchronize(gpu::kDefaultTimeout);
  std::vector<TimedLaunch> times;
  for (size_t i = 0; i < launches.size(); ++i) {
    const KernelLaunch& launch = launches[i];
    times.push_back({launch.node < 0 ? "step" : graph_.nodes[launch.node].name, launch,
                     device_.seconds_between(events[i].get(), events[i + 1].get())});
  }
  return times;
}

std::vector<BlockTimes> CudaProgram::trace_last_step() {
  std::vector<BlockTimes> times(graph_.nodes.size() * kTimedBlocks);
  const gpu::Buffer buffer = gpu::make_zeroed_buffer(device_, times.size() * sizeof(BlockTimes));
  const auto recording =
      record(Planner(card_, tuning_for(last_), graph_, weights_, workspace_, last_, buffer.get()).plan());
  rehearse([&] {
    for (int round = 0; round < 3; ++round) device_.replay(recording.get());
  });
  device_.download(times.data(), buffer.get(), times.size() * sizeof(BlockTimes));
  device_.synchronize(gpu::kDefaultTimeout);
  return times;
}

}  // namespace ridge::backends::cuda
