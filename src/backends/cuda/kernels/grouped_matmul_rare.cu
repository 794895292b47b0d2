// For the formats that are not frequent.

#include "grouped_matmul.cuh"

namespace ridge::backends::cuda {

RIDGE_GROUPED_MATMUL(grouped_matmul_rare, RareFormats, false)

}  // namespace ridge::backends::cuda
