#pragma once

#include "parameters.h"

// What the host passes to the kernels that attend. `head` is a padded head size: 64, 128, 256, 512 or kLatentHead.
//
// A layer's pool is [page][KV head][8 keys][K, V][64 columns][key][column] in f16, in 1 KB atoms with the 128-byte
// swizzle. A latent head has no V. Heads are padded with zeros, and the pool holds only finite numbers.
// In q8_0 each atom is packed: a byte for each of its values, 128 above the code, and then an f16 scale for each 32.
namespace ridge::backends::cuda {

inline constexpr int kLatentHead = 576;
inline constexpr int kChunkKeys = 16;
inline constexpr int kWarpQueries = 16;
inline constexpr int kDecodeWarps = 8;
inline constexpr int kFusedSpanRows = 16;  // the most whose keys attend_decode stores itself
inline constexpr int kBlendColumns = 4 * kWarpLanes;
inline constexpr int kDecodeEndingBytes = 32;
inline constexpr int kPackedAtomBytes = 544;

RIDGE_ANYWHERE constexpr int value_columns(int head) { return head == kLatentHead ? 512 : head; }
RIDGE_ANYWHERE constexpr int stored_heads(int head) { return head == kLatentHead ? 1 : 2; }
RIDGE_ANYWHERE constexpr int key_bytes(int head) { return stored_heads(head) * 2 * head; }  // in f16, with its value
RIDGE_ANYWHERE constexpr int packed_bytes(int f16_bytes) { return f16_bytes / 1024 * kPackedAtomBytes; }

// Warps that share a wide head's columns, and add up their scores.
RIDGE_ANYWHERE constexpr int decode_team_warps(int head) { return (value_columns(head) + 127) / 128; }
RIDGE_ANYWHERE constexpr int prefill_team_warps(int head) { return (value_columns(head) + 255) / 256; }

RIDGE_ANYWHERE constexpr int prefill_max_warps(int head, bool hopper) { return hopper && head <= 128 ? 12 : 8; }
// With a wide head, a whole page of scores would not fit in registers.
RIDGE_ANYWHERE constexpr int prefill_stage_keys(int head, bool hopper) {
  return head <= 128 ? kPageKeys : hopper ? 32 : 16;
}

// A team's slot holds a chunk in f16, and later its sums.
RIDGE_ANYWHERE constexpr int decode_slot_bytes(int head) { return kWarpQueries * 4 * value_columns(head); }
RIDGE_ANYWHERE constexpr int decode_head_bytes(int head) { return 2 * head + 16; }
// Floats that one split leaves for one head: its sum of values, then its largest score and its sum of weights.
RIDGE_ANYWHERE constexpr int decode_partial_floats(int head) { return value_columns(head) + 4; }

// Query m of a tile is head m % group of its row m / group.
struct alignas(16) AttentionTile : QueryTile {
  int32_t fresh;        // the first position of its sequence that this step stores
  int32_t end;          // and the one after the last
  int32_t rows_before;  // in the earlier tiles of its list
  int32_t unused;
};

enum HeadRole : int32_t { kQueryHead, kKeyHead, kValueHead };

struct HeadSource {
  Ptr<const float> values;
  Ptr<const float> gain;  // of a norm over the first `norm_columns`, which may be none
  int32_t row_stride, head_stride;
  int32_t norm_columns;
  float epsilon;
};

// Offsets in a decode block's shared memory, which starts with the teams' slots.
struct DecodeMemory {
  int32_t packed;    // each team's chunk in q8_0
  int32_t totals;    // each team's peaks and masses
  int32_t barriers;  // each team's
  int32_t ending;
  int32_t heads;  // the rotated queries, and then the step's keys and values
};

// The same for a prefill block, whose memory starts with the ring.
struct PrefillMemory {
  int32_t stages, stage_bytes;
  int32_t unpacked;  // a stage of q8_0, in f16
  int32_t scores;    // that the warps of a team give each other
  int32_t control;
};

struct AttentionParams {
  Ptr<BlockTimes> times;

  HeadSource sources[3];  // by HeadRole
  Ptr<float> output;
  Staged staged;           // if it has data, the output goes there instead: a blend of f16 values needs no scale
  Ptr<const float> sinks;  // may be null
  Ptr<const float> frequencies;
  Ptr<char> pool;
  Ptr<const RowInfo> rows;
  Ptr<const OutputInfo> selection;  // null unless the queries are those of the step's outputs
  Ptr<const int32_t> page_tables;   // from this cache's entry
  Ptr<const AttentionTile> tiles;
  Ptr<char> rotated_queries;  // f16 [row][head][padded column]
  Ptr<float> partials;        // [row of a short tile][head][split]
  Ptr<uint32_t> counters;
  int64_t page_bytes;
  int32_t key_group_bytes;  // of 8 keys in the pool
  int32_t packed;           // whether the pool is in q8_0
  int32_t row_count, output_stride;
  int32_t heads, kv_heads, head_dim, value_dim;
  int32_t group;           // query heads of a KV head
  uint32_t group_inverse;  // 2^31 / group + 1
  int32_t caches;
  int32_t window;  // INT32_MAX for none
  int32_t causal, gated, borrows;
  int32_t rope_first, rope_pairs, rope_adjacent;
  float rope_magnitude;
  float growth;
  int32_t growth_period;
  float scale_log2;
  uint32_t zero;
  int32_t fused;  // whether attend_decode stores its rows' keys and values; if not, they are stored before it

  int32_t block_queries, tile_blocks;  // a tile's queries of one KV head go to so many blocks
  int32_t store_warps, store_run;      // rotate_store: the warps of a row, and the heads of each
  PrefillMemory prefill;

  DecodeMemory decode;
  int32_t tile_rows;         // of the longest short tile
  int32_t jobs, splits;      // tiles times tile_blocks times KV heads, and the most blocks for each
  int32_t chunks_per_split;  // the fewest that are worth a block of their own
  int32_t shares_keys;       // whether several jobs read the same keys
  int32_t early_rounds;      // chunks of each team, after its first, that L2 is asked for before q exists
  int32_t blends_later;      // whether blend_splits follows
  int32_t hands_on;          // whether staged.data is a handoff, which attend_decode writes as well as `output`
};

inline constexpr int kBlendSharedBytes = kDecodeWarps * (kWarpLanes * 16 + 8);

struct BlendParams {
  AttentionParams attention;
  uint32_t items, head_items;  // runs of kBlendColumns: of all rows, and of one head
  int32_t partial_floats;
};

}  // namespace ridge::backends::cuda
