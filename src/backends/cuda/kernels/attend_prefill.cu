// attend_prefill_N: one block attends for consecutive queries of a tile that share a KV head, so each key is read once
// for them all. A warp has 16 queries, and up to 256 columns of them: two warps share a wider head. The tensor cores
// and the exponentials bound it, and for the widest heads, L2.

#include "attention.cuh"

namespace ridge::backends::cuda {
namespace {

template <int kHead>
class PrefillBlock {
 public:
  RIDGE_INLINE explicit PrefillBlock(const AttentionParams& p)
      : p_(p), tile_(p.tiles[blockIdx.z]), kv_head_(blockIdx.x), warp_(warp_index()) {
    begin_ = (gridDim.y - 1 - blockIdx.y) * p.block_queries;
    end_ = min(begin_ + p.block_queries, tile_.rows * p.group);
  }

  RIDGE_INLINE void run() {
    if (begin_ >= end_) return wait_for_inputs();
    const int first_position = position_of(begin_), last_position = position_of(end_ - 1);
    const int first_key = max(first_position - p_.window + 1, 0) / kKeys * kKeys;
    const auto keys_at = [&](int key) -> const char* {
      return key <= last_position ? cache_at(p_, tile_.page_table, kv_head_, key) : nullptr;
    };
    const int stages = p_.prefill.stages;
    StageRing<kStageBytes> ring(stages, p_.prefill.control, p_.prefill.stage_bytes);

    wait_for_inputs();
#pragma unroll 1
    for (int stage = 0; stage < stages; ++stage) {
      if (const char* keys = keys_at(first_key + stage * kKeys)) ring.fill(stage, keys);
    }
    const int position[2] = {position_of(query(0)), position_of(query(1))};
    Queries queries(*this);
    if (!kReloadsQueries) queries.load();

    RunningAttention<kColumns> running;
#pragma unroll 1
    for (int key = first_key; key <= last_position; key += kKeys) {
      const char* next = keys_at(key + stages * kKeys);
      const char* keys = ring.acquire();
      if (p_.packed) keys = unpack(keys);
      Sums scores[kKeys / 8] = {};
      if (kReloadsQueries) queries.load();
      score(scores, queries, keys);
      if (key + kKeys - 1 > first_position || last_position - key >= p_.window) {
        running.hide(scores, key, position, p_.window);
      }
      Fragment weights[kKeys / 16];
      running.weigh(scores, p_.scale_log2, weights);
      warpgroup_multiply<RowsAre::kTerms, kGroupBytes>(running.values, weights,
                                                       keys + kValueOffset<kHead> + own_atoms());
      ring.release(next != nullptr, next);
    }
    store(running);
  }

 private:
  static constexpr bool kLatent = kHead == kLatentHead;
  static constexpr int kTeamWarps = prefill_team_warps(kHead);
  static constexpr int kColumns = value_columns(kHead) / kTeamWarps;  // of a warp
  static constexpr int kKeys = prefill_stage_keys(kHead, RIDGE_HOPPER);
  static constexpr int kStageBytes = kKeys * key_bytes(kHead);
  static constexpr int kGroupBytes = kKeyGroupBytes<kHead>;
  // Turing has no room to keep wide queries in registers, nor Ampere latent ones.
  static constexpr bool kReloadsQueries = (!RIDGE_AMPERE && kHead > 128) || (!RIDGE_HOPPER && kLatent);

  // The members of a team are in different warpgroups.
  RIDGE_INLINE int team() const { return kTeamWarps == 1 ? warp_ : warp_ % 4; }
  RIDGE_INLINE int member() const { return kTeamWarps == 1 ? 0 : warp_ / 4; }
  RIDGE_INLINE int own_atoms() const { return member() * kColumns / 64 * kAtomBytes; }
  // A lane has two, which may be past the block's last.
  RIDGE_INLINE int query(int i) const { return begin_ + team() * kWarpQueries + lane_index() / 4 + 8 * i; }
  RIDGE_INLINE QueryPlace place_of(int query) const { return {p_, kv_head_, min(query, end_ - 1)}; }
  // The last key that it sees.
  RIDGE_INLINE int position_of(int query) const {
    return p_.causal ? tile_.position + place_of(query).row : tile_.end - 1;
  }

  struct Queries {
    Fragment own[kColumns / 16];
    Fragment tail[2];  // a warp's half of the columns past a latent key's value
    const uint32_t* rotated[2];
    int tail_offset;

    RIDGE_INLINE explicit Queries(const PrefillBlock& block)
        : tail_offset((value_columns(kHead) + block.member() * (32 - kColumns)) / 2) {
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const QueryPlace place = block.place_of(block.query(i));
        const int64_t head = int64_t{block.tile_.first_row + place.row} * block.p_.heads + place.head;
        rotated[i] = reinterpret_cast<const uint32_t*>(block.p_.rotated_queries) + head * (kHead / 2) +
                     block.member() * kColumns / 2 + lane_index() % 4;
      }
    }

    template <int kSteps>
    RIDGE_INLINE void load(Fragment (&to)[kSteps], int offset) const {
#pragma unroll
      for (int step = 0; step < kSteps; ++step) {
#pragma unroll
        for (int i = 0; i < 4; ++i) to[step][i] = __ldca(rotated[i % 2] + offset + 8 * step + i / 2 * 4);
      }
    }

