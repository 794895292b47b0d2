#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <mutex>
#include <thread>

namespace ridge::server {

// What /health tells a balancer. Safe to use from several threads.
class Health {
 public:
  // A balancer sends a failed server no request that would reload its model, so a failed check calls `reload`: on
  // another thread, and no sooner than `pause` after the last call ended. It reports its own errors, and may throw.
  Health(std::function<bool()> is_working, std::function<void()> reload,
         std::chrono::milliseconds pause = std::chrono::seconds(30));

  // Throws an http::Refusal with status 503 if requests should go elsewhere.
  void check();
  // Fails every check from now on.
  void leave() { leaving_ = true; }
  bool is_leaving() const { return leaving_; }

 private:
  using Clock = std::chrono::steady_clock;

  void start_reload();

  std::function<bool()> is_working_;
  std::function<void()> reload_;
  std::chrono::milliseconds pause_;
  std::atomic<bool> leaving_ = false;
  std::mutex starting_;
  std::atomic<Clock::time_point> next_reload_ = Clock::time_point::min();  // the latest possible while one runs
  std::jthread reloader_;
};

}  // namespace ridge::server
