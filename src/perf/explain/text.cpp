#include <fmt/core.h>

#include <algorithm>

#include "perf/explain/reports.h"
#include "report/numbers.h"

namespace ridge::perf {
namespace {

using report::metric;
using report::percent;
using report::rounded;

constexpr double kMicro = 1e6;

// The columns from the time of one launch to the bound.
std::string effort_cells(const Effort& effort, int count, const std::optional<Filling>& filling) {
  return fmt::format("{:>9.1f} {:>9} {:>8} {:>7} {:>5} {:>6} {:<7}", kMicro * effort.seconds / count,
                     metric(effort.bytes / count, "B"), metric(effort.flops / count, ""), rounded(effort.intensity()),
                     filling ? fmt::format("{:.0f}%", 100 * filling->occupancy.fraction) : "-",
                     filling ? fmt::format("{:.2f}", filling->waves) : "-", bound_name(effort.bound()));
}

std::string effort_titles() {
  return fmt::format("{:>9} {:>9} {:>8} {:>7} {:>5} {:>6} {:<7}", "us each", "bytes", "FLOPs", "FLOP/B", "occ.",
                     "waves", "bound");
}

std::string loss_table(const StepAnalysis& step) {
  size_t role_width = 4, kernel_width = 6;
  for (const KernelGroup& group : step.groups) {
    role_width = std::max(role_width, group.role.size());
    kernel_width = std::max(kernel_width, group.kernel.size());
  }
  const auto row = [&](std::string_view above, std::string_view role, std::string_view kernel, const auto& count,
                       std::string_view cells) {
    std::string line =
        fmt::format("{:>11}  {:<{}} {:<{}} {:>4} {}", above, role, role_width, kernel, kernel_width, count, cells);
    return line.erase(line.find_last_not_of(' ') + 1) + "\n";
  };
  std::string text = row("above floor", "node", "kernel", "runs", effort_titles());
  for (const auto& [name, seconds, group] : rank_losses(step)) {
    const std::string above = fmt::format("{:.1f} us", kMicro * seconds);
    const size_t gaps = step.kernels.size();
    text += group != nullptr
                ? row(above, group->role, group->kernel, group->count,
                      effort_cells(group->effort, group->count, group->filling))
                : row(above, "gaps", "", gaps, fmt::format("{:>9.1f}", kMicro * seconds / static_cast<double>(gaps)));
  }
  return text;
}

std::string kernel_table(const StepAnalysis& step) {
  std::string text = fmt::format("{:>11} {:>7} {} {:<18} node\n", "start us", "gap us", effort_titles(), "kernel");
  for (const KernelReport& report : step.kernels) {
    text += fmt::format("{:>11.1f} {:>7.1f} {} {:<18} {}\n", kMicro * report.start_seconds,
                        kMicro * report.effort.gap_seconds, effort_cells(report.effort, 1, report.filling),
                        report.kernel.name, report.node);
  }
  return text;
}

std::string advice_table(const StepAnalysis& step) {
  std::string text = "Predicted with one change:\n";
  for (const Advice& advice : step.advice) {
    text += fmt::format("{:>10.2f}x {:>9} tokens/s  {}\n", advice.speedup, rounded(advice.tokens_per_s), advice.change);
  }
  return text;
}

}  // namespace

std::string step_title(const Workload& workload) {
  const bool prefill = workload.kind == Workload::Kind::kPrefill;
  const int count = prefill ? workload.tokens : workload.parallel;
  return fmt::format("{} of {} at depth {}", prefill ? "Prefill" : "Decode",
                     report::counted(count, prefill ? "token" : "sequence"), report::grouped(workload.depth));
}

std::string step_sum(const StepAnalysis& step) {
  const Effort& total = step.total;
  const std::string sum =
      fmt::format("{} kernels take {} and their gaps {}: {} in all", step.kernels.size(), metric(total.seconds, "s"),
                  metric(total.gap_seconds, "s"), metric(total.seconds + total.gap_seconds, "s"));
  const std::optional<double> difference = step.difference();
  if (!difference) return sum + ".";
  constexpr double kTolerance = 0.05;
  return fmt::format("{}, {:+.1f}% from the unprofiled step.{}", sum, 100 * *difference,
                     std::abs(*difference) <= kTolerance ? ""
                                                         : " The two are far apart: the machine may be busy, or the "
                                                           "host may take much of so short a step.");
}

std::string step_verdict(const StepAnalysis& step) {
  const Effort& total = step.total;
  std::string text = fmt::format("The floor is {}, {} of the step.", metric(total.floor_seconds, "s"),
                                 percent(total.floor_seconds / step.seconds()));
  const std::vector<Loss> losses = rank_losses(step);
  if (losses.size() < 2 || losses[1].seconds <= 0) return text;
  return text + fmt::format(" Above it, the most goes to {}, {}, and then to {}, {}.", losses[0].name,
                            metric(losses[0].seconds, "s"), losses[1].name, metric(losses[1].seconds, "s"));
}

std::string explanation_text(const Explanation& explanation, bool every_kernel) {
  std::string text;
  for (const StepAnalysis& step : explanation.steps) {
    if (!text.empty()) text += "\n";
    text += fmt::format("{}: {} a step, {} tokens/s\n{}\n{}\n\n{}", step_title(step.record.workload),
                        metric(step.seconds(), "s"), rounded(step.tokens_per_s()), step_sum(step), step_verdict(step),
                        loss_table(step));
    if (every_kernel) text += "\n" + kernel_table(step);
    if (!step.advice.empty()) text += "\n" + advice_table(step);
  }
  return text;
}

}  // namespace ridge::perf
