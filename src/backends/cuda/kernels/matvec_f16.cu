// The matvec for float weights, and for 2 to 8 tokens of any type: weights are unpacked to f16 in registers.

#include "matvec_f16.cuh"

namespace ridge::backends::cuda {

RIDGE_MATVEC(matvec_f16_1, HalfMethod<1>)
RIDGE_MATVEC(matvec_f16_4, HalfMethod<4>)
RIDGE_MATVEC(matvec_f16_8, HalfMethod<kMatvecMaxTokens>)

}  // namespace ridge::backends::cuda
