#pragma once

#include "backends/reference/operations.h"

namespace ridge::backends::reference {

struct Pick {
  int expert = 0;
  double score = 0;
};

// Best first.
std::vector<Pick> route(std::span<const float> logits, const graph::Routing& routing);

// Leaves the operation's norm, router and residual to the caller.
Matrix mix_experts(const Matrix& x, const Matrix& logits, const graph::Experts& experts, ThreadPool& pool);

}  // namespace ridge::backends::reference
