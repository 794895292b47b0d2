#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "engine/split/protocol.h"

// How ranks divide what they have in common. Every list is by rank.
namespace ridge::engine {

// The threads of a rank that was given no count. Those that may run on the same cores of a machine leave one to each
// real card's rank, and divide the rest. A real card's rank gets 0, which is the default.
std::vector<int> share_cores(std::span<const Seat> seats);

// Each rank's part of the memory that it found free.
std::vector<uint64_t> share_memory(std::span<const Seat> seats, std::span<const DeviceFacts> devices,
                                   std::span<const uint64_t> free_bytes);

}  // namespace ridge::engine
