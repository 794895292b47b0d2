#include "expert_matvec.cuh"
#include "matvec_f16.cuh"

namespace ridge::backends::cuda {

RIDGE_EXPERT_MATVEC(expert_matvec_integer, IntegerMethod<ExpertDots>, FrequentFormatsAnd<>)
RIDGE_EXPERT_MATVEC(expert_matvec_f16, HalfMethod<1>, FormatList<Format::kHalf>)

}  // namespace ridge::backends::cuda
