#pragma once

#include "matvec.cuh"

namespace ridge::backends::cuda {

// What the matvecs in f16 share. Their input in shared memory:
//   [token][slice][2 steps][lane % 4][8]  halves, scaled slice by slice
//   [slice][8 tokens]                     the factor that undoes the scale; the last token repeats
template <int kMostTokens>
struct HalfInput {
  static constexpr int kTokens = kMostTokens;
  static constexpr int kMaxWarps = kMatvecMaxWarps;
  static constexpr int kSlicesAtOnce = kTokens == 1 ? 14 : kTokens == 4 ? 2 : 1;

  RIDGE_INLINE static void stage(const MatvecParams& p, int slice, int token, float4 x) {
    const int lane = lane_index();
    const HalfRange range(warp_peak(peak_of(x)));
    x = x * range.scale;
    const int unit = (4 * slice + lane % 8 / 2) * 4 + lane / 8;
    at<uint2>(shared_memory, token * matvec_token_bytes(p.slices) + 16 * unit + lane % 2 * 8) = {pack_halves(x.x, x.y),
                                                                                                 pack_halves(x.z, x.w)};
    if (lane < kMatvecMaxTokens && min(lane, p.input.tokens - 1) == token) {
      at<float>(shared_memory, p.factors_offset + 4 * (slice * kMatvecMaxTokens + lane)) = range.unscale;
    }
  }

  // A lane's halves for steps 2 * pair and 2 * pair + 1. Lanes whose token does not exist read the last one's, into
  // sums that are dropped.
  RIDGE_INLINE static uint4 halves(const MatvecParams& p, int slice, int pair) {
    const int lane = lane_index();
    const int token = min(lane / 4, p.input.tokens - 1) * matvec_token_bytes(p.slices) + lane % 4 * 16;
    return read<uint4>(shared_memory, token + (4 * slice + pair) * 64);
  }

  RIDGE_INLINE static void store_sums(const MatvecParams& p, const Sums& sums, float2* partials) {
    const int token = lane_index() % 4 * 2, pair = lane_index() / 4;
    if (token < p.input.tokens) partials[token * 8 + pair] = {sums[0], sums[2]};
    if (token + 1 < p.input.tokens) partials[(token + 1) * 8 + pair] = {sums[1], sums[3]};
  }
};

}  // namespace ridge::backends::cuda
