#include "cli/server_log.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <ctime>
#include <string>

namespace ridge::cli {

void log_line(std::string_view text) {
  static constexpr size_t kLongest = 2000;  // within what a pipe takes whole
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 32> time{};
  std::strftime(time.data(), time.size(), "%FT%TZ ", gmtime_r(&now, &parts));
  std::string line = time.data() + std::string(text.substr(0, kLongest));
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' ' || c == 0x7f; }, ' ');
  line += '\n';
  flockfile(stderr);
  if (pollfd writable = {.fd = STDERR_FILENO, .events = POLLOUT}; poll(&writable, 1, 0) > 0) {
    std::fputs(line.c_str(), stderr);
  }
  funlockfile(stderr);
}

}  // namespace ridge::cli
