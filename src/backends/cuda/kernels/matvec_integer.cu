// The matvec for one token and quantized weights. Codes go into integer dot products as they are, and a block's scale
// is applied to its sum, which takes a third of the instructions that unpacking to f16 does. The input is rounded to
// 15 bits and split into a high and a low byte, so it loses no more than f16 would.

#include "matvec_integer.cuh"

namespace ridge::backends::cuda {

RIDGE_MATVEC(matvec_dp4a, IntegerMethod<Dp4aDots>)
#if RIDGE_AMPERE
RIDGE_MATVEC(matvec_int8, IntegerMethod<TensorCoreDots>)
#endif

}  // namespace ridge::backends::cuda
