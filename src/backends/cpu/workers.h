#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "backends/cpu/kernels.h"
#include "base/arithmetic.h"
#include "base/host_memory.h"
#include "base/thread_pool.h"

namespace ridge::backends {
struct BackendOptions;
}

namespace ridge::backends::cpu {

// The memory that a step needs only while it runs.
struct ScratchSize {
  // Both for one node at a time.
  uint64_t shared = 0;
  uint64_t per_thread = 0;
  uint64_t values = 0;  // of the graph

  void include(const ScratchSize& other) {
    shared = std::max(shared, aligned(other.shared));
    per_thread = std::max(per_thread, aligned(other.per_thread));
    values = std::max(values, aligned(other.values));
  }
  uint64_t total(int threads) const { return values + shared + per_thread * threads; }

  static constexpr uint64_t aligned(uint64_t bytes) { return round_up(bytes, uint64_t{256}); }
};

class Scratch {
 public:
  // May move the memory, so no address is kept from one step to the next.
  void reserve(ScratchSize size, int threads) {
    size.include(size_);
    if (size.total(threads) > memory_.size()) memory_ = HostBuffer(size.total(threads), HostBuffer::Pages::kHuge);
    size_ = size;
  }

  std::byte* values() const { return memory_.data(); }
  std::byte* shared() const { return memory_.data() + size_.values; }
  std::byte* of_thread(int thread) const { return memory_.data() + size_.total(thread); }

 private:
  ScratchSize size_;
  HostBuffer memory_;
};

// The threads, the kernels and the scratch memory that a backend's programs share.
class Workers {
 public:
  Workers(const Kernels& chosen, int threads) : kernels(chosen), pool(threads), shares_(threads) {}
  Workers(const Kernels& chosen, const BackendOptions& options);

  // Such as "cpu (AVX2, 8 threads)".
  std::string description() const;

  // Runs task(index, thread) for each index below `count`. Each thread starts on its own run of indices, so that what a
  // task prefetches past its end is what the same thread needs next, and then helps with the others' runs.
  template <class Task>
  void for_each(int64_t count, const Task& task) {
    hand_out(count, std::cref(task));
  }

  // Runs task(row, thread) for each of `rows` rows of `width` values. A little work stays with the caller, where it
  // costs less than handing it out would.
  template <class Task>
  void for_each_row(int64_t rows, int64_t width, const Task& task) {
    constexpr int64_t kTaskValues = 16384;
    const int64_t run = ceil_div(kTaskValues, std::max<int64_t>(width, 1));
    for_each(ceil_div(rows, run), [&](int64_t index, int thread) {
      for (int64_t row = index * run; row < std::min(rows, (index + 1) * run); ++row) task(row, thread);
    });
  }

  const Kernels& kernels;
  int streams = 1;  // from memory, for each thread of a product that memory bounds
  ThreadPool pool;
  Scratch scratch;
  std::mutex in_use;  // held by whichever program is loading or stepping

 private:
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  void hand_out(int64_t count, const std::function<void(int64_t, int)>& task);

  std::vector<Share> shares_;  // by thread
};

}  // namespace ridge::backends::cpu
