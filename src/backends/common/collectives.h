#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "graph/graph.h"

namespace ridge::backends {

// What the ranks of a split model exchange values through. Each takes its part in the same calls, in the same order.
// A rank that is lost makes them throw DeviceError. One thread at a time.
class Collectives {
 public:
  virtual ~Collectives() = default;

  // If so, the values are in a card's memory, and a call only queues work on its stream, which may be recording.
  // Otherwise they are in host memory, and a call returns when it is done.
  virtual bool on_card() const { return false; }
  // For those on a card: comes first, while that is the thread's device.
  virtual void connect(void* /*stream*/) {}

  // Every rank gets the same bits. The two do not overlap.
  virtual void sum(const float* term, float* total, int64_t count) = 0;
  virtual void send(const float* values, int64_t count, int to) = 0;
  virtual void receive(float* values, int64_t count, int from) = 0;

  // A hint of the host memory that this rank reads after the next call, whose wait may then bring it into the cache.
  virtual void read_ahead(std::span<const std::byte> /*bytes*/) {}
};

// Throws InputError unless `collectives` can run the node, which is an Exchange.
void check_exchange(const graph::Node& node, const Collectives* collectives);

// Runs it on `count` values. `input` is null where the node has none, and so is `output`.
void run_exchange(const graph::Exchange& exchange, Collectives& collectives, const float* input, float* output,
                  int64_t count);

}  // namespace ridge::backends
