#include "backends/cpu/numa.h"

#include <linux/mempolicy.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <fstream>
#include <string>

namespace ridge::backends::cpu {
namespace {

// Reads a list such as "0-3,8", of numbers that a cpu_set_t holds.
std::vector<int> read_list(const std::filesystem::path& path) {
  std::ifstream file(path);
  std::vector<int> numbers;
  for (int first = 0; file >> first && first >= 0; file.ignore()) {
    int last = first;
    if (file.peek() == '-') file.ignore() >> last;
    for (int number = first; number <= std::min(last, CPU_SETSIZE - 1); ++number) numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

std::vector<int> memory_nodes(const std::filesystem::path& root) {
  const std::filesystem::path folder = root / "sys/devices/system/node";
  std::vector<int> nodes = read_list(folder / "has_memory");
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) != 0) return nodes;
  std::erase_if(nodes, [&](int node) {
    return std::ranges::none_of(read_list(folder / ("node" + std::to_string(node)) / "cpulist"),
                                [&](int core) { return CPU_ISSET(core, &allowed); });
  });
  return nodes;
}

bool interleave(std::byte* mapping, uint64_t bytes, std::span<const int> nodes) {
  int policy = MPOL_DEFAULT;
  if (nodes.size() < 2 || syscall(SYS_get_mempolicy, &policy, nullptr, 0, nullptr, 0) != 0 || policy != MPOL_DEFAULT) {
    return false;
  }
  std::array<uint64_t, CPU_SETSIZE / 64> mask{};
  for (const int node : nodes) mask.at(node / 64) |= uint64_t{1} << node % 64;
  return syscall(SYS_mbind, mapping, bytes, MPOL_INTERLEAVE, mask.data(), uint64_t{CPU_SETSIZE}, 0) == 0;
}

}  // namespace ridge::backends::cpu
