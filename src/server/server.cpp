#include "server/server.h"

#include "server/routes.h"

namespace ridge::server {
namespace {

http::Access with_own_name(const ServerOptions& options) {
  http::Access access = options.access;
  if (options.host.find(':') == std::string::npos) access.hosts.push_back(options.host);
  return access;
}

// A model on demand that has failed fails only the requests for it.
bool is_working(const Models& models) {
  if (!models.pinned()) return true;
  const std::vector<ModelStatus> loaded = models.loaded();
  return !loaded.empty() && loaded.front().stats.failure.empty();
}

}  // namespace

Server::Server(const ServerOptions& options)
    : access_log_(options.access_log),
      guard_(with_own_name(options)),
      site_{router_, guard_,
            [this](const http::Record& record) {
              metrics_.record(record);
              if (access_log_) access_log_(http::log_line(record));
            }},
      listener_(options.host, options.port, options.limits) {}

Server::~Server() { announce_stop(); }

void Server::start(ModelsOptions models) {
  Models& loaded = models_.emplace(std::move(models));
  health_.emplace([&loaded] { return is_working(loaded); },
                  [this, &loaded] { loaded.acquire({.abandoned = [this] { return health_->is_leaving(); }}); });
  add_status_routes(loaded);
  add_routes(router_, loaded);
  listener_.start(site_);
}

void Server::announce_stop() {
  if (health_) health_->leave();
}

void Server::stop(std::chrono::milliseconds patience) {
  announce_stop();
  listener_.stop(patience);
}

void Server::add_status_routes(Models& models) {
  using http::Request;
  using http::Response;
  for (const char* path : {"/health", "/v1/health"}) {
    router_.add({.method = "GET",
                 .path = path,
                 .handler =
                     [this](const Request&, Response& response) {
                       health_->check();
                       response.send(200, http::kJson, R"({"status":"ok"})");
                     },
                 .needs_key = false});
  }
  router_.add({"GET", "/metrics", [this, &models](const Request&, Response& response) {
                 response.send(200, "text/plain; version=0.0.4; charset=utf-8",
                               metrics_.prometheus(models.loaded(), listener_.connections()));
               }});
  router_.add({"GET", "/stats", [&models](const Request&, Response& response) {
                 response.send(200, http::kJson, stats_json(models.loaded()));
               }});
}

}  // namespace ridge::server
