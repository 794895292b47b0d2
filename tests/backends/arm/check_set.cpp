// check_set SET [FILTER...] compares an instruction set's kernels with the reference, as `ridge check` does.
#include <fmt/core.h>

#include <algorithm>

#include "backends/check/check.h"
#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "base/error.h"

namespace ridge::backends {
namespace {

bool passes(const std::string& set, const std::vector<std::string>& filters) {
  const auto backend = make_cpu_backend({.threads = 2, .instruction_set = set});
  const auto reference = make_reference_backend({.threads = 1});
  int run = 0;
  int failed = 0;
  for (const check::Case& test : check::all_cases(check::Size::kQuick)) {
    const auto named = [&](const std::string& part) { return test.name.find(part) != std::string::npos; };
    if (!filters.empty() && std::ranges::none_of(filters, named)) continue;
    const check::Result result = check::run_case(test, *backend, *reference);
    ++run;
    failed += result.passed() ? 0 : 1;
    if (!result.passed()) fmt::print("{}: {}\n", test.name, result.failure);
  }
  fmt::print("{} of {} cases passed on {}\n", run - failed, run, backend->description());
  return run > 0 && failed == 0;
}

}  // namespace
}  // namespace ridge::backends

int main(int argc, char** argv) try {
  if (argc < 2) throw ridge::UsageError("name an instruction set");
  return ridge::backends::passes(argv[1], {argv + 2, argv + argc}) ? 0 : 1;
} catch (const std::exception& error) {
  std::puts(error.what());
  return 1;
}
