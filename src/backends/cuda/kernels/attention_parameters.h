#pragma once

#include "parameters.h"

// What the host passes to the kernels that attend.
namespace ridge::backends::cuda {

// A layer's pool is [page][KV head][8 keys][K, V][64 columns][key][column] in f16, in 1 KB atoms with the 128-byte
// swizzle. Heads are padded with zeros to 64, 128 or 256 columns, and the pool holds only finite numbers.
struct AttentionParams {
  Ptr<BlockTimes> times;

  Ptr<const float> q, k, v;
  Ptr<float> output;
  Staged staged;  // if it has data, the output goes there instead: a blend of f16 values needs no scale
  Ptr<const float> q_gain, k_gain;  // may be null
  Ptr<const float> frequencies;
  Ptr<char> pool;
  Ptr<const RowInfo> rows;
  Ptr<const int32_t> page_tables;  // from this cache's entry
  Ptr<const QueryTile> tiles;
  Ptr<char> rotated_queries;  // f16 [row][head][padded column]
  Ptr<float> partials;
  Ptr<uint32_t> counters;
  int64_t page_bytes;
  int32_t q_stride, kv_stride;
  int32_t heads, kv_heads, head_dim;
  int32_t caches;
  int32_t window;  // INT32_MAX for none
  int32_t rope_pairs, rope_adjacent;
  float rope_magnitude;
  float q_epsilon, k_epsilon;
  float scale_log2;
  uint32_t zero;
  int32_t stages;            // prefill
  int32_t jobs, splits;      // decode: rows times KV heads, and the most blocks for each
  int32_t chunks_per_split;  // decode: the fewest that are worth a block of their own
};

inline constexpr int kChunkKeys = 16;
inline constexpr int kDecodeMaxGroup = 16;

RIDGE_ANYWHERE constexpr int key_bytes(int padded_head) { return 2 * 2 * padded_head; }  // with its value
RIDGE_ANYWHERE constexpr int prefill_max_warps(int padded_head, bool hopper) {
  return hopper && padded_head <= 128 ? 12 : 8;
}
RIDGE_ANYWHERE constexpr int decode_max_warps(int padded_head) { return padded_head <= 128 ? 8 : 4; }
RIDGE_ANYWHERE constexpr int decode_head_bytes(int padded_head) { return 2 * padded_head + 16; }
RIDGE_ANYWHERE constexpr int decode_shared_bytes(int padded_head, int warps) {
  return warps * (kChunkKeys * key_bytes(padded_head) + kBarrierBytes + kDecodeMaxGroup * 8) +
         (kDecodeMaxGroup + 2) * decode_head_bytes(padded_head) + 16;
}
// Floats that one split leaves for one head: its sum of values, then its largest score and its sum of weights.
RIDGE_ANYWHERE constexpr int decode_partial_floats(int padded_head) { return padded_head + 4; }

}  // namespace ridge::backends::cuda