    RIDGE_INLINE void load() {
      load(own, 0);
      if (kLatent) load(tail, tail_offset);
    }
  };

  RIDGE_INLINE const char* unpack(const char* stage) const {
    char* halves = shared_memory + p_.prefill.unpacked;
    __syncthreads();
    unpack_atoms<kHead <= 128 ? 2 : 1>(stage, halves, kStageBytes / kAtomBytes, threadIdx.x, blockDim.x);
    finish_reading();
    __syncthreads();
    return halves;
  }

  RIDGE_INLINE void score(Sums (&scores)[kKeys / 8], Queries& queries, const char* keys) const {
    keep_across_loop(queries.own, p_.zero);
    warpgroup_multiply<RowsAre::kColumns, kGroupBytes>(scores, queries.own, keys + own_atoms());
    if constexpr (kLatent) {
#if RIDGE_HOPPER
      keep_across_loop(queries.tail, p_.zero);
      const int offset = value_columns(kHead) / 64 * kAtomBytes + 64 * member();
      warpgroup_multiply<RowsAre::kColumns, kGroupBytes>(scores, queries.tail, keys + offset);
#else
#pragma unroll
      for (int step = 0; step < 2; ++step) add_latent_tail(scores, queries.tail[step], keys, 2 * member() + step);
#endif
    }
    if constexpr (kTeamWarps > 1) {
      constexpr int kWarpBytes = kWarpQueries * kKeys * 4;
      char* places = shared_memory + p_.prefill.scores + team() * kTeamWarps * kWarpBytes;
      add_team_scores<kTeamWarps>(scores, team(), member(), places, kWarpBytes);
      sync_team<kTeamWarps>(team());
    }
  }

  RIDGE_INLINE void store(RunningAttention<kColumns>& running) const {
    const int first_column = member() * kColumns + lane_index() % 4 * 2;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      float mass = warp_sum<4>(running.mass[i]);
      if (query(i) >= end_) continue;
      const QueryPlace place = place_of(query(i));
      const int row = tile_.first_row + place.row;
      if (p_.sinks != nullptr) mass += exp2_fast(fmaf(__ldg(p_.sinks + place.head), kLog2E, -running.peak[i]));
      const float factor = __frcp_rn(mass);
      if (!kLatent && p_.gated) gate(running.values, i, gates_of(p_, row, place.head), first_column);
      const auto pair = [&](int column) {
        const Sums& v = running.values[column / 8];
        return float2{v[2 * i] * factor, v[2 * i + 1] * factor};
      };
      if (p_.staged.data != nullptr) {
        store_staged(row, place.head, first_column, pair);
        continue;
      }
      float* to = plain_output(p_, row, place.head, first_column);
#pragma unroll
      for (int column = 0; column < kColumns; column += 8) {
        if (first_column + column < p_.value_dim) *reinterpret_cast<float2*>(to + column) = pair(column);
      }
    }
  }

  // For heads with no padding. Pairs that are 32 columns apart lie side by side in a staged slice.
  template <class PairAt>
  RIDGE_INLINE void store_staged(int row, int head, int first_column, PairAt pair_at) const {
    const auto halves = [&](int column) { return pack_halves(pair_at(column).x, pair_at(column).y); };
#pragma unroll
    for (int unit = 0; unit < (kColumns + kSliceColumns - 1) / kSliceColumns * 4; ++unit) {
      const int column = unit / 4 * kSliceColumns + unit % 4 * 8;
      uint32_t* to = staged_output(p_, row, head, first_column + column);
      if constexpr (kColumns < kSliceColumns) {
        *reinterpret_cast<uint2*>(to) = {halves(column), halves(column + 32)};
      } else {
        *reinterpret_cast<uint4*>(to) = {halves(column), halves(column + 32), halves(column + 64), halves(column + 96)};
      }
    }
  }

  RIDGE_INLINE void gate(Sums (&values)[kColumns / 8], int i, const float* gates, int first_column) const {
#pragma unroll
    for (int columns = 0; columns < kColumns / 8; ++columns) {
      const int column = min(first_column + 8 * columns, p_.value_dim - 2);
      const float2 pair = __ldcg(reinterpret_cast<const float2*>(gates + column));
      Sums& v = values[columns];
      v[2 * i] = times_sigmoid(v[2 * i], pair.x);
      v[2 * i + 1] = times_sigmoid(v[2 * i + 1], pair.y);
    }
  }

  const AttentionParams& p_;
  AttentionTile tile_;
  int kv_head_, warp_;
  int begin_, end_;  // the block's queries in the tile
};

}  // namespace

// The grid is [tile][block of the tile, the deepest first][KV head].
#define RIDGE_PREFILL(head)                                                                           \
  extern "C" __global__ void __launch_bounds__(prefill_max_warps(head, RIDGE_HOPPER) * kWarpLanes, 1) \
      attend_prefill_##head(const __grid_constant__ AttentionParams p) {                              \
    start_next_kernel();                                                                              \
    PrefillBlock<head>(p).run();                                                                      \
  }
RIDGE_PREFILL(64)
RIDGE_PREFILL(128)
RIDGE_PREFILL(256)
RIDGE_PREFILL(512)
RIDGE_PREFILL(576)

}  // namespace ridge::backends::cuda
