#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstring>

#include "base/error.h"
#include "cli/dispatch.h"

namespace ridge::cli {
namespace {

// A signal handler can reach only a global.
std::atomic<int> pending_signal{0};
std::atomic<std::chrono::steady_clock::time_point> last_sigterm;

[[noreturn]] void exit_from_signal(std::string_view message) {
  [[maybe_unused]] const auto written = write(STDERR_FILENO, message.data(), message.size());
  _exit(kExitFailure);
}

void on_interrupt(int signal) {
  // timeout(1) sends SIGTERM to its child and then to its whole group, which is one request and not two.
  constexpr auto kEcho = std::chrono::milliseconds(500);
  const auto now = std::chrono::steady_clock::now();
  if (signal == SIGTERM && now - last_sigterm.exchange(now) < kEcho) return;
  if (pending_signal.exchange(signal) != 0) exit_from_signal("\nridge: interrupted\n");
}

void on_bus_error(int /*signal*/) {
  exit_from_signal("\nridge: a model file was cut short or became unreadable while it was in use\n");
}

void handle(int signal, void (*handler)(int)) {
  struct sigaction action = {};
  action.sa_handler = handler;  // without SA_RESTART, so that Ctrl-C ends a blocking read
  sigaction(signal, &action, nullptr);
}

}  // namespace

void install_signal_handlers() {
  handle(SIGINT, on_interrupt);
  handle(SIGTERM, on_interrupt);
  handle(SIGBUS, on_bus_error);
  handle(SIGPIPE, SIG_IGN);
  handle(SIGXFSZ, SIG_IGN);
}

bool interrupt_requested() { return pending_signal != 0; }

void clear_interrupt() {
  int ctrl_c = SIGINT;
  pending_signal.compare_exchange_strong(ctrl_c, 0);
}

void write_output(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (interrupt_requested()) throw Interrupted();
  throw IoError("cannot write the output: {}", std::strerror(errno));
}

void clear_progress() {
  if (isatty(STDERR_FILENO) != 0) std::fputs("\r\033[K", stderr);
}

Progress terminal_progress() {
  using Clock = std::chrono::steady_clock;
  constexpr auto kRedraw = std::chrono::milliseconds(100);
  constexpr int kBarWidth = 24;
  constexpr size_t kTaskWidth = 44;
  return [=, drawn = Clock::now(), terminal = isatty(STDERR_FILENO) != 0](std::string_view task, uint64_t done,
                                                                          uint64_t total) mutable {
    if (interrupt_requested()) throw Interrupted();
    if (!terminal) return;
    if (total != 0 && done >= total) return clear_progress();
    if (Clock::now() - drawn < kRedraw) return;
    drawn = Clock::now();
    const double share = total == 0 ? 0 : static_cast<double>(done) / static_cast<double>(total);
    std::string label(task.substr(0, kTaskWidth));
    std::replace_if(label.begin(), label.end(), [](unsigned char c) { return c < ' '; }, '?');
    fmt::print(stderr, "\r\033[K{} [{:<{}}] {:3.0f}%", label, std::string(static_cast<size_t>(share * kBarWidth), '='),
               kBarWidth, 100 * share);
  };
}

}  // namespace ridge::cli
