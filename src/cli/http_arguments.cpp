#include "cli/http_arguments.h"

#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/text_file.h"
#include "cli/quantities.h"

namespace ridge::cli {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxPort = 65535;
constexpr int kMaxConnections = 1 << 16;

// One for each line or each item between commas. Blank ones, and lines that start with #, are left out.
std::vector<std::string> split_keys(const std::string& text, char separator) {
  std::vector<std::string> keys;
  std::istringstream items(text);
  for (std::string item; std::getline(items, item, separator);) {
    const size_t start = item.find_first_not_of(" \t");
    if (start == std::string::npos || (separator == '\n' && item[start] == '#')) continue;
    keys.push_back(item.substr(start, item.find_last_not_of(" \t") + 1 - start));
  }
  return keys;
}

}  // namespace

void HttpArguments::declare_address(Arguments& arguments) {
  arguments.option("--host", server_.host, "The address to listen on; 0.0.0.0 or :: is all (default: localhost)");
  arguments.option("--port", server_.port, "0 takes a free one (default: 8080)");
}

void HttpArguments::declare_access(Arguments& arguments) {
  arguments.repeated("--api-key", server_.access.keys, "Require this key; repeatable, and also RIDGE_API_KEY=A,B");
  arguments.repeated("--api-key-file", key_files_, "A file of such keys, one on each line");
  arguments.list("--allow-host", server_.access.hosts, "Other names to answer to, such as gpu.lan or *.lan");
  arguments.list("--allow-origin", server_.access.origins, "Other web pages to admit, such as http://localhost:3000");
  arguments.option("--max-body", max_body_, "The largest request (default: 32MiB)");
  arguments.option("--max-connections", server_.limits.connections, "Connections at once (default: 1024)");
  arguments.option("--client-timeout", client_timeout_, "How long a client may stall a transfer (default: 30s)");
  arguments.option("--heartbeat", heartbeat_, "The longest silence in a reply (default: 10s)");
}

// A source of keys that holds none is an error, because the server would otherwise be open by mistake.
std::vector<std::string> HttpArguments::keys(int64_t max_file_bytes) const {
  std::vector<std::string> keys = server_.access.keys;
  for (const std::string& file : key_files_) {
    const std::vector<std::string> more = split_keys(read_text_file(file, max_file_bytes), '\n');
    if (more.empty()) throw InputError("{} holds no API key", file);
    keys.insert(keys.end(), more.begin(), more.end());
  }
  if (const char* variable = std::getenv("RIDGE_API_KEY")) {
    const std::vector<std::string> more = split_keys(variable, ',');
    if (more.empty()) throw UsageError("RIDGE_API_KEY holds no key; unset it to serve without one");
    keys.insert(keys.end(), more.begin(), more.end());
  }
  return keys;
}

server::ServerOptions HttpArguments::options(int64_t max_key_file_bytes) const {
  server::ServerOptions options = server_;
  if (options.host.empty()) throw UsageError("--host is empty");
  in_range("--port", options.port, 0, kMaxPort);
  in_range("--max-connections", options.limits.connections, 1, kMaxConnections);
  options.access.keys = keys(max_key_file_bytes);
  if (max_body_) options.limits.body_bytes = parse_size("--max-body", *max_body_);
  if (client_timeout_) options.limits.patience = parse_duration("--client-timeout", *client_timeout_);
  if (heartbeat_) options.limits.heartbeat = parse_duration("--heartbeat", *heartbeat_);
  if (options.limits.body_bytes == 0 || options.limits.patience == 0ms || options.limits.heartbeat == 0ms) {
    throw UsageError("--max-body, --client-timeout and --heartbeat must be more than 0");
  }
  return options;
}

}  // namespace ridge::cli
