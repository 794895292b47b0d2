// rotate_store_N: a few warps normalise and rotate one row's heads of one KV group. They leave the queries for
// attend_prefill, and put the key and the value in the cache. Memory bounds it, or latency when the rows are few.

#include "attention.cuh"
#include "head_rotation.cuh"

namespace ridge::backends::cuda {
namespace {

// Stores eight values in q8_0, where f16 would have them at `offset`. Four lanes share a scale.
RIDGE_INLINE void store_packed(char* keys, int offset, uint4 halves, bool stores) {
  constexpr float kLargestScale = 515.5F;  // 127 times the next would overflow f16
  const float2 pairs[] = {__half22float2(halves_of(halves.x)), __half22float2(halves_of(halves.y)),
                          __half22float2(halves_of(halves.z)), __half22float2(halves_of(halves.w))};
  float peak = 0;
#pragma unroll
  for (const float2& pair : pairs) peak = fmaxf(peak, fmaxf(fabsf(pair.x), fabsf(pair.y)));
  const half scale = __float2half_rn(fminf(warp_max<4>(peak) * (1.F / 127), kLargestScale));
  const float inverse = __half2float(scale) > 0 ? __fdividef(1.F, __half2float(scale)) : 0;
  const auto code = [&](float value) { return __float2int_rn(fminf(fmaxf(value * inverse, -127), 127)) + 128U; };
  const auto four = [&](float2 a, float2 b) { return code(a.x) | code(a.y) << 8 | code(b.x) << 16 | code(b.y) << 24; };
  if (!stores) return;
  char* atom = keys + offset / kAtomBytes * kPackedAtomBytes;
  at<uint2>(atom, offset % kAtomBytes / 2) = {four(pairs[0], pairs[1]), four(pairs[2], pairs[3])};
  if (lane_index() % 4 == 0) at<half>(atom, kAtomBytes / 2 + offset % kAtomBytes / 64 * 2) = scale;
}

// For rotate_heads: the queries come first, and then the key and the value.
template <int kHead>
struct RowHeads {
  const AttentionParams& p;
  int row, position, kv_head;
  int queries;
  char* keys;    // the row's group of 8 in the cache
  char* halves;  // the warp's own shared memory

  RIDGE_INLINE HeadTask task(int index) const {
    if (index < queries) return {kQueryHead, row, position, kv_head * p.group + index};
    return {index == queries ? kKeyHead : kValueHead, row, position, kv_head};
  }
  RIDGE_INLINE void ready() const {}
  RIDGE_INLINE char* place(int /*index*/) const { return halves; }

  RIDGE_INLINE void finish(int index) const {
    constexpr int kUnits = kHead / 8;
    char* rotated = p.rotated_queries + (int64_t{row} * p.heads + kv_head * p.group + index) * 2 * kHead;
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < kUnits; first += kWarpLanes) {
      const int unit = min(first + lane_index(), kUnits - 1);
      const bool stores = unit == first + lane_index();
      const uint4 eight = read<uint4>(halves, 16 * unit);
      const int offset = (index - queries) * kValueOffset<kHead> + swizzled(position % 8, unit, 0);
      if (index >= queries && p.packed) {
        store_packed(keys, offset, eight, stores);
      } else if (stores) {
        (index < queries ? at<uint4>(rotated, 16 * unit) : at<uint4>(keys, offset)) = eight;
      }
    }
    __syncwarp();
  }
};

// The grid's warps are [row][KV head][store_warps], and may be more than that.
template <int kHead>
RIDGE_INLINE void rotate_store(const AttentionParams& p) {
  start_next_kernel();
  const int warp = warp_index();
  const uint32_t index = blockIdx.x * warp_count() + warp, group = index / p.store_warps;
  const int row = group / p.kv_heads, kv_head = group % p.kv_heads;
  if (row >= p.row_count) return wait_for_inputs();
  const bool selected = p.selection != nullptr;
  const RowInfo info = p.rows[selected ? p.selection[row].row : row];
  const int queries = info.alone && !selected ? 0 : p.group;
  const bool stores = !p.borrows && !(info.alone && p.fused);
  char* keys = stores ? cache_at(p, info.page_table, kv_head, info.position) : nullptr;
  rotate_heads<kHead>(p, index % p.store_warps, p.store_warps, queries + (stores ? stored_heads(kHead) : 0),
                      RowHeads<kHead>{p, row, info.position, kv_head, queries, keys, shared_memory + warp * 2 * kHead});
}

}  // namespace

#define RIDGE_STORE(head)                                                          \
  extern "C" __global__ void __launch_bounds__(kRowThreads, rotating_blocks(head)) \
      rotate_store_##head(const __grid_constant__ AttentionParams p) {             \
    rotate_store<head>(p);                                                         \
  }
RIDGE_STORE(64)
RIDGE_STORE(128)
RIDGE_STORE(256)
RIDGE_STORE(512)
RIDGE_STORE(576)

}  // namespace ridge::backends::cuda
