// attend_decode_N: one block serves one split of one KV head's keys, for up to 16 queries of a short tile. It rotates
// them, and where it can, it also rotates and stores the step's own keys and values. A team of warps takes chunks of 16
// keys, a warp for each 128 columns, and fetches its first before q exists. Latency bounds it at first, and memory at
// depth.
// blend_splits: adds up the splits where they are too many for the one block that ends last.

#include "head_rotation.cuh"
#include "split_attention.cuh"

namespace ridge::backends::cuda {
namespace {

// What a block needs again once its sums are made. It waits in shared memory, since the sums take every register.
struct alignas(16) Ending {
  int first_row, rows_before, kv_head, first_query;
  int split, splits, busy_teams;
  int is_last;
};
static_assert(sizeof(Ending) == kDecodeEndingBytes);

template <int kHead>
class DecodeBlock {
 public:
  RIDGE_INLINE explicit DecodeBlock(const AttentionParams& p)
      : p_(p), split_(blockIdx.x / p.jobs), warp_(warp_index()) {
    const uint32_t job = blockIdx.x % p.jobs, part = job / p.kv_heads;
    kv_head_ = job % p.kv_heads;
    tile_ = p.tiles[part / p.tile_blocks];
    first_query_ = part % p.tile_blocks * p.block_queries;
    queries_ = min(p.block_queries, tile_.rows * p.group - first_query_);
    const KeySplits splits(p, tile_);
    splits_ = splits.count;
    begin_ = splits.first + split_ * splits.share;
    end_ = min(begin_ + splits.share, splits.end);
    chunk_ = begin_ + team();
    if ((chunk_ + 1) * kChunkKeys <= tile_.position - p.window + 1) chunk_ += teams();
  }

  RIDGE_INLINE void run() {
    if (split_ >= splits_ || queries_ <= 0) return wait_for_inputs();  // it only holds this SM's place in the chain
    mark(p_.times, Moment::kStarted);
    if (threadIdx.x == 0) {
      ending() = {tile_.first_row, tile_.rows_before,          kv_head_, first_query_, split_,
                  splits_,         min(teams(), end_ - begin_)};
    }
    if (team_thread() == 0) barrier().init(kTeamThreads);
    sync();
    keys_ = chunk_at(chunk_);
    if (!awaits_keys()) fetch();
    if (member() == 0) ask_for_later_chunks();
    if (p_.sinks != nullptr && warp_ == 0) {
      prefetch_to_l2(reinterpret_cast<const char*>(p_.sinks), (p_.heads + 3) / 4 * 16);
    }
    const int fresh_keys = p_.fused && is_fresh(end_ - 1) ? tile_end() - tile_.fresh : 0;
    rotate_heads<kHead>(p_, warp_, warp_count(), queries_ + fresh_keys * kStoredHeads, *this);
    __syncthreads();
    mark(p_.times, Moment::kInputStaged);
    if (begin_ + team() < end_) attend();
    __syncthreads();
    mark(p_.times, Moment::kSummed);
    const Ending kept = ending();
    blend_teams(kept);
    if (kept.splits > 1 && !p_.blends_later) blend_splits(kept);
    mark(p_.times, Moment::kEnded);
  }

  // For rotate_heads. The queries come first, and then each fresh key with its value.
  RIDGE_INLINE HeadTask task(int index) const {
    if (index < queries_) {
      const QueryPlace query(p_, kv_head_, first_query_ + index);
      return {kQueryHead, tile_.first_row + query.row, tile_.position + query.row, query.head};
    }
    const uint32_t stored = index - queries_;
    const int position = tile_.fresh + stored / kStoredHeads;
    return {stored % kStoredHeads == 0 ? kKeyHead : kValueHead, tile_.first_row + position - tile_.position, position,
            kv_head_};
  }
  RIDGE_INLINE void ready() const {
    mark(p_.times, Moment::kInputReady);
    if (awaits_keys()) fetch_whole();
  }
  RIDGE_INLINE char* place(int index) const {
    return shared_memory + p_.decode.heads + index * decode_head_bytes(kHead);
  }
  RIDGE_INLINE void finish(int /*index*/) const {}

 private:
  static constexpr int kTeamWarps = decode_team_warps(kHead), kTeamThreads = kTeamWarps * kWarpLanes;
  static constexpr int kStoredHeads = stored_heads(kHead);
  static constexpr int kColumns = value_columns(kHead) / kTeamWarps;  // of a warp
  static constexpr int kChunkBytes = kChunkKeys * key_bytes(kHead);
  static constexpr int kQuads = value_columns(kHead) / 4;

