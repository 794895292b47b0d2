#pragma once

#include "tensor_core.cuh"

// One instruction for each width of product up to 128 tokens, all into the first of the same 64 registers.
namespace ridge::backends::cuda {

#if RIDGE_HOPPER

// clang-format off
#define RIDGE_LIST_6 RIDGE_LIST_4 ",%16,%17,%18,%19,%20,%21,%22,%23"
#define RIDGE_LIST_10 RIDGE_LIST_8 ",%32,%33,%34,%35,%36,%37,%38,%39"
#define RIDGE_LIST_12 RIDGE_LIST_10 ",%40,%41,%42,%43,%44,%45,%46,%47"
#define RIDGE_LIST_14 RIDGE_LIST_12 ",%48,%49,%50,%51,%52,%53,%54,%55"
#define RIDGE_WIDTH(groups, n)         \
  if constexpr (kGroups == groups)     \
    RIDGE_WGMMA(n, RIDGE_LIST_##groups, "{%64,%65,%66,%67}, %68, 1, 1, 1, %69", RIDGE_SUMS_8(0), RIDGE_SUMS_8(8))

template <int kGroups>
RIDGE_INLINE void wgmma_first(Sums (&d)[16], const Fragment& a, uint64_t b) {
  constexpr int kTransposed = 0;
  RIDGE_WIDTH(2, 16);
  RIDGE_WIDTH(4, 32);
  RIDGE_WIDTH(6, 48);
  RIDGE_WIDTH(8, 64);
  RIDGE_WIDTH(10, 80);
  RIDGE_WIDTH(12, 96);
  RIDGE_WIDTH(14, 112);
  RIDGE_WIDTH(16, 128);
}
// clang-format on

#endif

// As warpgroup_multiply, for a slice of staged tokens and the first kGroups groups of the sums. On Hopper it
// only starts the product, and the caller waits for it.
template <int kGroups, int kAllGroups>
RIDGE_INLINE void multiply_first(Sums (&sums)[kAllGroups], Fragment (&a)[kSliceSteps], const char* b) {
  constexpr int kGroupBytes = 8 * kHalfTokenBytes;
#if RIDGE_HOPPER
  constexpr uint64_t kLayout = 1ULL << 62 | uint64_t{kGroupBytes / 16} << 32 | uint64_t{kAtomBytes / 16} << 16;
  const uint32_t start = (shared_address(b) & 0x3ffff) / 16;
  pin(a);
  pin(sums);
  asm volatile("wgmma.fence.sync.aligned;" ::: "memory");
#pragma unroll
  for (int step = 0; step < kSliceSteps; ++step) {
    wgmma_first<kGroups>(sums, a[step], kLayout + (start + (step / 4 * kAtomBytes + step % 4 * 32) / 16));
  }
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
#else
  warp_multiply<RowsAre::kColumns, kGroupBytes>(reinterpret_cast<Sums(&)[kGroups]>(sums), a, b);
#endif
}

}  // namespace ridge::backends::cuda
