#pragma once

#include "async_copy.cuh"
#include "attention_parameters.h"
#include "staging.cuh"

// What the attention kernels share. kHead is the padded head size.
namespace ridge::backends::cuda {

template <int kHead>
inline constexpr int kKeyGroupBytes = 8 * key_bytes(kHead);
template <int kHead>
inline constexpr int kValueOffset = kHead == kLatentHead ? 0 : kKeyGroupBytes<kHead> / 2;

// The cache from the group of 8 keys that holds `position` to the end of its page.
RIDGE_INLINE char* cache_at(const AttentionParams& p, int page_table, int kv_head, uint32_t position) {
  const int page = __ldg(p.page_tables + page_table + position / kPageKeys * p.caches);
  return p.pool + page * p.page_bytes + (kv_head * kPageKeys + position % kPageKeys) / 8 * p.key_group_bytes;
}

// Where a tile's query lies in the step.
struct QueryPlace {
  int row;  // counted in the tile
  int head;

  RIDGE_INLINE QueryPlace(const AttentionParams& p, int kv_head, int query)
      : row(__umulhi(2 * query, p.group_inverse)), head((kv_head - row) * p.group + query) {}
};

// A barrier for `warps` warps, numbered from 0 among the block's teams.
template <int kWarps>
RIDGE_INLINE void sync_team(int team) {
  if constexpr (kWarps == 1) {
    __syncwarp();
  } else {
    asm volatile("bar.sync %0, %1;" ::"r"(team + 1), "n"(kWarps * kWarpLanes) : "memory");
  }
}

// Gives every warp of a team the same sum of their scores. Each has a place in shared memory, `stride` after the last.
template <int kWarps, int kGroups>
RIDGE_INLINE void add_team_scores(Sums (&scores)[kGroups], int team, int member, char* places, int stride) {
  constexpr int kGroupBytes = 16 * kWarpLanes;
  places += 16 * lane_index();
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    const Sums& s = scores[group];
    at<float4>(places, member * stride + group * kGroupBytes) = {s[0], s[1], s[2], s[3]};
  }
  sync_team<kWarps>(team);
#pragma unroll
  for (int group = 0; group < kGroups; ++group) {
    Sums& s = scores[group];
    float4 sum = kWarps == 2 ? float4{s[0], s[1], s[2], s[3]} : read<float4>(places, group * kGroupBytes);
#pragma unroll
    for (int i = 1; i < kWarps; ++i) {
      sum = sum + read<float4>(places, (kWarps == 2 ? 1 - member : i) * stride + group * kGroupBytes);
    }
    s[0] = sum.x, s[1] = sum.y, s[2] = sum.z, s[3] = sum.w;
  }
}

// Adds to 16 keys' scores what 16 of the columns past a latent key's value give. `step` is 0 to 3.
RIDGE_INLINE void add_latent_tail(Sums (&scores)[2], const Fragment& queries, const char* keys, int step) {
  const int lane = lane_index(), unit = value_columns(kLatentHead) / 8 + 2 * step + lane / 8 % 2;
  Fragment loaded;
  load_matrices(loaded, shared_address(keys) + swizzled(lane % 8 + lane / 16 * 8, unit, kKeyGroupBytes<kLatentHead>));
  mma(scores[0], queries, loaded[0], loaded[1]);
  mma(scores[1], queries, loaded[2], loaded[3]);
}

// `threads`, a multiple of 32, turn atoms of q8_0 into f16.
template <int kUnrolled>
RIDGE_INLINE void unpack_atoms(const char* from, char* to, int atoms, uint32_t thread, int threads) {
  constexpr uint32_t kBias = 0x64806480;  // 1024 + 128, twice
#pragma unroll kUnrolled
  for (uint32_t unit = thread; unit < atoms * 64; unit += threads) {
    const char* atom = from + unit / 64 * kPackedAtomBytes;
    const uint2 codes = read<uint2>(atom, unit % 64 * 8);
    const half2 scale = __half2half2(read<half>(atom, kAtomBytes / 2 + unit % 64 / 4 * 2));
    const auto pair = [&](uint32_t four, uint32_t selector) {
      return bits_of(__hmul2(__hsub2(halves_of(__byte_perm(four, kBias, selector)), halves_of(kBias)), scale));
    };
    at<uint4>(to, 16 * unit) = {pair(codes.x, 0x5150), pair(codes.x, 0x5352), pair(codes.y, 0x5150),
                                pair(codes.y, 0x5352)};
  }
}

// The columns that gate a head's result.
RIDGE_INLINE const float* gates_of(const AttentionParams& p, int row, int head) {
  const HeadSource& q = p.sources[kQueryHead];
  return q.values + int64_t{row} * q.row_stride + head * q.head_stride + p.head_dim;
}

// `column` is even, and below value_dim. The masks tell the compiler that nothing is negative.
RIDGE_INLINE uint32_t* staged_output(const AttentionParams& p, int row, int head, int column) {
  return &staged_pair(p.staged, row & INT32_MAX, (head * p.value_dim + column) & INT32_MAX);
}

RIDGE_INLINE float* plain_output(const AttentionParams& p, int row, int head, int column) {
  return p.output + int64_t{row} * p.output_stride + head * p.value_dim + column;
}

// Softmax over keys that come a tile at a time, for a warp's 16 queries. A lane has rows g and g + 8. A tile whose
// keys are all hidden changes no bit, so a query's result does not depend on its neighbours.
template <int kColumns>
struct RunningAttention {
  Sums values[kColumns / 8] = {};
  float peak[2] = {-1e30F, -1e30F};  // of the scores, times scale_log2
  float mass[2] = {};                // of this lane's keys only

  // Hides the keys outside (position - window, position].
  template <int kGroups>
  RIDGE_INLINE static void hide(Sums (&scores)[kGroups], int first_key, const int (&position)[2], int window) {
#pragma unroll
    for (int group = 0; group < kGroups; ++group) {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t age = position[i / 2] - (first_key + 8 * group + lane_index() % 4 * 2 + i % 2);
        if (age >= static_cast<uint32_t>(window)) scores[group][i] = negative_infinity();
      }
    }
  }

  // Turns scores into weights for the tile's values, and shrinks what is summed so far to match.
  template <int kGroups>
  RIDGE_INLINE void weigh(const Sums (&scores)[kGroups], float scale_log2, Fragment (&weights)[kGroups / 2]) {
    float shrink[2];
#pragma unroll
    for (int row = 0; row < 2; ++row) {
      float top = negative_infinity();
#pragma unroll
      for (int i = 0; i < kGroups; ++i) top = fmaxf(top, fmaxf(scores[i][2 * row], scores[i][2 * row + 1]));
      top = fmaxf(peak[row], __fmul_rn(warp_max<4>(top), scale_log2));
      shrink[row] = exp2_fast(peak[row] - top);
      peak[row] = top;
      float added = 0;
#pragma unroll
      for (int group = 0; group < kGroups; ++group) {
        const float first = exp2_fast(fmaf(scores[group][2 * row], scale_log2, -top));
        const float second = exp2_fast(fmaf(scores[group][2 * row + 1], scale_log2, -top));
        added += first + second;
        weights[group / 2][group % 2 * 2 + row] = pack_halves(first, second);
      }
      mass[row] = fmaf(mass[row], shrink[row], added);
    }
    if (__all_sync(kAllLanes, shrink[0] == 1.F && shrink[1] == 1.F)) return;
#pragma unroll
    for (Sums& v : values) v[0] *= shrink[0], v[1] *= shrink[0], v[2] *= shrink[1], v[3] *= shrink[1];
  }
};

}  // namespace ridge::backends::cuda
