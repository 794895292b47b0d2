#include "server/health.h"

#include "server/http/failure.h"

namespace ridge::server {

Health::Health(std::function<bool()> is_working, std::function<void()> reload, std::chrono::milliseconds pause)
    : is_working_(std::move(is_working)), reload_(std::move(reload)), pause_(pause) {}

void Health::check() {
  if (leaving_) throw http::Refusal(503, "the server is stopping");
  if (is_working_()) return;
  start_reload();
  // Anyone may ask, so it names no cause. The log has that.
  throw http::Refusal(503, "the model's device has failed");
}

void Health::start_reload() {
  const std::scoped_lock lock(starting_);
  if (Clock::now() < next_reload_.load()) return;
  next_reload_ = Clock::time_point::max();
  reloader_ = std::jthread([this] {
    try {
      reload_();
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): a later check tries again
    }
    next_reload_ = Clock::now() + pause_;
  });
}

}  // namespace ridge::server
