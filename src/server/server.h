#pragma once

#include <chrono>
#include <optional>
#include <string>

#include "server/health.h"
#include "server/http/listener.h"
#include "server/metrics.h"
#include "server/models.h"

namespace ridge::server {

struct ServerOptions {
  std::string host = "localhost";
  int port = 8080;  // 0 takes a free one
  http::Access access;
  http::Limits limits;
  Log access_log;  // may be empty
};

// The whole server: its port, its models and its routes.
class Server {
 public:
  // Takes the port, so that a port in use is known before any model loads.
  explicit Server(const ServerOptions& options);
  ~Server();

  // Loads the pinned model, if there is one, and then answers on other threads. Clients that came earlier have waited.
  void start(ModelsOptions models);
  // Fails every health check from now on, so that a balancer sends no more. Requests are still taken.
  void announce_stop();
  // Takes no more requests, and gives those in flight up to `patience` to finish.
  void stop(std::chrono::milliseconds patience);

  const http::Listener& listener() const { return listener_; }

 private:
  void add_status_routes(Models& models);

  Log access_log_;
  http::Guard guard_;
  http::Router router_;
  http::Site site_;
  Metrics metrics_;
  std::optional<Models> models_;
  std::optional<Health> health_;
  http::Listener listener_;  // last, so that its handlers end before what they use
};

}  // namespace ridge::server
