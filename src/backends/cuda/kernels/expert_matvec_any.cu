// For a launch that has a format which is not frequent.

#include "expert_matvec.cuh"

namespace ridge::backends::cuda {

RIDGE_EXPERT_MATVEC(expert_matvec_any, IntegerMethod<ExpertDots, true>, AllFormats)

}  // namespace ridge::backends::cuda
