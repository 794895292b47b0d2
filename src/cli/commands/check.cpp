#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <chrono>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "backends/check/check.h"
#include "backends/open.h"
#include "backends/reference/reference_backend.h"
#include "base/elapsed.h"
#include "base/error.h"
#include "cli/engine_arguments.h"
#include "cli/letter_case.h"

namespace ridge::cli {
namespace {

namespace check = backends::check;

bool contains_in_any_case(const std::string& text, const std::string& part) {
  return lower_case(text).find(lower_case(part)) != std::string::npos;
}

class CheckCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Compare every kernel of a device with the reference backend");
    arguments.examples("ridge check --device cuda --large\nridge check --device cpu --disable avx2 --filter Q4_K");
    arguments.option("--device", device_, "auto, cpu, cuda[:N] or virtual:CARD");
    arguments.option("-t,--threads", threads_, "Threads on the CPU");
    declare_instruction_set(arguments, instruction_set_);
    arguments.repeated("--filter", filters_, "Run only the cases whose names hold this text; may be repeated");
    arguments.list("--disable", disabled_, "Turn off one of the device's optimisations");
    arguments.flag("--large", large_, "Add cases with the layer shapes of real models");
    arguments.flag("--list", list_, "Print the names of the cases and run none");
    arguments.flag("--json", json_, "Print one JSON value");
  }

  int run() override {
    const std::vector<check::Case> cases = chosen_cases();
    if (list_) return list(cases);
    const backends::OpenedDevice device = backends::open_device(
        device_,
        {.threads = threads_, .disabled = {disabled_.begin(), disabled_.end()}, .instruction_set = instruction_set_});
    check_levers(*device.backend);
    if (!device.note.empty()) fmt::print(stderr, "{}\n", device.note);
    return run_cases(cases, *device.backend);
  }

 private:
  void check_levers(const backends::Backend& backend) const {
    const std::vector<backends::Lever> levers = backend.levers();
    for (const std::string& name : disabled_) {
      if (std::ranges::count(levers, name, &backends::Lever::name) != 0) continue;
      std::string known;
      for (const backends::Lever& lever : levers) known += fmt::format(" {}", lever.name);
      throw UsageError("there is no lever '{}' on {}, which has:{}", name, backend.description(),
                       known.empty() ? " none" : known);
    }
  }

  std::vector<check::Case> chosen_cases() const {
    std::vector<check::Case> cases = check::all_cases(large_ ? check::Size::kLarge : check::Size::kQuick);
    if (filters_.empty()) return cases;
    std::erase_if(cases, [this](const check::Case& test) {
      return std::ranges::none_of(filters_, [&](const auto& text) { return contains_in_any_case(test.name, text); });
    });
    if (cases.empty()) throw UsageError("no case's name holds \"{}\": `ridge check --list` shows them", filters_[0]);
    return cases;
  }

  int list(const std::vector<check::Case>& cases) const {
    nlohmann::ordered_json names;
    for (const check::Case& test : cases) {
      names.push_back(test.name);
      if (!json_) fmt::print("{}\n", test.name);
    }
    if (json_) fmt::print("{}\n", names.dump(2));
    return 0;
  }

  int run_cases(const std::vector<check::Case>& cases, backends::Backend& backend) const {
    const auto reference = backends::make_reference_backend({.threads = threads_});
    if (!json_) fmt::print("      error/tolerance  seconds  case\n");
    nlohmann::ordered_json report;
    size_t failed = 0;
    for (const check::Case& test : cases) {
      if (interrupt_requested()) throw Interrupted();
      const auto start = std::chrono::steady_clock::now();
      const check::Result result = check::run_case(test, backend, *reference);
      const double seconds = seconds_since(start);
      failed += result.passed() ? 0 : 1;
      report.push_back({{"name", result.name},
                        {"passed", result.passed()},
                        {"error_over_tolerance", result.worst},
                        {"failure", result.failure},
                        {"seconds", seconds}});
      if (!json_) print_result(result, seconds);
    }
    if (json_) {
      const nlohmann::ordered_json whole{
          {"device", backend.description()}, {"passed", cases.size() - failed}, {"failed", failed}, {"cases", report}};
      fmt::print("{}\n", whole.dump(2, ' ', false, nlohmann::json::error_handler_t::replace));
    }
    fmt::print(stderr, "{} of {} cases passed on {}\n", cases.size() - failed, cases.size(), backend.description());
    return failed == 0 ? 0 : 1;
  }

  static void print_result(const check::Result& result, double seconds) {
    fmt::print("{:4}  {:15.3f}  {:7.2f}  {}\n", result.passed() ? "ok" : "FAIL", result.worst, seconds, result.name);
    if (!result.passed()) fmt::print("      {}\n", result.failure);
    std::fflush(stdout);
  }

  std::string device_ = "auto";
  int threads_ = 0;
  std::string instruction_set_;
  std::vector<std::string> filters_;
  std::vector<std::string> disabled_;
  bool large_ = false;
  bool list_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_check_command() { return std::make_unique<CheckCommand>(); }

}  // namespace ridge::cli
