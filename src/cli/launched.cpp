#include "cli/launched.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "cli/dispatch.h"
#include "engine/split/ranks.h"

namespace ridge::cli {
namespace {

using namespace std::chrono_literals;

constexpr auto kPoll = 20ms;
// A launcher ends all ranks when one exits, so the others leave rank 0 the time to answer its clients.
constexpr auto kFollowerLingers = 2s;
constexpr auto kLongestEnding = 3s;

// Ends the process when its link fails, whatever its other threads are waiting for.
class FailureWatch {
 public:
  explicit FailureWatch(std::shared_ptr<collectives::Link> link)
      : link_(std::move(link)), thread_([this](const std::stop_token& stop) { watch(stop); }) {}

  // Once. Another rank speaks only if no launcher has ended it, which means that rank 0 could not.
  int report() {
    if (!reported_.exchange(true) && (link_->rank() == 0 || !interrupt_requested())) {
      clear_progress();
      fmt::print(stderr, "ridge: {}\n", link_->failure());
    }
    return kExitFailure;
  }

 private:
  void watch(const std::stop_token& stop) {
    while (link_->failure().empty()) {
      if (stop.stop_requested()) return;
      std::this_thread::sleep_for(kPoll);
    }
    if (link_->rank() == 0) {
      report();
      if (!interrupt_requested()) kill(getpid(), SIGTERM);
    }
    for (auto waited = 0ms; waited < kLongestEnding; waited += kPoll) {
      if (stop.stop_requested()) return;
      std::this_thread::sleep_for(kPoll);
    }
    std::_Exit(report());
  }

  std::shared_ptr<collectives::Link> link_;
  std::atomic<bool> reported_ = false;
  std::jthread thread_;
};

}  // namespace

bool is_launched() { return collectives::this_launch().size > 1; }

int run_launched(std::chrono::milliseconds timeout, const std::function<int(std::shared_ptr<engine::Ranks>)>& lead,
                 const std::function<void(const engine::Ranks&)>& follow) {
  auto ranks = std::make_shared<engine::Ranks>(collectives::MpiOptions{timeout, interrupt_requested});
  const std::shared_ptr<collectives::Link> link = ranks->link();
  FailureWatch watch(link);
  int status = 0;
  try {
    if (link->rank() == 0) {
      status = lead(std::move(ranks));
    } else {
      follow(*ranks);
    }
  } catch (const UsageError&) {
    if (link->failure().empty()) throw;
    watch.report();
    return kExitUsage;
  } catch (const std::exception&) {
    if (link->failure().empty()) throw;
  }
  if (link->failure().empty()) return status;
  if (link->rank() != 0) std::this_thread::sleep_for(kFollowerLingers);
  return watch.report();
}

}  // namespace ridge::cli
