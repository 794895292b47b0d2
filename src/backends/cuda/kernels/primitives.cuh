#pragma once

#include <cuda_fp16.h>

#include "parameters.h"

#define RIDGE_HOPPER (__CUDA_ARCH__ == 900)
#define RIDGE_AMPERE (__CUDA_ARCH__ >= 800)
#define RIDGE_INLINE __device__ __forceinline__

// Thin, named wrappers over what every kernel needs.
namespace ridge::backends::cuda {

inline constexpr uint32_t kAllLanes = 0xffffffffU;
inline constexpr float kHalfMax = 65504.F;
inline constexpr float kLog2E = 1.4426950408889634F;

extern __shared__ __align__(1024) char shared_memory[];

RIDGE_INLINE int lane_index() { return threadIdx.x % kWarpLanes; }
// The shuffle tells the compiler that the result is the same across the warp.
RIDGE_INLINE int warp_index() { return __shfl_sync(kAllLanes, threadIdx.x / kWarpLanes, 0); }
RIDGE_INLINE int warp_count() { return blockDim.x / kWarpLanes; }
RIDGE_INLINE float negative_infinity() { return __int_as_float(0xff800000); }

RIDGE_INLINE uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

template <class T>
RIDGE_INLINE T& at(char* bytes, int offset) {
  return *reinterpret_cast<T*>(bytes + offset);
}
template <class T>
RIDGE_INLINE T read(const char* bytes, int offset) {
  return *reinterpret_cast<const T*>(bytes + offset);
}

// Lets the next kernel start, and fetch its weights, while this one runs.
RIDGE_INLINE void start_next_kernel() {
#if RIDGE_HOPPER
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

// Comes before any write to global memory, and any read of what this step's earlier kernels write.
RIDGE_INLINE void wait_for_inputs() {
#if RIDGE_HOPPER
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

RIDGE_INLINE void mark(BlockTimes* times, Moment moment) {
  if (times == nullptr || threadIdx.x != 0) return;
  const uint32_t block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  if (block >= kTimedBlocks) return;
  uint64_t now;
  uint32_t sm;
  asm volatile("mov.u64 %0, %%globaltimer; mov.u32 %1, %%smid;" : "=l"(now), "=r"(sm)::"memory");
  times[block].nanoseconds[static_cast<int>(moment)] = now;
  times[block].sm = sm;
}

// A warp asks L2 to fetch a range. Both are multiples of 16.
RIDGE_INLINE void prefetch_to_l2(const char* from, int bytes) {
#if RIDGE_HOPPER
  if (lane_index() == 0 && bytes > 0) {
    asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(from), "r"(bytes));
  }
#else
  constexpr int kFetchBytes = 64;
  for (int offset = lane_index() * kFetchBytes; offset < bytes; offset += kWarpLanes * kFetchBytes) {
    asm volatile("prefetch.global.L2 [%0];" ::"l"(from + offset));
  }
#endif
}

RIDGE_INLINE uint32_t bits_of(half2 pair) { return *reinterpret_cast<const uint32_t*>(&pair); }
RIDGE_INLINE half2 halves_of(uint32_t bits) { return *reinterpret_cast<const half2*>(&bits); }
RIDGE_INLINE uint32_t pack_halves(float low, float high) { return bits_of(__floats2half2_rn(low, high)); }

// (value & mask) | other, in one instruction.
RIDGE_INLINE uint32_t mask_or(uint32_t value, uint32_t mask, uint32_t other) {
  uint32_t result;
  asm("lop3.b32 %0, %1, %2, %3, 0xea;" : "=r"(result) : "r"(value), "r"(mask), "r"(other));
  return result;
}

RIDGE_INLINE float exp2_fast(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x));
  return result;
}

// Reductions over each run of kLanes lanes. Every lane gets the same bits.
template <int kLanes = kWarpLanes, class T>
RIDGE_INLINE T warp_sum(T value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(kAllLanes, value, distance);
  return value;
}

template <int kLanes = kWarpLanes, class T>
RIDGE_INLINE T warp_max(T value) {
#pragma unroll
  for (int distance = kLanes / 2; distance > 0; distance /= 2) {
    value = max(value, __shfl_xor_sync(kAllLanes, value, distance));
  }
  return value;
}

