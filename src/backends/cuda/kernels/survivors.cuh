#pragma once

#include "tally.cuh"

// The tokens that the filters have left so far, spread over a team of blocks.
namespace ridge::backends::cuda {

inline constexpr float kWholeMass = 0x1p40F;  // of the likeliest token
inline constexpr float kDeepest = 28;         // a logit so far below that one has no mass

RIDGE_INLINE Mass to_mass(float weight) { return static_cast<Mass>(weight * kWholeMass); }

// The next float up.
RIDGE_INLINE float above(float x) { return from_ordered(to_ordered(x) + 1); }

// Each warp lists the logits of some chunks, all in id order. A filter only narrows the range that counts.
struct Survivors {
  Team team;
  const float* logits;  // of the warp, filled up with -infinity to a multiple of 4
  int count;
  float low, top;

  RIDGE_INLINE bool has(float logit) const { return logit >= low && logit <= top; }
  RIDGE_INLINE float weight(float logit, float scale = 1) const { return exp_fast((logit - top) * scale); }

  // Gives a thread's logits four at a time, with those that no longer count. Loading further ahead gains nothing.
  template <class Visit>
  RIDGE_INLINE void for_each_quad(Visit visit) const {
    const auto* quads = reinterpret_cast<const float4*>(logits);
    const int end = (count + 3) / 4;
    float4 next = lane_index() < end ? quads[lane_index()] : float4{};
#pragma unroll 1
    for (int i = lane_index(); i < end; i += kWarpLanes) {
      const float own[] = {next.x, next.y, next.z, next.w};
      if (i + kWarpLanes < end) next = quads[i + kWarpLanes];
      visit(own);
    }
  }

  template <class Visit>
  RIDGE_INLINE void for_each(Visit visit) const {
    for_each_quad([&](const float(&own)[4]) {
#pragma unroll
      for (const float logit : own) {
        if (has(logit)) visit(logit);
      }
    });
  }

  // Gives the weights, of which a logit that does not count has 0. With no branch, four are worked out at once.
  template <class Visit>
  RIDGE_INLINE void for_each_weight(float scale, Visit visit) const {
    for_each_quad([&](const float(&own)[4]) {
#pragma unroll
      for (const float logit : own) {
        const float if_kept = weight(logit, scale);
        visit(logit, has(logit) ? if_kept : 0.F);
      }
    });
  }

  // Their mass, and the sum of each one's mass times its distance below the top.
  RIDGE_INLINE ulonglong2 moments() const {
    Mass mass = 0, depths = 0;
    for_each_weight(1, [&](float logit, float own) {
      mass += to_mass(own);
      depths += to_mass(own * fminf(fabsf(top - logit), kDeepest));
    });
    return tally::sums(team, mass, depths);
  }

  template <class Value>
  RIDGE_INLINE float largest(Value value) const {
    float own = negative_infinity();
    for_each([&](float logit) { own = fmaxf(own, value(logit)); });
    return tally::largest(team, own);
  }
};

// A radix search for the key at which the survivors, lowest key first, reach `share` of their total plus `more`. Each
// round settles kTallyBits of the keys from `first` to `first + span`. It ends early if the rest of a bin is less than
// one survivor, which weighs at least least_mass(the bin's last key). Gives the last key to keep.
template <class Key, class MassOf, class LeastMass>
RIDGE_INLINE uint32_t search(const Survivors& kept, uint32_t first, uint32_t span, float share, Mass more, Key key_of,
                             MassOf mass_of, LeastMass least_mass) {
#pragma unroll 1
  while (span != 0) {
    const int shift = max(32 - __clz(span) - kTallyBits, 0);
    tally::clear();
    kept.for_each_quad([&](const float(&own)[4]) {
      int bins[4];
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        const uint32_t offset = key_of(own[i]) - first;
        bins[i] = kept.has(own[i]) && offset <= span ? static_cast<int>(offset >> shift) : -1;
      }
      if ((bins[0] & bins[1] & bins[2] & bins[3]) < 0) return;
      tally::add(bins, {mass_of(own[0]), mass_of(own[1]), mass_of(own[2]), mass_of(own[3])});
    });
    tally::merge(kept.team, (span >> shift) + 1);
    const tally::Place place = tally::locate(share, more);
    if (place.bin < 0) break;
    const uint32_t skipped = static_cast<uint32_t>(place.bin) << shift;
    first += skipped;
    span = min(span - skipped, (1U << shift) - 1);
    if (place.spare < least_mass(first + span)) break;
    share = 0;
    more = place.rest;
  }
  return first + span;
}

// A floor that leaves the `count` likeliest.
__device__ __noinline__ float cut_by_count(const Survivors kept, int count) {
  const auto key_of = [](float logit) { return ~to_ordered(logit); };
  const auto one = [](auto) { return Mass{1}; };
  return from_ordered(~search(kept, key_of(kept.top), key_of(kept.low) - key_of(kept.top), 0, count, key_of, one, one));
}

// The survivors nearer to `centre` than the result are the fewest that reach `share` of their mass plus `more`. Two
// rounds tell distances apart to 2^-22 of the furthest, so to 8e-6 at worst.
__device__ __noinline__ float cut_by_mass(const Survivors kept, float centre, float share, Mass more) {
  const float reach = fmaxf(fminf(kept.top - kept.low, kDeepest), 0x1p-10F);
  const int exponent = __float_as_uint(reach) >> 23;
  const float unit = __uint_as_float((exponent + 1 - 2 * kTallyBits) << 23), per_unit = 1 / unit;
  const auto key_of = [&](float logit) { return __float2uint_rz(fabsf(logit - centre) * per_unit); };
  const auto mass_of = [&](float logit) { return to_mass(kept.weight(logit)); };
  const auto least_mass = [&](uint32_t key) { return to_mass(0.9999F * kept.weight(centre - (key + 1) * unit)); };
  return (search(kept, 0, __float2uint_rz(reach * per_unit), share, more, key_of, mass_of, least_mass) + 1) * unit;
}

}  // namespace ridge::backends::cuda
