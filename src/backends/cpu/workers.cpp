#include "backends/cpu/workers.h"

#include <fmt/core.h>

#include "backends/common/backend.h"

namespace ridge::backends::cpu {
namespace {

// AMD's cores with AVX-512 read fastest from a single stream.
bool gains_from_streams() {
#if defined(__x86_64__)
  return !(__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512f"));
#else
  return true;
#endif
}

}  // namespace

Workers::Workers(const Kernels& chosen, const BackendOptions& options)
    : Workers(chosen, options.threads == 0 ? default_thread_count() : options.threads) {
  if (!options.disabled.contains("streams") && gains_from_streams()) streams = kMaxStreams;
}

std::string Workers::description() const {
  return fmt::format("cpu ({}, {} thread{})", kernels.name, pool.size(), pool.size() == 1 ? "" : "s");
}

void Workers::hand_out(int64_t count, const std::function<void(int64_t, int)>& task) {
  const int threads = pool.size();
  if (count <= threads) return pool.for_each(count, task);
  for (int thread = 0; thread < threads; ++thread) {
    shares_[thread].next.store(count * thread / threads, std::memory_order_relaxed);
    shares_[thread].end = count * (thread + 1) / threads;
  }
  // Any one of these calls finishes all the work, so a thread that the system has not scheduled holds up nobody.
  std::atomic<bool> all_taken = false;
  const auto drain = [&](int64_t /*call*/, int thread) {
    for (int offset = 0; offset < threads && !all_taken.load(std::memory_order_relaxed); ++offset) {
      Share& share = shares_[(thread + offset) % threads];
      while (share.next.load(std::memory_order_relaxed) < share.end) {
        const int64_t index = share.next.fetch_add(1, std::memory_order_relaxed);
        if (index < share.end) task(index, thread);
      }
    }
    all_taken.store(true, std::memory_order_relaxed);
  };
  pool.for_each(threads, std::cref(drain));
}

}  // namespace ridge::backends::cpu
