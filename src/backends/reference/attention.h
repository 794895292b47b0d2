#pragma once

#include "backends/reference/operations.h"
#include "backends/reference/page_pool.h"

namespace ridge::backends::reference {

// Normalises and rotates the step's keys and values, and puts them in the cache. A latent cache ignores `v`.
void store(const graph::Attention& attention, Matrix k, Matrix v, const Step& step, PagePool& cache);

// `rows` says which of the step's rows `q` has.
Matrix attend(const graph::Attention& attention, const Matrix& q, graph::Rows rows, const Step& step, PagePool& cache,
              ThreadPool& pool);

}  // namespace ridge::backends::reference
