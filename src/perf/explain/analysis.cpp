#include "perf/explain/analysis.h"

#include <algorithm>
#include <array>
#include <map>

#include "graph/dot.h"
#include "perf/kernel_work.h"

namespace ridge::perf {
namespace {

double seconds_for(double amount, double rate) { return rate > 0 ? amount / rate : 0; }

Effort effort_of(const backends::TimedKernel& timed, const KernelWork& work, const DevicePart& part) {
  const auto [read_rate, flop_rate] = std::pair(part.limits.read_bytes_per_s, part.limits.flops_per_s);
  Effort effort{.seconds = timed.seconds, .gap_seconds = timed.gap_seconds, .bytes = work.bytes, .flops = work.flops};
  effort.floor_seconds =
      std::max(seconds_for(work.own.memory_bytes(), read_rate), seconds_for(work.own.flops, flop_rate));
  effort.memory_seconds = seconds_for(effort.bytes, read_rate);
  effort.compute_seconds = seconds_for(effort.flops, flop_rate);
  return effort;
}

std::optional<Filling> filling_of(const backends::Kernel& kernel, const std::optional<hardware::Card>& card) {
  if (!card || !kernel.launch) return std::nullopt;
  const hardware::Occupancy occupancy = hardware::occupancy(card->sm, kernel.launch->block);
  const double at_once = std::max(occupancy.blocks_per_sm, 1) * card->sm_count;
  return Filling{occupancy, static_cast<double>(kernel.launch->blocks()) / at_once};
}

std::vector<KernelGroup> group_kernels(const std::vector<KernelReport>& kernels) {
  std::vector<KernelGroup> groups;
  std::map<std::pair<std::string, std::string>, size_t> places;
  for (const KernelReport& report : kernels) {
    const auto [place, is_new] = places.try_emplace({report.kernel.name, report.role}, groups.size());
    if (is_new) groups.push_back({.kernel = report.kernel.name, .role = report.role, .filling = report.filling});
    ++groups[place->second].count;
    groups[place->second].effort += report.effort;
  }
  std::ranges::stable_sort(groups, std::greater(), [](const KernelGroup& group) { return group.effort.above_floor(); });
  return groups;
}

}  // namespace

std::string_view bound_name(Bound bound) {
  constexpr std::array<std::string_view, 3> kNames = {"memory", "compute", "latency"};
  return kNames[static_cast<size_t>(bound)];
}

Bound Effort::bound() const {
  if (3 * (memory_seconds + compute_seconds) <= seconds) return Bound::kLatency;
  return memory_seconds >= compute_seconds ? Bound::kMemory : Bound::kCompute;
}

Effort& Effort::operator+=(const Effort& other) {
  for (double Effort::* field : {&Effort::seconds, &Effort::gap_seconds, &Effort::bytes, &Effort::flops,
                                 &Effort::memory_seconds, &Effort::compute_seconds, &Effort::floor_seconds}) {
    this->*field += other.*field;
  }
  return *this;
}

double StepAnalysis::seconds() const {
  return record.unprofiled_seconds > 0 ? record.unprofiled_seconds : total.seconds + total.gap_seconds;
}

std::optional<double> StepAnalysis::difference() const {
  if (record.unprofiled_seconds <= 0) return std::nullopt;
  return (total.seconds + total.gap_seconds) / record.unprofiled_seconds - 1;
}

StepAnalysis analyse(StepRecord record) {
  StepAnalysis step{std::move(record)};
  for (size_t index = 0; index < step.record.parts.size(); ++index) {
    const DevicePart& part = step.record.parts[index];
    const std::vector<KernelWork> works = work_of(part.timeline, step.record.shape);
    for (auto work = works.begin(); const backends::TimedKernel& timed : part.timeline.kernels) {
      const graph::Node* node = timed.kernel.node < 0 ? nullptr : &part.timeline.graph->nodes.at(timed.kernel.node);
      step.kernels.push_back({.kernel = timed.kernel,
                              .node = node != nullptr ? node->name : "step",
                              .role = node != nullptr ? graph::role_of(*node) : "step",
                              .part = index,
                              .start_seconds = step.total.seconds + step.total.gap_seconds + timed.gap_seconds,
                              .early_seconds = timed.early_seconds,
                              .effort = effort_of(timed, *work++, part),
                              .filling = filling_of(timed.kernel, part.timeline.card)});
      step.total += step.kernels.back().effort;
    }
  }
  step.groups = group_kernels(step.kernels);
  return step;
}

std::vector<Loss> rank_losses(const StepAnalysis& step) {
  std::vector<Loss> losses{{"gaps between kernels", step.total.gap_seconds}};
  for (const KernelGroup& group : step.groups) {
    losses.push_back({group.role + " (" + group.kernel + ")", group.effort.above_floor(), &group});
  }
  std::ranges::stable_sort(losses, std::greater(), &Loss::seconds);
  return losses;
}

}  // namespace ridge::perf
