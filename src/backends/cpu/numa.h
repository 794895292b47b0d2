#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace ridge::backends::cpu {

// The NUMA nodes that have memory and a core that this thread may run on, in order. `root` is the folder that holds
// sys/.
std::vector<int> memory_nodes(const std::filesystem::path& root = "/");

// Asks the system to spread a mapping's pages over the nodes as they are first written, so that every memory controller
// serves each matrix. It leaves alone a policy that the user has set, as numactl does. Returns whether it was granted.
bool interleave(std::byte* mapping, uint64_t bytes, std::span<const int> nodes);

}  // namespace ridge::backends::cpu
