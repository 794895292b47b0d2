// ridge_fuzz --target=NAME [libFuzzer's flags and folders]   fuzzes one parser, or replays files
// ridge_fuzz --target=NAME --seeds=FOLDER                    writes its seeds
// ridge_fuzz                                                 lists the targets

#include <sys/time.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <nlohmann/json.hpp>
#include <span>

#include "fuzz/target.h"
#include "support/files.h"

namespace ridge::fuzz {
namespace {

// libFuzzer's own timeout counts the time on the wall, of which a busy machine may give a process little.
constexpr int kMostCpuSeconds = 30;

Target& chosen() {
  static Target target;
  return target;
}

std::vector<Target> all_targets() {
  std::vector<Target> all;
  for (const auto list : {format_targets, model_targets, tokenizer_targets, chat_targets, grammar_targets,
                          request_targets, ptx_targets, stored_targets}) {
    for (const Target& target : list()) all.push_back(target);
  }
  return all;
}

std::string_view option(std::span<char*> arguments, std::string_view prefix) {
  for (const std::string_view argument : arguments) {
    if (argument.starts_with(prefix)) return argument.substr(prefix.size());
  }
  return {};
}

void report_hang(int /*signal*/) {
  constexpr std::string_view kMessage = "finding: the input takes too long\n";
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, kMessage.data(), kMessage.size());
  std::abort();
}

void limit_cpu_time(int seconds) {
  const itimerval limit{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &limit, nullptr);
}

void start(std::span<char*> arguments) {
  const std::string_view name = option(arguments, "--target=");
  for (const Target& target : all_targets()) {
    if (name.empty()) fmt::print("{} {} {} {}\n", target.name, target.max_bytes, target.brief_runs, target.sources);
    if (target.name == name) chosen() = target;
  }
  if (name.empty()) std::exit(0);
  if (chosen().run == nullptr) {
    fmt::print(stderr, "there is no target {}; without arguments, this program lists them\n", name);
    std::exit(2);
  }
  if (const std::filesystem::path folder = option(arguments, "--seeds="); !folder.empty()) {
    for (int number = 0; const std::string& seed : chosen().seeds()) {
      test::write_bytes(folder / std::to_string(number++), seed);
    }
    std::exit(0);
  }
  std::signal(SIGPROF, report_hang);
}

}  // namespace

void expect(bool holds, std::string_view invariant) {
  if (holds) return;
  fmt::print(stderr, "finding: it is not true that {}\n", invariant);
  std::abort();
}

bool is_json(std::string_view text) {
  // nlohmann refuses a number that a double cannot hold, which is JSON all the same.
  constexpr int kNumberOverflow = 406;
  try {
    return !nlohmann::json::parse(text).is_discarded();
  } catch (const nlohmann::json::exception& error) {
    return error.id == kNumberOverflow;
  }
}

}  // namespace ridge::fuzz

extern "C" int LLVMFuzzerInitialize(int* count, char*** arguments) {
  ridge::fuzz::start({*arguments, static_cast<size_t>(*count)});
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace ridge::fuzz;
  limit_cpu_time(kMostCpuSeconds);
  try {
    chosen().run({reinterpret_cast<const char*>(data), size});
  } catch (const ridge::Error& error) {
    expect(*error.what() != '\0', "a refusal has a message");
    static const bool kExplains = std::getenv("RIDGE_FUZZ_EXPLAIN") != nullptr;
    if (kExplains) fmt::print(stderr, "refused: {:.300}\n", error.what());
  }
  limit_cpu_time(0);
  return 0;
}
