#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "report/chart.h"
#include "report/numbers.h"
#include "vgpu/tools/simulate.h"

// The figures and phrases that the reports of `ridge sim` share.
namespace ridge::vgpu::tools {

using report::counted;

// "1,024", "8 x 8"
std::string extent(gpu::Dim3 size);
// At most `bytes` long, ending in "..." if it was cut.
std::string clipped(std::string text, size_t bytes);

// Names and quotes the lines of a simulated file and its headers. A line without a file is a line of the PTX.
class SourceQuoter {
 public:
  explicit SourceQuoter(std::filesystem::path main_file) : main_file_(std::move(main_file)) {}

  // "add.cu:7"
  std::string place(const SourceLine& source) const;
  // Without control characters. Empty if the file cannot be read.
  std::string whole_line(const SourceLine& source);
  // The same, short and without indentation.
  std::string quote(const SourceLine& source);

 private:
  std::filesystem::path path(const SourceLine& source) const;
  const std::vector<std::string>& lines(const std::filesystem::path& file);

  std::filesystem::path main_file_;
  std::map<std::string, std::vector<std::string>> lines_;
};

struct StateStyle {
  std::string_view meaning;  // what the warps do: "wait for global memory"
  report::Color color{};
};
StateStyle state_style(timing::State state);
// For a sentence: "the f32 pipes".
std::string_view unit_phrase(timing::Unit unit);

double sum(const timing::StateCycles& cycles);
double dram_rate(const timing::LaunchTiming& timing);
// What a kernel that does nothing would take.
double launch_seconds(const timing::LaunchTiming& timing);
// For a share of the whole time: ", or 67% after the launch's own 2.3 µs". Empty where that makes little difference.
std::string after_launch(const timing::LaunchTiming& timing, double share);
// Those with the most warp cycles first, and none without any.
std::vector<const timing::LineTiming*> costliest_lines(const timing::LaunchTiming& timing, size_t most);

// "memory 81%, issuing 9%": the largest shares, and none below 1%.
std::string state_shares(const timing::StateCycles& cycles, size_t most);
std::string busiest_units(const timing::LaunchTiming& timing, size_t most);

bool is_sampled(const timing::LaunchTiming& timing);
// "640 of 65,536 blocks, on 4 SMs with their share of L2 and DRAM"
std::string sample_text(const timing::LaunchTiming& timing);

// The simulated time over the measured one, less one. Events add microseconds that the model leaves out, so the card's
// time is taken as what it needs beyond an empty kernel, plus the model's time for an empty kernel.
double time_error(const Validation& validation, const timing::LaunchTiming& timing);
std::string measured_text(const Validation& validation);
std::string predicted_text(const Validation& validation, const timing::LaunchTiming& timing);
// "agree bit for bit", "differ: ..."
std::string outputs_text(const Validation& validation);

}  // namespace ridge::vgpu::tools