  RIDGE_INLINE int team() const { return static_cast<uint32_t>(warp_) / kTeamWarps; }
  RIDGE_INLINE int member() const { return static_cast<uint32_t>(warp_) % kTeamWarps; }
  RIDGE_INLINE static int teams() { return blockDim.x / kTeamThreads; }
  // It seems to change with the chunk. Otherwise ptxas would keep every address of the rarer paths across the loop.
  RIDGE_INLINE uint32_t team_thread() const { return (threadIdx.x + (chunk_ & p_.zero)) % kTeamThreads; }
  RIDGE_INLINE void sync() const { sync_team<kTeamWarps>(team()); }

  RIDGE_INLINE static char* slot(int team) { return shared_memory + team * decode_slot_bytes(kHead); }
  RIDGE_INLINE char* packed_slot() const {
    return shared_memory + p_.decode.packed + team() * packed_bytes(kChunkBytes);
  }
  RIDGE_INLINE char* totals(int team) const { return shared_memory + p_.decode.totals + team * kWarpQueries * 8; }
  RIDGE_INLINE Ending& ending() const { return at<Ending>(shared_memory, p_.decode.ending); }
  RIDGE_INLINE CopyBarrier barrier() const {
    return CopyBarrier(shared_memory + p_.decode.barriers + team() * kBarrierBytes);
  }

  // Where four sums of a query lie in a slot. The twist spreads a store's eight queries over the banks.
  RIDGE_INLINE static int sums_offset(int query, int quad) { return 16 * (query * kQuads + (quad ^ query % 4 * 2)); }

  RIDGE_INLINE int tile_end() const { return tile_.position + tile_.rows; }
  // Whether this step adds to the chunk.
  RIDGE_INLINE bool is_fresh(int chunk) const { return (chunk + 1) * kChunkKeys > tile_.fresh; }
  RIDGE_INLINE bool awaits_keys() const { return !p_.fused && is_fresh(chunk_); }
  RIDGE_INLINE bool completes_chunk() const { return p_.fused && is_fresh(chunk_); }
  RIDGE_INLINE int pool_chunk_bytes() const { return kChunkKeys / 8 * p_.key_group_bytes; }

  RIDGE_INLINE char* chunk_at(int chunk) const {
    return chunk < end_ ? cache_at(p_, tile_.page_table, kv_head_, chunk * kChunkKeys) : nullptr;
  }

  RIDGE_INLINE void fetch_whole() const {
    if (keys_ == nullptr) return;
    barrier().copy(p_.packed ? packed_slot() : slot(team()), keys_, pool_chunk_bytes(),
                   p_.shares_keys ? Reuse::kShared : Reuse::kOnce, team_thread(), kTeamThreads);
  }

  // Once q exists, the next kernel's weights fill the queue to memory.
  RIDGE_INLINE void ask_for_later_chunks() const {
#pragma unroll 1
    for (int round = 1; round <= p_.early_rounds; ++round) {
      const char* keys = chunk_at(chunk_ + round * teams());
      if (keys == nullptr) return;
      prefetch_to_l2(keys, pool_chunk_bytes());
    }
  }

