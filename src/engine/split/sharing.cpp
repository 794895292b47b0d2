#include "engine/split/sharing.h"

#include <algorithm>

namespace ridge::engine {

std::vector<int> share_cores(std::span<const Seat> seats) {
  std::vector<int> threads;
  for (const Seat& seat : seats) {
    int on_cards = 0, on_cores = 0;
    for (const Seat& other : seats) {
      if (other.host == seat.host && other.affinity == seat.affinity) ++(other.card.empty() ? on_cores : on_cards);
    }
    threads.push_back(seat.card.empty() ? std::max((seat.cores - on_cards) / on_cores, 1) : 0);
  }
  return threads;
}

std::vector<uint64_t> share_memory(std::span<const Seat> seats, std::span<const DeviceFacts> devices,
                                   std::span<const uint64_t> free_bytes) {
  const auto memory_of = [&](size_t rank) -> const std::string& {
    return devices[rank].shares_host_memory ? seats[rank].host : seats[rank].memory;
  };
  std::vector<uint64_t> parts;
  for (size_t rank = 0; rank < seats.size(); ++rank) {
    uint64_t all = free_bytes[rank], users = 1;
    for (size_t other = 0; other < seats.size(); ++other) {
      if (other == rank || memory_of(rank).empty() || memory_of(other) != memory_of(rank)) continue;
      all = std::max(all, free_bytes[other]);  // --gpu-memory may hide some of it from one of them
      ++users;
    }
    parts.push_back(std::min(free_bytes[rank], all / users));
  }
  return parts;
}

}  // namespace ridge::engine
