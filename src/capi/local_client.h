#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>

#include "server/http/response.h"

namespace ridge::capi {

// Stands where a server::Completion expects its HTTP client. Nothing is sent to it, and to cancel is to hang up.
class LocalClient final : public server::http::Response {
 public:
  // Any thread may call it.
  void hang_up() {
    const std::lock_guard lock(mutex_);
    if (!gone_.exchange(true) && action_) action_();
  }

  const std::string& unenforced() const { return unenforced_; }

  void set_header(std::string_view name, std::string_view value) override {
    if (name == "Ridge-Unenforced") unenforced_ = value;
  }
  void send(int /*status*/, std::string_view /*content_type*/, std::string_view /*body*/) override {}
  void promise_json() override {}
  void begin(std::string_view /*content_type*/, std::string /*heartbeat*/) override {}
  bool write(std::string_view /*bytes*/) override { return !gone_; }
  bool gone() const override { return gone_; }
  void note(std::string_view /*text*/) override {}

 private:
  void set_gone_action(std::function<void()> action) override {
    const std::lock_guard lock(mutex_);
    action_ = std::move(action);
    if (gone_ && action_) action_();
  }

  std::mutex mutex_;
  std::function<void()> action_;
  std::atomic<bool> gone_ = false;
  std::string unenforced_;
};

}  // namespace ridge::capi
