#include "grouped_matmul.cuh"

namespace ridge::backends::cuda {

RIDGE_GROUPED_MATMUL(grouped_matmul_frequent, FrequentFormatsAnd<Format::kHalf>, RIDGE_HOPPER)

}  // namespace ridge::backends::cuda