  // Takes zeros for the keys of this step, which another block may be storing.
  RIDGE_INLINE void fetch_older_keys() const {
    constexpr int kUnits = kChunkBytes / 16 / kTeamThreads, kUnrolled = RIDGE_AMPERE ? kUnits : 4;
    const int older = tile_.fresh - chunk_ * kChunkKeys;
    const uint32_t own = 16 * team_thread();
    char* to = slot(team()) + own;
    const char* from = keys_ + own;
#pragma unroll kUnrolled
    for (int i = 0; i < kUnits; ++i) {
      const int step = 16 * i * kTeamThreads;
      const int key = (own + step >= kKeyGroupBytes<kHead> ? 8 : 0) + (own + step % kAtomBytes) / 128 % 8;
#if RIDGE_AMPERE
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to) + step), "l"(from + step),
                   "r"(key < older ? 16 : 0)
                   : "memory");
#else
      at<uint4>(to, step) = key < older ? __ldcg(reinterpret_cast<const uint4*>(from + step)) : uint4{};
#endif
    }
  }

  RIDGE_INLINE void fetch() const {
    if (keys_ != nullptr && completes_chunk()) return fetch_older_keys();
    fetch_whole();
  }

  // Puts the step's keys and values into the copy of their chunk. One block of their tile also puts them in the cache.
  RIDGE_INLINE void complete_chunk() const {
    constexpr int kHeadUnits = kHead / 8;
#if RIDGE_AMPERE
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    sync();
    const int first = max(tile_.fresh, chunk_ * kChunkKeys), end = min(tile_end(), (chunk_ + 1) * kChunkKeys);
#pragma unroll 1
    for (uint32_t item = team_thread(); item < (end - first) * kStoredHeads * kHeadUnits; item += kTeamThreads) {
      const uint32_t position = first + item / (kStoredHeads * kHeadUnits), unit = item % (kStoredHeads * kHeadUnits);
      const char* head = place(queries_ + (first - tile_.fresh) * kStoredHeads + item / kHeadUnits);
      const uint4 halves = read<uint4>(head, item % kHeadUnits * 16);
      const int offset = swizzled(position % kChunkKeys, unit, kKeyGroupBytes<kHead>);
      at<uint4>(slot(team()), offset) = halves;
      if (first_query_ == 0 && position >= tile_.position) at<uint4>(keys_, offset) = halves;
    }
    sync();
  }

  RIDGE_INLINE void score(Sums (&scores)[2], uint32_t query_row) const {
    char* keys = slot(team());
    const int first_atom = member() * kColumns / 64;
#pragma unroll
    for (int i = 0; i < kColumns / 64; ++i) {
      const int atom = first_atom + i;
      Fragment queries[4];
#pragma unroll
      for (int step = 0; step < 4; ++step) load_matrices(queries[step], query_row + 128 * atom + 32 * step);
      warp_multiply<RowsAre::kColumns, kKeyGroupBytes<kHead>>(scores, queries, keys + atom * kAtomBytes);
    }
    if constexpr (kHead == kLatentHead) {
      Fragment queries;
      load_matrices(queries, query_row + 2 * value_columns(kHead) + 32 * member());
      add_latent_tail(scores, queries, keys, member());
      add_team_scores<kTeamWarps>(scores, team(), member(), keys + kChunkBytes, kAtomBytes);
    } else if constexpr (kTeamWarps > 1) {
      __syncwarp();  // a warp's scores take the place of the keys that it alone reads
      add_team_scores<kTeamWarps>(scores, team(), member(), keys, kColumns / 64 * kAtomBytes);
    }
  }

  RIDGE_INLINE void attend() {
    const int lane = lane_index();
    const uint32_t query_row = shared_address(place(min(lane % 16, queries_ - 1))) + lane / 16 * 16;
    int position[2];
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      position[i] = tile_.position + QueryPlace(p_, 0, first_query_ + min(lane / 4 + 8 * i, queries_ - 1)).row;
    }
    RunningAttention<kColumns> running;

#pragma unroll 1
    for (int phase = 0; keys_ != nullptr; phase ^= 1) {
      const int first_key = chunk_ * kChunkKeys;
      char* next = chunk_at(chunk_ + teams());
      if (completes_chunk()) {
        complete_chunk();
      } else {
        barrier().wait(phase);
        if (!RIDGE_AMPERE) sync();
      }
      chunk_ += teams(), keys_ = next;
      if (p_.packed) {
        unpack_atoms<4>(packed_slot(), slot(team()), kChunkBytes / kAtomBytes, team_thread(), kTeamThreads);
        release();
        fetch_whole();
      }
      Sums scores[kChunkKeys / 8] = {};
      score(scores, query_row);
      running.hide(scores, first_key, position, p_.window);
      Fragment weights[1];
      running.weigh(scores, p_.scale_log2, weights);
      const char* values = slot(team()) + kValueOffset<kHead> + member() * kColumns / 64 * kAtomBytes;
      warp_multiply<RowsAre::kTerms, kKeyGroupBytes<kHead>>(running.values, weights, values);
      if (keys_ == nullptr) break;
      if (p_.packed) {
        sync();
      } else {
        release();
        fetch();
      }
    }
    sync();
    leave_sums(running);
  }

  RIDGE_INLINE void release() const {
    finish_reading();
    if (kTeamWarps > 1) sync();
  }

  RIDGE_INLINE void leave_sums(const RunningAttention<kColumns>& running) const {
    const int lane = lane_index();
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const float mass = warp_sum<4>(running.mass[i]);
      const int query = lane / 4 + 8 * i;
      if (query >= queries_) continue;
      if (lane % 4 == 0 && member() == 0) at<float2>(totals(team()), 8 * query) = {running.peak[i], mass};
      char* sums = slot(team()) + member() * kColumns * 4 + lane % 2 * 8;
#pragma unroll
      for (int columns = 0; columns < kColumns / 8; ++columns) {
        const Sums& v = running.values[columns];
        at<float2>(sums, sums_offset(query, 2 * columns + lane % 4 / 2)) = {v[2 * i], v[2 * i + 1]};
      }
    }
  }

  RIDGE_INLINE OutputQuad output_quad(const Ending& e, uint32_t item) const {
    const QueryPlace query(p_, e.kv_head, e.first_query + item / kQuads);
    return {p_,         e.first_row + query.row,         e.rows_before + query.row,
            query.head, static_cast<int>(item % kQuads), decode_partial_floats(kHead)};
  }

  RIDGE_INLINE void blend_teams(const Ending& e) const {
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < queries_ * kQuads; item += blockDim.x) {
      OutputQuad output = output_quad(e, item);
      if (output.is_padding()) continue;
      if (e.splits == 1) output.prepare();
      const int query = item / kQuads;
      Blend blend;
      blend.add<kDecodeWarps / kTeamWarps>(e.busy_teams, [&](int team) {
        return Term{read<float4>(slot(team), sums_offset(query, item % kQuads)), read<float2>(totals(team), 8 * query)};
      });
      e.splits == 1 ? output.store(blend) : output.store_partial(e.split, blend);
    }
  }

  // The block that ends last blends all the splits.
  RIDGE_INLINE void blend_splits(const Ending& e) const {
    int& last = ending().is_last;
    const QueryPlace first(p_, e.kv_head, e.first_query);
    uint32_t* counter = p_.counters + (e.rows_before + first.row) * p_.heads + first.head;
    __syncthreads();
    if (threadIdx.x == 0) last = arrive_last(counter, e.splits);
    __syncthreads();
    if (!last) return;
#pragma unroll 1
    for (uint32_t item = threadIdx.x; item < queries_ * kQuads; item += blockDim.x) {
      OutputQuad output = output_quad(e, item);
      if (output.is_padding()) continue;
      output.prepare();
      output.store(output.blend_partials<1>(0, e.splits));
    }
  }

  const AttentionParams& p_;
  int split_, warp_, kv_head_;
  AttentionTile tile_;
  int first_query_, queries_;
  int splits_;
  int begin_, end_;  // this split's chunks
  int chunk_;        // the team's next
  char* keys_;       // its place in the cache; null if there is none
};

}  // namespace

