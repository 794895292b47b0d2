// rotate_store_N: a warp normalises and rotates a run of one row's heads. It leaves the queries for attend_prefill, and
// puts the keys and the values in the cache. Memory bounds it, or latency when the rows are few.

#include "attention.cuh"
#include "head_rotation.cuh"

namespace ridge::backends::cuda {
namespace {

// Stores eight values in q8_0, where f16 would have them at `offset`. Four lanes share a scale.
RIDGE_INLINE void store_packed(char* keys, uint32_t offset, uint4 halves, bool stores) {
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

// For rotate_heads: the queries come first, and then the keys, and then the values.
template <int kHead>
struct RowHeads {
  const AttentionParams& p;
  int row, position;
  int queries;
  char* keys;    // the row's group of 8 in the cache, of the first KV head
  char* halves;  // the warp's own shared memory

  RIDGE_INLINE HeadTask task(int index) const {
    if (index < queries) return {kQueryHead, row, position, index};
    const bool is_key = index < queries + p.kv_heads;
    return {is_key ? kKeyHead : kValueHead, row, position, index - queries - (is_key ? 0 : p.kv_heads)};
  }
  RIDGE_INLINE void ready() const {}
  RIDGE_INLINE char* place(int /*index*/) const { return halves; }

  RIDGE_INLINE void finish(int index) const {
    constexpr int kUnits = kHead / 8;
    const HeadTask head = task(index);
    const bool is_query = head.role == kQueryHead;
    char* to = is_query ? p.rotated_queries + (int64_t{row} * p.heads + index) * 2 * kHead
                        : keys + head.head * (kPageKeys / 8) * p.key_group_bytes;
    __syncwarp();
#pragma unroll 1
    for (int first = 0; first < kUnits; first += kWarpLanes) {
      const uint32_t unit = min(first + lane_index(), kUnits - 1);
      const bool stores = unit == first + lane_index();
      const uint4 eight = read<uint4>(halves, 16 * unit);
      const uint32_t in_cache = unit / 8 * kAtomBytes + position % 8U * 128 + (unit ^ position) % 8 * 16;
      const uint32_t offset = is_query ? 16 * unit : (head.role == kValueHead ? kValueOffset<kHead> : 0) + in_cache;
      if (!is_query && p.packed) {
        store_packed(to, offset, eight, stores);
      } else if (stores) {
        at<uint4>(to, offset) = eight;
      }
    }
    __syncwarp();
  }
};

// The grid's warps are [row][store_warps], and may be more than that.
template <int kHead>
RIDGE_INLINE void rotate_store(const AttentionParams& p) {
  start_next_kernel();
  const int warp = warp_index();
  const uint32_t index = blockIdx.x * warp_count() + warp;
  const int row = index / p.store_warps;
  if (row >= p.row_count) return wait_for_inputs();
  const bool selected = p.selection != nullptr;
  const RowInfo info = p.rows[selected ? p.selection[row].row : row];
  const int queries = info.alone && !selected ? 0 : p.heads;
  const bool stores = !p.borrows && !(info.alone && p.fused);
  char* keys = stores ? cache_at(p, info.page_table, 0, info.position) : nullptr;
  const int heads = queries + (stores ? stored_heads(kHead) * p.kv_heads : 0);
  const int first = index % p.store_warps * p.store_run;
  rotate_heads<kHead>(p, first, 1, min(first + p.store_run, heads),
                      RowHeads<kHead>{p, row, info.position, queries, keys, shared_memory + warp * 2 * kHead});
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
