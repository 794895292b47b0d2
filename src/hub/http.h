#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/error.h"
#include "hub/settings.h"

namespace ridge::hub {

// The hub did not answer, or answered that it cannot now.
class NetworkError : public IoError {
 public:
  using IoError::IoError;
};

// A NetworkError that is likely to pass: a cut or stalled transfer, or a busy server.
class TransientError : public NetworkError {
 public:
  TransientError(std::string_view message, std::chrono::seconds retry_after)
      : NetworkError("{}", message), retry_after(retry_after) {}

  std::chrono::seconds retry_after;
};

// The hub has nothing at that path.
class NotFoundError : public IoError {
 public:
  using IoError::IoError;
};

struct Request {
  std::string path;     // below the endpoint, already escaped
  uint64_t offset = 0;  // asks for the bytes from here on
  uint64_t length = 0;  // and for no more than these; 0 for all
  // Gets the body of a successful answer. `offset` is where the piece belongs: a server may ignore the range.
  std::function<void(uint64_t offset, std::string_view piece)> receive;
  // Called several times a second; may throw to cancel.
  std::function<void()> tick;
  std::string accept;  // the Accept header, or empty
  bool head = false;   // asks for the headers alone
};

// GET requests to the hub over one connection. Redirects are followed, and the token goes to the endpoint alone.
class HttpClient {
 public:
  explicit HttpClient(Settings settings);

  // Returns the Link header. Throws NetworkError, IoError if the hub refuses, or what a callback throws.
  std::string get(const Request& request);
  // Of the last answer, or empty.
  std::string header(const char* name) const;

 private:
  Settings settings_;
  std::unique_ptr<void, void (*)(void*)> handle_;
};

// Runs `attempt` until it throws no TransientError, with growing pauses. It gives up after a few attempts in a row
// during which `progress` reached no new high.
void with_retries(const std::function<void()>& attempt, const std::function<uint64_t()>& progress,
                  const std::function<void()>& tick);

// Percent-encodes all but slashes and unreserved characters.
std::string escape_path(std::string_view path);

}  // namespace ridge::hub
