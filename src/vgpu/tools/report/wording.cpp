#include "vgpu/tools/report/wording.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "base/text_file.h"
#include "report/numbers.h"

namespace ridge::vgpu::tools {
namespace {

constexpr size_t kMaxQuotedBytes = 72;
constexpr size_t kMaxLineBytes = 240;
constexpr int64_t kMaxQuotedFileBytes = 64 << 20;

using report::grouped;
using report::metric;

// `name` takes an Enum.
template <class Enum, size_t kCount>
std::string largest_shares(const std::array<double, kCount>& values, double whole, size_t most,
                           std::string_view (*name)(Enum)) {
  std::array<size_t, kCount> order{};
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](size_t i) { return values[i]; });
  std::string text;
  for (const size_t i : std::span(order).first(std::min(most, kCount))) {
    const double share = values[i] / whole;
    if (!(share >= 0.01)) break;
    text += fmt::format("{}{} {:.0f}%", text.empty() ? "" : ", ", name(static_cast<Enum>(i)), 100 * share);
  }
  return text.empty() ? "none above 1%" : text;
}

}  // namespace

std::string extent(gpu::Dim3 size) {
  if (size.z != 1) return fmt::format("{} x {} x {}", size.x, size.y, size.z);
  return size.y != 1 ? fmt::format("{} x {}", size.x, size.y) : grouped(size.x);
}

std::string clipped(std::string text, size_t bytes) {
  if (text.size() <= bytes) return text;
  size_t end = bytes - 3;
  while (end > 0 && (text[end] & 0xc0) == 0x80) --end;  // not inside a character
  return text.substr(0, end) + "...";
}

std::string SourceQuoter::place(const SourceLine& source) const {
  return fmt::format("{}:{}", clipped(path(source).filename(), kMaxQuotedBytes), source.line);
}

std::string SourceQuoter::whole_line(const SourceLine& source) {
  const std::vector<std::string>& all = lines(path(source));
  if (source.line < 1 || static_cast<size_t>(source.line) > all.size()) return "";
  std::string line = all[source.line - 1];
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  return line;
}

std::string SourceQuoter::quote(const SourceLine& source) {
  std::string line = whole_line(source);
  return clipped(line.erase(0, line.find_first_not_of(' ')), kMaxQuotedBytes);
}

std::filesystem::path SourceQuoter::path(const SourceLine& source) const {
  return source.file.empty() ? main_file_ : std::filesystem::path(source.file);
}

const std::vector<std::string>& SourceQuoter::lines(const std::filesystem::path& file) {
  const auto [entry, is_new] = lines_.try_emplace(file);
  std::error_code ignored;
  if (!is_new || !std::filesystem::is_regular_file(file, ignored)) return entry->second;
  try {
    const std::string text = read_text_file(file, kMaxQuotedFileBytes);
    for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
      end = std::min(text.find('\n', start), text.size());
      entry->second.push_back(clipped(text.substr(start, end - start), kMaxLineBytes));
    }
  } catch (const Error&) {
    entry->second.clear();  // the report stands without its quotations
  }
  return entry->second;
}

StateStyle state_style(timing::State state) {
  using report::Color;
  constexpr std::array<StateStyle, timing::kStateCount> kStyles = {{
      {"issue an instruction", Color::kGreen},
      {"are ready while their scheduler issues another warp", Color::kTeal},
      {"wait for the result of arithmetic", Color::kYellow},
      {"wait for an arithmetic pipe", Color::kPurple},
      {"wait for global memory", Color::kOrange},
      {"wait for shared memory or a shuffle", Color::kPink},
      {"wait for room in the load/store queue", Color::kRed},
      {"wait at a barrier", Color::kBlue},
      {"start, branch or wait for instructions", Color::kGrey},
      {"wait for the kernel before", Color::kBlue},
      {"have exited while their block goes on", Color::kPale},
  }};
  return kStyles.at(static_cast<size_t>(state));
}

