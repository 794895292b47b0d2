#include "backends/common/collectives.h"

#include "base/error.h"

namespace ridge::backends {

void check_exchange(const graph::Node& node, const Collectives* collectives) {
  if (collectives == nullptr) throw InputError("{} is an exchange between ranks, and there are none", node.name);
  const bool sums = std::get<graph::Exchange>(node.operation).kind == graph::ExchangeKind::kSum;
  if (node.inputs.size() + node.outputs.size() != (sums ? 2 : 1)) {
    throw InputError("{} is neither a sum nor one end of a pass", node.name);
  }
}

void run_exchange(const graph::Exchange& exchange, Collectives& collectives, const float* input, float* output,
                  int64_t count) {
  if (exchange.kind == graph::ExchangeKind::kSum) return collectives.sum(input, output, count);
  input != nullptr ? collectives.send(input, count, exchange.to) : collectives.receive(output, count, exchange.from);
}

}  // namespace ridge::backends
