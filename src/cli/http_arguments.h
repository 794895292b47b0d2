#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "server/server.h"

namespace ridge::cli {

// The flags of `ridge serve` that say where it listens, whom it admits, and what a client may take.
class HttpArguments {
 public:
  void declare_address(Arguments& arguments);
  void declare_access(Arguments& arguments);
  // Also reads the key files and RIDGE_API_KEY. Throws UsageError for a value out of range.
  server::ServerOptions options(int64_t max_key_file_bytes) const;

 private:
  std::vector<std::string> keys(int64_t max_file_bytes) const;

  server::ServerOptions server_;
  std::vector<std::string> key_files_;
  std::optional<std::string> max_body_;
  std::optional<std::string> client_timeout_;
  std::optional<std::string> heartbeat_;
};

}  // namespace ridge::cli
