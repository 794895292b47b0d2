#include "collectives/link.h"

#include <algorithm>

#include "base/error.h"

namespace ridge::collectives {

void Link::check() const {
  if (const std::string cause = failure(); !cause.empty()) throw DeviceError("{}", cause);
}

bool Link::fetch_ahead() {
  constexpr size_t kCacheLine = 64, kAtOnce = 8192;  // about half a microsecond's worth
  constexpr int kSecondLevel = 2;
  const size_t bytes = std::min(ahead_.size(), kAtOnce);
  for (size_t at = 0; at < bytes; at += kCacheLine) __builtin_prefetch(ahead_.data() + at, 0, kSecondLevel);
  ahead_ = ahead_.subspan(bytes);
  return bytes != 0;
}

}  // namespace ridge::collectives
