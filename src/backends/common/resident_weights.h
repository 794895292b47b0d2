#pragma once

#include <cstdint>

namespace ridge::backends {

// The bytes of a mapped file's weights to hold in `room` bytes of host memory. The system cannot drop a copy as it can
// a file's pages. So weights that do not all fit take only half, and leave the rest to those pages and to the cache.
constexpr uint64_t resident_weight_bytes(uint64_t weights, uint64_t room) {
  return weights <= room ? weights : room / 2;
}

}  // namespace ridge::backends
