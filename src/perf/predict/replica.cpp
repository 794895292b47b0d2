#include "perf/predict/replica.h"

#include <algorithm>
#include <numeric>

#include "graph/inspect.h"

namespace ridge::perf {
namespace {

bool is_sum(const graph::Node& node) {
  const auto* exchange = std::get_if<graph::Exchange>(&node.operation);
  return exchange != nullptr && exchange->kind == graph::ExchangeKind::kSum;
}

// All that a share's memory and times depend on.
std::vector<uint64_t> outline_of(const graph::Graph& graph) {
  std::vector<uint64_t> outline;
  for (const graph::Node& node : graph.nodes) {
    const auto* attention = std::get_if<graph::Attention>(&node.operation);
    outline.insert(outline.end(), {node.operation.index(), graph::weight_bytes(node), node.inputs.size(),
                                   static_cast<uint64_t>(attention != nullptr ? attention->cache : 0)});
    for (const graph::ValueId value : node.outputs) outline.push_back(graph.values[value].width);
  }
  return outline;
}

}  // namespace

Replica::Replica(const Subject& subject, const Target& target, const engine::LoadOptions& options, int reach,
                 Layout layout, const MakeStepModel& make_model)
    : layout_(std::move(layout)),
      whole_(subject, target, options, reach, make_model),
      host_seconds_(target.card.figures.overhead_s.round_trip) {
  if (layout_.cards == 1) {
    cards_ = {&whole_};
    return;
  }
  const engine::SplitPlan plan =
      engine::plan_split(subject.model, layout_.split, std::vector<uint64_t>(layout_.cards, 1));
  std::vector<std::vector<uint64_t>> outlines;
  for (int card = 0; card < layout_.cards; ++card) {
    graph::Share share = engine::share_of(subject.model, options, plan, card, graph::ShareUse::kOutline);
    std::vector<uint64_t> outline = outline_of(share.graph);
    const auto index = std::ranges::find(outlines, outline) - outlines.begin();
    if (index == std::ssize(outlines)) {
      outlines.push_back(std::move(outline));
      shares_.push_back(std::make_unique<Predictor>(subject, target, options, reach, make_model, std::move(share)));
    }
    cards_.push_back(shares_[index].get());
  }
}

std::vector<MemoryUse> Replica::memory() const {
  std::vector<MemoryUse> uses(cards_.size());
  std::ranges::transform(cards_, uses.begin(), &Predictor::memory);
  return uses;
}

int Replica::accepted_context(const engine::LoadOptions& options) const {
  int least = cards_.front()->accepted_context(options);
  for (size_t i = 1; i < shares_.size(); ++i) least = std::min(least, shares_[i]->accepted_context(options));
  return least;
}

std::vector<double> Replica::stretches(Predictor& card, const graph::StepShape& shape) {
  const std::vector<graph::Node>& nodes = card.step_model().graph().nodes;
  std::vector<int> stretch_of(nodes.size());
  std::transform_inclusive_scan(nodes.begin(), nodes.end(), stretch_of.begin(), std::plus(),
                                [](const graph::Node& node) { return is_sum(node) ? 1 : 0; });
  std::vector<double> seconds(stretch_of.back() + 1);
  for (const PredictedKernel& kernel : card.step_model().kernels(shape)) {
    seconds[kernel.kernel.node < 0 ? 0 : stretch_of[kernel.kernel.node]] += kernel.seconds;
    if (!kernel.formula.fitted) unfitted_.insert(kernel.kernel.name);
  }
  return seconds;
}

double Replica::kernel_seconds(const graph::StepShape& shape) {
  double in_turn = 0, longest = 0;
  std::vector<double> slowest;
  for (const std::unique_ptr<Predictor>& share : shares_) {
    const std::vector<double> own = stretches(*share, shape);
    const double total = std::reduce(own.begin(), own.end());
    in_turn += total * static_cast<double>(std::ranges::count(cards_, share.get()));
    longest = std::max(longest, total);
    slowest.resize(std::max(slowest.size(), own.size()));
    for (size_t i = 0; i < own.size(); ++i) slowest[i] = std::max(slowest[i], own[i]);
  }
  // At each sum, all wait for the slowest.
  if (stages() == 1) return std::max(std::reduce(slowest.begin(), slowest.end()), floor_seconds(shape));
  return shape.outputs == 0 ? longest : std::max(in_turn, floor_seconds(shape));
}

double Replica::step_seconds(const graph::StepShape& shape) {
  if (layout_.cards == 1) return whole_.step_seconds(shape);
  return host_seconds_ + kernel_seconds(shape) + exchange_seconds(shape);
}

double Replica::exchange_seconds(const graph::StepShape& shape) const {
  if (!layout_.link) return 0;
  double seconds = 0;
  for (size_t card = 0; card < cards_.size(); ++card) {
    const graph::Graph& graph = cards_[card]->step_model().graph();
    for (const graph::Node& node : graph.nodes) {
      // Each counts once: a sum on the first card, and a pass where it is sent.
      if (!std::holds_alternative<graph::Exchange>(node.operation)) continue;
      if (is_sum(node) ? card > 0 : node.inputs.empty()) continue;
      const graph::Value& value = graph::exchanged_value(graph, node);
      const int64_t rows = value.rows == graph::Rows::kTokens ? shape.rows() : shape.outputs;
      if (rows == 0) continue;
      const auto bytes = static_cast<double>(rows * value.width * sizeof(float));
      seconds += is_sum(node) ? layout_.link->sum_seconds(layout_.cards, bytes) : layout_.link->pass_seconds(bytes);
    }
  }
  // A stage sends, and before that receives, while the others do the same.
  return shape.outputs == 0 && stages() > 2 ? 2 * seconds / (stages() - 1) : seconds;
}

double Replica::floor_seconds(const graph::StepShape& shape) const {
  return whole_.floor_seconds(shape) / (layout_.split == engine::Split::kTensor ? layout_.cards : 1);
}

}  // namespace ridge::perf
