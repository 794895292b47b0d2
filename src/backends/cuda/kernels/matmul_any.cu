// The matmuls for launches that have a format which is not common. Each holds every format, so there are few.

#include "matmul_f16.cuh"
#include "matmul_int8.cuh"

namespace ridge::backends::cuda {

RIDGE_MATMUL_OF(AllFormats, matmul_any_f16_32, HalfProduct, 32)
RIDGE_MATMUL_OF(AllFormats, matmul_any_f16_64, HalfProduct, 64)
RIDGE_MATMUL_OF(AllFormats, matmul_any_f16_128, HalfProduct, 128)
RIDGE_MATMUL_OF(AllFormats, matmul_any_int8_64, Int8Product, 64)

}  // namespace ridge::backends::cuda
