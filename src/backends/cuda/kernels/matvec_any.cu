// The matvecs for launches that have a format which is not common. Each holds every format, so there are few.

#include "matvec_f16.cuh"
#include "matvec_integer.cuh"
#include "matvec_ordered.cuh"

namespace ridge::backends::cuda {

#if RIDGE_AMPERE
RIDGE_MATVEC(matvec_any_integer, IntegerMethod<TensorCoreDots, true>, AllFormats)
#else
RIDGE_MATVEC(matvec_any_integer, IntegerMethod<Dp4aDots, true>, AllFormats, 1)
#endif
RIDGE_MATVEC(matvec_any_f16, HalfMethod<kMatvecMaxTokens>, AllFormats, 1)

extern "C" __global__ void __launch_bounds__(kMatvecMaxWarps* kWarpLanes, RIDGE_AMPERE ? 2 : 1)
    matvec_any_ordered(const __grid_constant__ MatvecParams p) {
  matvec<OrderedMethod<kMatvecMaxTokens>, AllFormats, 1>(p);
}

}  // namespace ridge::backends::cuda
