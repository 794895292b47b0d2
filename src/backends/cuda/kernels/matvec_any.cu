// The matvecs for launches that have a format which is not common. Each holds every format, so there are few.

#include "matvec_f16.cuh"
#include "matvec_integer.cuh"
#include "matvec_ordered.cuh"

namespace ridge::backends::cuda {

constexpr int kIntegerWarps = any_integer_max_warps(__CUDA_ARCH__ / 10);

extern "C" __global__ void __launch_bounds__(kIntegerWarps* kWarpLanes, RIDGE_HOPPER ? 2 : 1)
    matvec_any_integer(const __grid_constant__ MatvecParams p) {
#if RIDGE_AMPERE
  matvec<IntegerMethod<TensorCoreDots, true, kIntegerWarps>, AllFormats>(p);
#else
  matvec<IntegerMethod<Dp4aDots, true, kIntegerWarps>, AllFormats, 1>(p);
#endif
}

RIDGE_MATVEC(matvec_any_f16_4, HalfMethod<4>, AllFormats, 1)
RIDGE_MATVEC(matvec_any_f16_8, HalfMethod<kMatvecMaxTokens>, AllFormats, 1)

extern "C" __global__ void __launch_bounds__(kMatvecMaxWarps* kWarpLanes, RIDGE_AMPERE ? 2 : 1)
    matvec_any_ordered(const __grid_constant__ MatvecParams p) {
  matvec<OrderedMethod<kMatvecMaxTokens>, AllFormats, 1>(p);
}

}  // namespace ridge::backends::cuda