// The grid is [split][tile][block of the tile][KV head], and may have more blocks than that.
#define RIDGE_DECODE(head)                                                                      \
  extern "C" __global__ void __launch_bounds__(kDecodeWarps* kWarpLanes, rotating_blocks(head)) \
      attend_decode_##head(const __grid_constant__ AttentionParams p) {                         \
    start_next_kernel();                                                                        \
    DecodeBlock<head>(p).run();                                                                 \
  }
RIDGE_DECODE(64)
RIDGE_DECODE(128)
RIDGE_DECODE(256)
RIDGE_DECODE(512)
RIDGE_DECODE(576)

// Blocks take turns over [tile][row][head][kBlendColumns], and a warp takes every eighth split.
extern "C" __global__ void __launch_bounds__(kDecodeWarps* kWarpLanes, 2)
    blend_splits(const __grid_constant__ BlendParams params) {
  const AttentionParams& p = params.attention;
  constexpr int kTotalsOffset = kDecodeWarps * kWarpLanes * 16;
  const int warp = warp_index(), lane = lane_index();
  start_next_kernel();
  wait_for_inputs();
  for (uint32_t item = blockIdx.x; item < params.items; item += gridDim.x) {
    const uint32_t head = item / params.head_items, row = head / p.heads;
    const AttentionTile tile = p.tiles[row / p.tile_rows];
    const int splits = KeySplits(p, tile).count;
    if (splits == 1 || row % p.tile_rows >= tile.rows) continue;
    OutputQuad output(p, tile.first_row + row % p.tile_rows, tile.rows_before + row % p.tile_rows, head % p.heads,
                      item % params.head_items * kWarpLanes + lane, params.partial_floats);
    Blend blend;
    if (!output.is_padding()) {
      if (warp == 0) output.prepare();
      blend = output.blend_partials<kDecodeWarps>(warp, splits);
    }
    at<float4>(shared_memory, 16 * threadIdx.x) = blend.values;
    if (lane == 0) at<float2>(shared_memory, kTotalsOffset + 8 * warp) = {blend.peak, blend.mass};
    __syncthreads();
    if (warp == 0 && !output.is_padding()) {
      blend.add<kDecodeWarps - 1>(kDecodeWarps - 1, [&](int other) {
        return Term{read<float4>(shared_memory, 16 * ((other + 1) * kWarpLanes + lane)),
                    read<float2>(shared_memory, kTotalsOffset + 8 * (other + 1))};
      });
      output.store(blend);
    }
    __syncthreads();
  }
}

}  // namespace ridge::backends::cuda
