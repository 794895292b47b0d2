#include "grouped_matmul.cuh"

namespace ridge::backends::cuda {

RIDGE_GROUPED_MATMUL(grouped_matmul_common)

}  // namespace ridge::backends::cuda
