#include "server/http/request.h"

#include "base/ascii.h"
#include "base/percent_encoding.h"

namespace ridge::server::http {

std::optional<std::string_view> Request::header(std::string_view name) const {
  for (const auto& [each, value] : headers) {
    if (equal_ignoring_case(each, name)) return value;
  }
  return std::nullopt;
}

void Request::set_target(std::string_view target) {
  const size_t mark = target.find('?');
  query = mark == std::string_view::npos ? "" : target.substr(mark + 1);
  target = target.substr(0, mark);
  // A client that takes the server for a proxy sends the whole address.
  if (const size_t scheme = target.find("://"); !target.starts_with('/') && scheme != std::string_view::npos) {
    const size_t slash = target.find('/', scheme + 3);
    target = slash == std::string_view::npos ? "/" : target.substr(slash);
  }
  // A base address that ends in a slash is joined to "/v1/..." by many clients.
  while (target.starts_with("//")) target.remove_prefix(1);
  while (target.size() > 1 && target.ends_with('/')) target.remove_suffix(1);
  path = percent_decoded(target);
}

}  // namespace ridge::server::http
