#include "server/http/router.h"

#include <algorithm>

#include "base/affixes.h"

namespace ridge::server::http {
namespace {

constexpr std::string_view kPagePolicy =
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
constexpr size_t kLongestShownPath = 200;

bool is_wild(const Route& route) { return route.path.ends_with('*'); }

bool matches(const Route& route, std::string_view path) {
  return is_wild(route) ? common_length(route.path, path) + 1 >= route.path.size() : route.path == path;
}

}  // namespace

void Router::add(Route route) { routes_.push_back(std::move(route)); }

void Router::add_page(std::string path, std::string content_type, std::string_view body) {
  const auto send_page = [content_type = std::move(content_type), body](const Request&, Response& response) {
    response.set_header("Content-Security-Policy", kPagePolicy);
    response.set_header("Referrer-Policy", "no-referrer");
    response.send(200, content_type, body);
  };
  add({.method = "GET", .path = std::move(path), .handler = send_page, .needs_key = false});
}

Route Router::find(Request& request) const {
  const std::string method = request.method == "HEAD" ? "GET" : request.method;
  const Route* found = nullptr;
  std::string allowed;
  for (const Route& route : routes_) {
    if (!matches(route, request.path)) continue;
    allowed += (allowed.empty() ? "" : ", ") + route.method + (route.method == "GET" ? ", HEAD" : "");
    if (route.method == method && (found == nullptr || (is_wild(*found) && !is_wild(route)))) found = &route;
  }
  if (found != nullptr) {
    if (is_wild(*found)) request.tail = request.path.substr(found->path.size() - 1);
    return *found;
  }

  Route refusal{.handler = [allowed](const Request& asked, Response& response) {
    const std::string path = asked.path.substr(0, kLongestShownPath);
    if (allowed.empty()) throw Refusal(404, fmt::format("there is no route {}", path));
    response.set_header("Allow", allowed);
    throw Refusal(405, fmt::format("{} takes only {}", path, allowed));
  }};
  const auto likeness = [&](const Route& route) {
    return std::pair(common_length(route.path, request.path), route.path == request.path);
  };
  const auto similar = std::ranges::max_element(routes_, {}, likeness);
  if (similar != routes_.end() && likeness(*similar).first > 1) refusal.error_shape = similar->error_shape;
  return refusal;
}

}  // namespace ridge::server::http
