#pragma once

#include "sample.cuh"

// Sums that several blocks make together. They are integers, so no result depends on the order of the atomics, nor on
// the number of blocks.
namespace ridge::backends::cuda {

using Mass = unsigned long long;

// The blocks that sample one output. All must be on the card at once, and make the same calls.
struct Team {
  TeamMemory* memory;
  int rank, size;

  RIDGE_INLINE int warp() const { return rank * kPickWarps + warp_index(); }
};

namespace tally {

__shared__ __align__(16) Mass bins[kTallyBins];
__shared__ int rounds;  // that the block has had with others

RIDGE_INLINE void start() {
  if (threadIdx.x == 0) rounds = 0;
}

RIDGE_INLINE void clear() {
  __syncthreads();
#pragma unroll
  for (int bin = 0; bin < kTallyBins; bin += kPickThreads) bins[bin + threadIdx.x] = 0;
  __syncthreads();
}

// In two halves, since a 64-bit atomic on shared memory is a loop. All the low halves go first, so that they overlap.
// A negative bin takes nothing.
template <int kCount>
RIDGE_INLINE void add(const int (&to)[kCount], const Mass (&masses)[kCount]) {
  auto* halves = reinterpret_cast<uint32_t*>(bins);
  uint32_t before[kCount];
#pragma unroll
  for (int i = 0; i < kCount; ++i)
    before[i] = to[i] >= 0 ? atomicAdd(halves + 2 * to[i], static_cast<uint32_t>(masses[i])) : 0;
#pragma unroll
  for (int i = 0; i < kCount; ++i) {
    const auto high = static_cast<uint32_t>((masses[i] + before[i]) >> 32);
    if (to[i] >= 0 && high != 0) atomicAdd(halves + 2 * to[i] + 1, high);
  }
}

RIDGE_INLINE void add(int bin, Mass mass) { add<1>({bin}, {mass}); }

// Leaves every block with the team's sums in its first `count` bins. Three tallies take turns: the one that this round
// clears for the next was last read before the round that came before.
__device__ __noinline__ void merge(Team team, int count) {
  __syncthreads();
  if (team.size == 1) return;
  const int round = rounds;
  Mass* sums = team.memory->tallies[round % 3];
  Mass* next = team.memory->tallies[(round + 1) % 3];
#pragma unroll 1
  for (int bin = threadIdx.x; bin < count; bin += kPickThreads) {
    if (bins[bin] != 0) atomicAdd(sums + bin, bins[bin]);
  }
#pragma unroll 1
  for (int bin = team.rank * kPickThreads + threadIdx.x; bin < kTallyBins; bin += team.size * kPickThreads)
    next[bin] = 0;
  __syncthreads();
  if (threadIdx.x == 0) {
    rounds = round + 1;
    __threadfence();
    atomicAdd(&team.memory->arrivals, 1);
    const volatile uint32_t& arrivals = team.memory->arrivals;
    while (arrivals < static_cast<uint32_t>((round + 1) * team.size)) {
    }
    __threadfence();
  }
  __syncthreads();
  Mass loaded[kTallyBins / kPickThreads];
#pragma unroll
  for (int i = 0; i < kTallyBins / kPickThreads; ++i) {
    const int bin = i * kPickThreads + threadIdx.x;
    loaded[i] = bin < count ? __ldcg(sums + bin) : 0;
  }
#pragma unroll
  for (int i = 0; i < kTallyBins / kPickThreads; ++i) bins[i * kPickThreads + threadIdx.x] = loaded[i];
  __syncthreads();
}

struct Place {
  int bin;     // -1 if the total falls short
  Mass rest;   // what it takes of that bin
  Mass spare;  // and what it leaves
  Mass total;
};

// Where the running sum of the bins first reaches `share` of their total plus `more`, and at least 1.
__device__ __noinline__ Place locate(float share, Mass more) {
  constexpr int kOwn = kTallyBins / kPickThreads;
  __shared__ Place place;
  const int first = threadIdx.x * kOwn;
  Mass own = 0;
#pragma unroll
  for (int i = 0; i < kOwn; ++i) own += bins[first + i];
  const Prefix<Mass> prefix(own);
  const Mass wanted = max(static_cast<Mass>(static_cast<double>(prefix.total) * share) + more, Mass{1});
  if (wanted > prefix.total) return {-1, 0, 0, prefix.total};
  if (wanted > prefix.before && wanted - prefix.before <= own) {
    int bin = first;
    Mass rest = wanted - prefix.before;
#pragma unroll 1
    while (rest > bins[bin]) rest -= bins[bin++];
    place = {bin, rest, bins[bin] - rest, prefix.total};
  }
  __syncthreads();
  return place;
}

// The sums of two values over the team's threads.
RIDGE_INLINE ulonglong2 sums(Team team, Mass first, Mass second) {
  clear();
  first = warp_sum(first);
  second = warp_sum(second);
  if (lane_index() < 2) add(lane_index(), lane_index() == 0 ? first : second);
  merge(team, 2);
  return {bins[0], bins[1]};
}

// The largest value of any of the team's threads.
__device__ __noinline__ float largest(Team team, float value) {
  static_assert(kMostTeamBlocks == 2 * kWarpLanes);
  clear();
  const uint32_t key = warp_max(to_ordered(value));
  if (lane_index() == 0) atomicMax(reinterpret_cast<uint32_t*>(&bins[team.rank]), key);
  merge(team, team.size);
  return from_ordered(warp_max(static_cast<uint32_t>(max(bins[lane_index()], bins[lane_index() + kWarpLanes]))));
}

}  // namespace tally
}  // namespace ridge::backends::cuda
