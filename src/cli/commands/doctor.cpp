#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/kernels.h"
#include "backends/cuda/trial.h"
#include "base/error.h"
#include "base/host_memory.h"
#include "base/thread_pool.h"
#include "cli/dispatch.h"
#include "gpu/diagnosis.h"
#include "gpu/nvidia_device.h"
#include "hub/hub.h"

namespace ridge::cli {
namespace {

namespace fs = std::filesystem;
using gpu::Finding;

struct Checkup {
  std::string subject;
  Finding finding;

  bool is(Finding::Level level) const { return finding.level == level; }
  const char* status() const { return std::array{"ok", "note", "problem"}[static_cast<size_t>(finding.level)]; }
};

Finding check_build(const std::vector<int>& targets) {
  if (targets.empty()) return {Finding::Level::kNote, "build", "ridge " RIDGE_VERSION ", without CUDA kernels"};
  return {Finding::Level::kOk, "build",
          fmt::format("ridge {}, with CUDA kernels for sm_{}", RIDGE_VERSION, fmt::join(targets, ", sm_"))};
}

Finding check_processor() {
  return {Finding::Level::kOk, "cpu",
          fmt::format("{} kernels on {} threads, with {} of memory free", backends::cpu::choose_kernels({}).name,
                      default_thread_count(), hub::size_text(available_host_bytes()))};
}

Finding check_downloads() {
  const fs::path cache = hub::Settings::from_environment().cache;
  std::error_code error;
  fs::path nearest = fs::absolute(cache, error);
  while (!fs::exists(nearest, error) && nearest.has_relative_path()) nearest = nearest.parent_path();
  if (!fs::is_directory(nearest, error) || access(nearest.c_str(), W_OK) != 0) {
    return {Finding::Level::kProblem, "cache-unwritable",
            fmt::format("downloads go to {}, which cannot be written", cache.string()),
            "Set HF_HOME to a folder of your own."};
  }
  return {Finding::Level::kOk, "cache",
          fmt::format("{}, with {} free", cache.string(), hub::size_text(fs::space(nearest, error).available))};
}

std::string failure_on_card(int index) {
  try {
    backends::cuda::try_kernel(gpu::open_nvidia_device(index));
    return "";
  } catch (const DeviceError& error) {
    return error.what();
  }
}

// A card that fails beside one that works, as an old one for the display does, is no problem.
std::vector<Checkup> check_cards(const std::vector<gpu::DriverCard>& cards, bool has_kernels) {
  std::vector<Checkup> checks;
  for (int index = 0; const gpu::DriverCard& card : cards) {
    checks.push_back({fmt::format("cuda:{}", index), gpu::diagnose_card(card, has_kernels, failure_on_card(index))});
    ++index;
  }
  const auto working = std::ranges::find_if(checks, [](const Checkup& card) { return card.is(Finding::Level::kOk); });
  for (Checkup& card : checks) {
    if (working == checks.end() || card.is(Finding::Level::kOk)) continue;
    card.finding.level = Finding::Level::kNote;
    card.finding.remedy = fmt::format("Pass --device {}, which works.", working->subject);
  }
  return checks;
}

// Below the summary, and within 100 columns.
void print_wrapped(std::string_view text) {
  constexpr size_t kWidth = 83;
  while (!text.empty()) {
    const size_t length = text.size() <= kWidth ? text.size() : std::min(text.rfind(' ', kWidth), text.size());
    fmt::print("{:<16} {}\n", "", text.substr(0, length));
    text.remove_prefix(std::min(length + 1, text.size()));
  }
}

class DoctorCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Check the driver and the cards, and explain what keeps Ridge from a GPU");
    arguments.flag("--json", json_, "Print a JSON object");
    arguments.option("--sysroot", root_, "Judge the machine by a copy of its proc, sys and dev in this folder");
    arguments.examples("  ridge doctor\n  ridge doctor --json");
  }

  int run() override {
    if (std::error_code ignored; !fs::is_directory(root_, ignored)) {
      throw UsageError("--sysroot: {} is not a folder", root_);
    }
    const std::vector<int> targets = backends::cuda::built_targets();
    const gpu::HostSurvey host = gpu::survey_host(root_);
    const gpu::DriverSurvey driver = gpu::survey_driver();
    std::vector<Checkup> checks = {{"build", check_build(targets)},
                                   {"cpu", check_processor()},
                                   {"models", check_downloads()},
                                   {"driver", gpu::diagnose_driver(host, driver)}};
    const char* device = "cpu";
    if (checks.back().is(Finding::Level::kOk)) {
      const std::vector<Checkup> cards = check_cards(driver.cards, !targets.empty());
      if (cards.front().is(Finding::Level::kOk)) device = "cuda:0";
      checks.insert(checks.end(), cards.begin(), cards.end());
    }
    const bool healthy = std::ranges::none_of(checks, [](const Checkup& c) { return c.is(Finding::Level::kProblem); });
    if (json_) {
      print_json({{"version", RIDGE_VERSION}, {"healthy", healthy}, {"device", device}, {"kernel_targets", targets}},
                 checks);
    } else {
      print_text(device, checks);
    }
    return healthy ? 0 : kExitFailure;
  }

 private:
  static void print_json(nlohmann::ordered_json report, const std::vector<Checkup>& checks) {
    for (const Checkup& check : checks) {
      report["checks"].push_back({{"subject", check.subject},
                                  {"status", check.status()},
                                  {"code", check.finding.code},
                                  {"summary", check.finding.summary},
                                  {"remedy", check.finding.remedy}});
    }
    fmt::print("{}\n", report.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace));
  }

  static void print_text(const char* device, const std::vector<Checkup>& checks) {
    for (const Checkup& check : checks) {
      fmt::print("{:<8} {:<7} {}\n", check.status(), check.subject, check.finding.summary);
      print_wrapped(check.finding.remedy);
    }
    fmt::print("\nWithout --device, models run on {}.\n", device);
  }

  std::string root_ = "/";
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace ridge::cli
