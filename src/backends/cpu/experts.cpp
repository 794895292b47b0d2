#include "backends/cpu/experts.h"

#include <algorithm>
#include <utility>

namespace ridge::backends::cpu {
namespace {

constexpr int kNoSlot = -1;
constexpr int kBatchRows = 1024;  // bounds the scratch, and still gives each expert many rows

// The columns of gate and up that a task computes together, so that it can round them for `down` itself.
int band_columns(const Kernels& kernels) { return std::max(Int8Group::kValues, kernels.panel_rows); }
uint64_t band_bytes(const Kernels& kernels) { return sizeof(float) * kPassTokens * band_columns(kernels); }

graph::Linear router_of(const graph::Experts& experts) { return {.parts = {*experts.router}, .norm = experts.norm}; }

}  // namespace

// The shared scratch holds the router's input and logits, and later each slot's input, inner values and result.
// A thread's holds a band and then a PanelScratch.
ScratchSize ExpertsNode::scratch_size(const graph::Experts& experts, int count, int rows, const Kernels& kernels) {
  rows = std::min(rows, kBatchRows);
  ScratchSize size;
  if (experts.router) {
    size = LinearNode::scratch_size(router_of(experts), rows, kernels);
    size.shared += sizeof(float) * rows * count;
  }
  const InputForm input = InputForm::of({experts.gate, experts.up}, kernels);
  const int64_t slots = int64_t{rows} * experts.routing.used;
  size.include(
      {input.bytes(slots) + InputForm::of({experts.down}, kernels).bytes(slots) + sizeof(float) * slots * input.columns,
       Router::scratch_bytes(count)});
  for (const graph::Projection& part : {experts.gate, experts.up, experts.down}) {
    size.include({0, band_bytes(kernels) + PanelScratch::bytes(part.matrix, kernels)});
  }
  return size;
}

ExpertsNode::ExpertsNode(const graph::Experts& experts, int count, const WeightStore& weights, Workers& workers)
    : workers_(workers),
      experts_(count),
      first_held_(experts.first_expert),
      held_(static_cast<int>(experts.gate.matrix->shape[2])),
      router_(experts.routing, experts_),
      norm_(experts.norm),
      activation_(experts.activation),
      gate_(experts.gate, weights, workers.kernels),
      up_(experts.up, weights, workers.kernels),
      down_(experts.down, weights, workers.kernels),
      input_form_(InputForm::of({experts.gate, experts.up}, workers.kernels)),
      inner_form_(InputForm::of({experts.down}, workers.kernels)) {
  if (!experts.router) return;
  logits_.emplace(router_of(experts), weights, workers);
  router_form_ = InputForm::of({*experts.router}, workers.kernels);
}

void ExpertsNode::run(const Operands& operands) {
  for (int first = 0; first < operands.rows; first += kBatchRows) {
    const auto from = [&](auto* rows, int64_t width) { return rows == nullptr ? nullptr : rows + first * width; };
    const int64_t width = input_form_.columns;
    run_batch({std::min(kBatchRows, operands.rows - first), from(operands.x, width), from(operands.logits, experts_),
               from(operands.residual, width), from(operands.out, width)});
  }
}

template <class Task>
void ExpertsNode::for_each_set(int64_t pieces, int64_t bytes, const Task& task) const {
  const auto groups = std::ssize(groups_);
  if (groups == 0) return;
  const auto mean_tokens = static_cast<int>(ceil_div(int64_t{slots_}, groups));
  const int most_tokens =
      std::ranges::max(groups_, {}, [](const Group& group) { return group.slots.count; }).slots.count;
  const int streams = std::min(streams_for(pieces * groups, mean_tokens, workers_), kPassTokens / most_tokens);
  const int64_t sets = ceil_div(pieces, streams);
  const int64_t run = pieces_per_task(sets * groups, bytes * streams * mean_tokens, workers_);
  workers_.for_each(ceil_div(sets * groups, run), [&](int64_t index, int thread) {
    for (int64_t set = index * run; set < std::min(sets * groups, (index + 1) * run); ++set) {
      task(groups_[set / sets], PanelSet::below(pieces, set % sets, sets), thread);
    }
  });
}

void ExpertsNode::run_batch(const Operands& operands) {
  const Kernels& kernels = workers_.kernels;
  route(operands);
  group_picks();
  const auto slots = std::ssize(picks_);
  std::byte* memory = workers_.scratch.shared();
  const Activations x(kernels, input_form_, slots, memory);
  const Activations inner(kernels, inner_form_, slots, memory + input_form_.bytes(slots));
  auto* results = reinterpret_cast<float*>(memory + input_form_.bytes(slots) + inner_form_.bytes(slots));
  gather(operands, x);

  const int64_t band_panels = band_columns(kernels) / kernels.panel_rows;
  for_each_set(ceil_div(gate_.panels(), band_panels), band_panels * (gate_.panel_bytes() + up_.panel_bytes()),
               [&](const Group& group, PanelSet bands, int thread) { run_bands(group, bands, x, inner, thread); });
  for_each_set(down_.panels(), down_.panel_bytes(), [&](const Group& group, PanelSet panels, int thread) {
    const PanelScratch scratch(workers_.scratch.of_thread(thread), kernels);
    down_.multiply(group.expert, panels, inner, group.slots, scratch.sums, scratch.spare);
    down_.store(panels, group.slots.count, scratch.sums, nullptr, results + group.slots.first * down_.width(),
                down_.width());
  });
  sum_picks(operands, results);
}

void ExpertsNode::route(const Operands& operands) {
  constexpr int64_t kCostOfScore = 64;  // in plain values
  const float* logits = operands.logits;
  if (logits_) {
    auto* computed = reinterpret_cast<float*>(workers_.scratch.shared() + router_form_.bytes(operands.rows));
    logits_->run({.rows = operands.rows, .x = operands.x, .outputs = {computed}});
    logits = computed;
  }
  picks_.resize(int64_t{operands.rows} * router_.used());
  workers_.for_each_row(operands.rows, experts_ * kCostOfScore, [&](int64_t row, int thread) {
    router_.route(logits + row * experts_, workers_.scratch.of_thread(thread), &picks_[row * router_.used()]);
  });
}

void ExpertsNode::group_picks() {
  next_slots_.assign(experts_, 0);
  for (const Pick& pick : picks_) ++next_slots_[pick.expert];
  groups_.clear();
  slots_ = 0;
  for (int member = 0; member < held_; ++member) {
    const int count = std::exchange(next_slots_[first_held_ + member], slots_);
    for (int done = 0; done < count; done += kPassTokens) {
      groups_.push_back({member, {slots_ + done, std::min(kPassTokens, count - done)}});
    }
    slots_ += count;
  }
  for (Pick& pick : picks_) {
    const bool held = pick.expert >= first_held_ && pick.expert < first_held_ + held_;
    pick.slot = held ? next_slots_[pick.expert]++ : kNoSlot;
  }
}

void ExpertsNode::gather(const Operands& operands, const Activations& x) const {
  const int64_t width = input_form_.columns;
  workers_.for_each_row(operands.rows, width * router_.used(), [&](int64_t row, int thread) {
    int first = kNoSlot;
    for (const Pick& pick : std::span(picks_).subspan(row * router_.used(), router_.used())) {
      if (pick.slot == kNoSlot) continue;
      if (first == kNoSlot) {
        first = pick.slot;
        x.set_normed(first, operands.x + row * width, norm_, workers_.scratch.of_thread(thread));
      } else {
        x.copy(first, pick.slot);
      }
    }
  });
}

void ExpertsNode::run_bands(const Group& group, PanelSet bands, const Activations& x, const Activations& inner,
                            int thread) const {
  const Kernels& kernels = workers_.kernels;
  auto* values = reinterpret_cast<float*>(workers_.scratch.of_thread(thread));  // [band][token][columns]
  const PanelScratch scratch(workers_.scratch.of_thread(thread) + band_bytes(kernels), kernels);
  const int64_t columns = band_columns(kernels);
  const int64_t band_panels = columns / kernels.panel_rows;
  const int tokens = group.slots.count;
  for (int64_t part = 0; part < band_panels && bands.first * band_panels + part < gate_.panels(); ++part) {
    const PanelSet panels =
        PanelSet::below(gate_.panels(), bands.first * band_panels + part, bands.stride * band_panels);
    gate_.multiply(group.expert, panels, x, group.slots, scratch.sums, scratch.spare);
    up_.multiply(group.expert, panels, x, group.slots, scratch.up_sums, scratch.spare);
    const int rows = panels.count * tokens;
    kernels.gate(activation_, scratch.sums, scratch.up_sums, int64_t{rows} * kernels.panel_rows, scratch.sums);
    kernels.store_panel(scratch.sums, rows, kernels.panel_rows, nullptr, values + part * kernels.panel_rows, columns);
  }
  for (int band = 0; band < bands.count; ++band) {
    const int64_t first = bands[band] * columns;
    for (int token = 0; token < tokens; ++token, values += columns) {
      inner.set(group.slots.first + token, first, std::min(columns, gate_.width() - first), values);
    }
  }
}

void ExpertsNode::sum_picks(const Operands& operands, const float* results) const {
  const Kernels& kernels = workers_.kernels;
  const int64_t width = down_.width();
  workers_.for_each_row(operands.rows, width * router_.used(), [&](int64_t row, int /*thread*/) {
    float* out = operands.out + row * width;
    std::fill_n(out, width, 0.0F);
    for (const Pick& pick : std::span(picks_).subspan(row * router_.used(), router_.used())) {
      if (pick.slot != kNoSlot) kernels.add_scaled(results + pick.slot * width, pick.score, width, out);
    }
    if (operands.residual != nullptr) kernels.add(out, operands.residual + row * width, width, out);
  });
}

}  // namespace ridge::backends::cpu
