#pragma once

#include "backends/cuda/kernels/matrix_parameters.h"
#include "format/tensor.h"

namespace ridge::backends::cuda {

// How a matrix of the tensor's type lies on the card.
Format format_of(const format::Tensor& tensor);

bool all_common(const Projections& projections);
bool all_quantized(const Projections& projections);

}  // namespace ridge::backends::cuda