std::string_view unit_phrase(timing::Unit unit) {
  constexpr std::array<std::string_view, timing::kUnitCount> kPhrases = {
      "the warp schedulers",           "the integer pipes", "the f32 pipes",        "the f64 pipes",
      "the special-function units",    "the tensor cores",  "the load/store units", "the slices of L2",
      "the atomics on one line of L2", "the DRAM channels", "the block launchers"};
  return kPhrases.at(static_cast<size_t>(unit));
}

double sum(const timing::StateCycles& cycles) { return std::accumulate(cycles.begin(), cycles.end(), 0.0); }

double dram_rate(const timing::LaunchTiming& timing) { return timing.traffic.dram_bytes() / timing.seconds; }

double launch_seconds(const timing::LaunchTiming& timing) {
  return static_cast<double>(timing.overhead_cycles) / timing.clock_hz;
}

std::string after_launch(const timing::LaunchTiming& timing, double share) {
  const double running = 1 - launch_seconds(timing) / timing.seconds;
  if (running > 0.9 || running < 0.05 || share == 0) return "";
  return fmt::format(", or {} after the launch's own {}", report::percent(std::min(share / running, 1.0)),
                     metric(launch_seconds(timing), "s"));
}

std::vector<const timing::LineTiming*> costliest_lines(const timing::LaunchTiming& timing, size_t most) {
  std::vector<const timing::LineTiming*> lines;
  for (const timing::LineTiming& line : timing.lines) {
    if (sum(line.warp_cycles) > 0) lines.push_back(&line);
  }
  std::ranges::stable_sort(lines, std::greater(),
                           [](const timing::LineTiming* line) { return sum(line->warp_cycles); });
  lines.resize(std::min(lines.size(), most));
  return lines;
}

std::string state_shares(const timing::StateCycles& cycles, size_t most) {
  return largest_shares(cycles, sum(cycles), most, timing::state_name);
}

std::string busiest_units(const timing::LaunchTiming& timing, size_t most) {
  return largest_shares(timing.utilisation, 1, most, timing::unit_name);
}

bool is_sampled(const timing::LaunchTiming& timing) {
  return timing.sample.blocks.size() < timing.sample.grid_blocks || timing.sample.share_of_each_block < 1;
}

std::string sample_text(const timing::LaunchTiming& timing) {
  const timing::Sample& sample = timing.sample;
  const std::string part = sample.share_of_each_block < 1
                               ? fmt::format("the first {} of ", report::percent(sample.share_of_each_block))
                               : "";
  return fmt::format("{}{} of {}, on {} with a like share of L2 and DRAM", part, grouped(sample.blocks.size()),
                     counted(sample.grid_blocks, "block"), counted(sample.sms, "SM"));
}

double time_error(const Validation& validation, const timing::LaunchTiming& timing) {
  return timing.seconds / (std::max(validation.seconds - validation.empty_seconds, 0.0) + launch_seconds(timing)) - 1;
}

std::string measured_text(const Validation& validation) {
  return fmt::format("{} between events, where an empty kernel takes {} (medians of {}, with L2 cold)",
                     metric(validation.seconds, "s"), metric(validation.empty_seconds, "s"),
                     Validation::kTimedLaunches);
}

std::string predicted_text(const Validation& validation, const timing::LaunchTiming& timing) {
  return fmt::format("{}, where an empty kernel takes {}: off by {:+.0f}% with the empty kernels matched",
                     metric(timing.seconds, "s"), metric(launch_seconds(timing), "s"),
                     100 * time_error(validation, timing));
}

std::string outputs_text(const Validation& validation) {
  uint64_t rounded = 0;
  for (const BufferComparison& buffer : validation.buffers) {
    if (buffer.different != 0) {
      return fmt::format("differ: {} of the {} of argument {}, first at index {}", grouped(buffer.different),
                         counted(buffer.elements, "element"), buffer.argument, buffer.first_different);
    }
    rounded += buffer.rounded;
  }
  if (validation.buffers.empty()) return "were not compared, since no argument is a buffer";
  return rounded == 0 ? "agree bit for bit" : fmt::format("agree, but for rounding in {}", counted(rounded, "element"));
}

}  // namespace ridge::vgpu::tools