// For values that are not negative, whose bits order as they do.
RIDGE_INLINE float warp_peak(float magnitude) {
#if RIDGE_AMPERE
  return __uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(magnitude)));
#else
  return warp_max(magnitude);
#endif
}

// Reduces over the block, for every thread. `within_warp` is a warp reduction whose neutral value is `neutral`.
template <class T, class Reduce>
RIDGE_INLINE T block_reduce(T value, T neutral, Reduce within_warp) {
  __shared__ T partial[kWarpLanes];
  value = within_warp(value);
  if (lane_index() == 0) partial[threadIdx.x / kWarpLanes] = value;
  __syncthreads();
  value = within_warp(lane_index() < warp_count() ? partial[lane_index()] : neutral);
  __syncthreads();
  return value;
}

template <class T>
RIDGE_INLINE T block_sum(T value) {
  return block_reduce(value, T{0}, [](T x) { return warp_sum(x); });
}

RIDGE_INLINE float block_max(float value) {
  return block_reduce(value, negative_infinity(), [](float x) { return warp_max(x); });
}

// The power of two that brings `peak` into [2^14, 2^15), so that f16 neither overflows nor runs out of digits.
struct HalfRange {
  float scale;
  float unscale;

  RIDGE_INLINE explicit HalfRange(float peak) {
    constexpr uint32_t kSmallestExponent = 48;  // leaves room to multiply `unscale` further
    const uint32_t exponent = max(__float_as_uint(peak) >> 23, kSmallestExponent);
    scale = __uint_as_float((2 * 127 + 14 - exponent) << 23);
    unscale = __uint_as_float((exponent - 14) << 23);
  }
};

RIDGE_INLINE float peak_of(float4 v) { return fmaxf(fmaxf(fabsf(v.x), fabsf(v.y)), fmaxf(fabsf(v.z), fabsf(v.w))); }
RIDGE_INLINE float squares_of(float4 v) { return fmaf(v.w, v.w, fmaf(v.z, v.z, fmaf(v.y, v.y, __fmul_rn(v.x, v.x)))); }
RIDGE_INLINE float4 operator*(float4 a, float4 b) { return {a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w}; }
RIDGE_INLINE float4 operator*(float4 a, float b) { return {a.x * b, a.y * b, a.z * b, a.w * b}; }
RIDGE_INLINE float4 operator+(float4 a, float4 b) { return {a.x + b.x, a.y + b.y, a.z + b.z, a.w + b.w}; }

// factor * sigmoid(x).
RIDGE_INLINE float times_sigmoid(float factor, float x) {
  return __fdividef(factor, 1.F + exp2_fast(fminf(-kLog2E * x, 120.F)));
}

// As graph::Gate defines it, for SiLU, the tanh GELU and the clamped swish. These alone are folded into a matrix's
// kernel, which repeats the code for every output that a lane holds.
RIDGE_INLINE float gate_product(GateKind kind, float x, float up) {
  if (kind == GateKind::kClampedSwish) {
    x = fminf(x, 7.F);
    return times_sigmoid(x, 1.702F * x) * (fminf(fmaxf(up, -7.F), 7.F) + 1.F);
  }
  return times_sigmoid(x, kind == GateKind::kSilu ? x : x * (1.5957691216F + 0.0713548163F * x * x)) * up;
}

// The same for every kind.
RIDGE_INLINE float any_gate_product(GateKind kind, float x, float up) {
  if (kind == GateKind::kGelu) return 0.5F * x * (1.F + erff(0.7071067812F * x)) * up;
  if (kind == GateKind::kSigmoid) return times_sigmoid(up, x);
  return kind == GateKind::kTanh ? tanhf(x) * up : gate_product(kind, x, up);
}

RIDGE_INLINE float activate(GateKind kind, float x) { return any_gate_product(kind, x, 1.F); }

// Counts one of `parties` arrivals at a counter that then returns to zero, and says whether it was the last. The last
// party sees what the others wrote before they arrived. One thread calls it for its party, between two barriers.
RIDGE_INLINE bool arrive_last(uint32_t* counter, int parties) {
  __threadfence();
  const bool last = atomicInc(counter, parties - 1) == static_cast<uint32_t>(parties - 1);
  if (last) __threadfence();
  return last;
}

}  // namespace ridge::backends::cuda
