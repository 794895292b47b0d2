// The matmul in f16: weights are unpacked in registers as the A operand. Memory bounds it up to about 64 tokens, and
// the tensor cores past that.
// stage_f16: one block normalises one token and writes it as the tensor cores read it.

#include "matmul_f16.cuh"

namespace ridge::backends::cuda {
namespace {

RIDGE_INLINE void store_step(const Staged& staged, int token, int step, const InputColumns& columns, float scale) {
  if (step >= staged.slices * kSliceSteps) return;
  const float4* x = columns.quads;
  const float4 a = x[0] * scale, b = x[1] * scale, c = x[2] * scale, d = x[3] * scale;
  const auto unit = [&](int i) -> uint4& { return at<uint4>(staged_unit(staged, token, 2 * step + i), 0); };
  unit(0) = {pack_halves(a.x, a.y), pack_halves(b.x, b.y), pack_halves(c.x, c.y), pack_halves(d.x, d.y)};
  unit(1) = {pack_halves(a.z, a.w), pack_halves(b.z, b.w), pack_halves(c.z, c.w), pack_halves(d.z, d.w)};
}

}  // namespace

// A step of a slice multiplies four columns from each quarter.
extern "C" __global__ void __launch_bounds__(kStageThreads, 2) stage_f16(const __grid_constant__ StageParams p) {
  stage_token(
      p, 1.F,
      [](int step, int quad) { return step / kSliceSteps * kSliceColumns + 32 * quad + step % kSliceSteps * 4; },
      [&](int step, const InputColumns& columns, float scale) {
        store_step(p.staged, blockIdx.x, step, columns, scale);
      });
}

RIDGE_MATMUL(matmul_f16_16, HalfProduct, 16)
RIDGE_MATMUL(matmul_f16_32, HalfProduct, 32)
RIDGE_MATMUL(matmul_f16_48, HalfProduct, 48)
RIDGE_MATMUL(matmul_f16_64, HalfProduct, 64)
RIDGE_MATMUL(matmul_f16_80, HalfProduct, 80)
RIDGE_MATMUL(matmul_f16_96, HalfProduct, 96)
RIDGE_MATMUL(matmul_f16_128, HalfProduct, 128)
#if RIDGE_HOPPER
RIDGE_MATMUL(matmul_f16_144, HalfProduct, 144)
RIDGE_MATMUL(matmul_f16_160, HalfProduct, 160)
RIDGE_MATMUL(matmul_f16_192, HalfProduct, 192)
#endif

}  // namespace ridge::backends::cuda
