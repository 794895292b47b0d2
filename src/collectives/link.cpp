#include "collectives/link.h"

#include "base/error.h"

namespace ridge::collectives {

void Link::check() const {
  if (const std::string cause = failure(); !cause.empty()) throw DeviceError("{}", cause);
}

}  // namespace ridge::collectives
