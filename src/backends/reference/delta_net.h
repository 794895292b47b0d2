#pragma once

#include "backends/reference/operations.h"
#include "backends/reference/page_pool.h"

namespace ridge::backends::reference {

struct DeltaInputs {
  const Matrix& qkv;
  const Matrix& z;
  const Matrix& beta;
  const Matrix& alpha;
};

// One token at a time. A slot is [value head][value][key], and then the convolution's inputs as [tap][channel].
Matrix delta_net(const graph::DeltaNet& net, const DeltaInputs& in, std::span<const Span> spans, PagePool& cache,
                 ThreadPool& pool);

}  // namespace ridge::backends::reference
