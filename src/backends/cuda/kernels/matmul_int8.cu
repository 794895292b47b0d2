// The matmul for quantized weights on cards whose f16 rate is low. Activations are rounded to int8 with a scale for
// each 32 columns, and each block's integer sum is scaled on the ordinary cores, which bounds it.
// stage_int8: one block normalises one token and writes it as the tensor cores read it.

#include "matmul_int8.cuh"

namespace ridge::backends::cuda {
namespace {

// Whole warps call this, with lanes on consecutive runs of 16 columns.
RIDGE_INLINE void store_run(const Staged& staged, int token, int run, const InputColumns& columns, float row_scale) {
  // A short scale keeps its product with kIntegerZero exact.
  const float peak = warp_max<2>(columns.peak()) * row_scale;
  const float scale = __uint_as_float((__float_as_uint(peak / 127) + 0xff) & ~0xffU);
  const float inverse = scale > 0x1p-100F ? __frcp_rn(scale) : 0.F;
  if (run >= staged.slices * kSliceSteps) return;
  char* group = staged.data + (int64_t{run / 8} * staged.padded_tokens + token / 8 * 8) * kInt8TokenBytes;
  const int block = run % 8 / 2, row = token % 8;
  float sum = 0;  // also carries a NaN through
#pragma unroll
  for (int step = 0; step < 4; ++step) {
    const float4 x = columns.quads[step] * row_scale * inverse;
    const float4 q = {rintf(x.x), rintf(x.y), rintf(x.z), rintf(x.w)};
    const auto byte = [](float value) { return static_cast<uint32_t>(static_cast<int>(value)) & 0xff; };
    sum += (q.x + q.y) + (q.z + q.w);
    at<uint32_t>(group, block / 2 * kPlaneBytes + 16 * (4 * row + step) + 4 * (run % 4)) =
        byte(q.x) | byte(q.z) << 8 | byte(q.y) << 16 | byte(q.w) << 24;
  }
  at<half>(group, kSumsOffset + 16 * row + 2 * (run % 8)) = __float2half_rn(sum * scale);
  at<float>(group, kScalesOffset + 64 * block + row / 2 * 16 + run % 2 * 8 + row % 2 * 4) =
      run % 2 ? -kIntegerZero * scale : scale;
}

}  // namespace

extern "C" __global__ void __launch_bounds__(kStageThreads, 2) stage_int8(const __grid_constant__ StageParams p) {
  constexpr float kRoomForSums = 1.F / 16;
  stage_token(
      p, kRoomForSums, [](int run, int quad) { return 16 * run + 4 * quad; },
      [&](int run, const InputColumns& columns, float scale) { store_run(p.staged, blockIdx.x, run, columns, scale); });
}

RIDGE_MATMUL(matmul_int8_32, Int8Product, 32)
RIDGE_MATMUL(matmul_int8_64, Int8Product, 64)

}  // namespace ridge::backends::cuda
