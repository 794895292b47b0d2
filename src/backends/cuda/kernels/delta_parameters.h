#pragma once

#include "parameters.h"

// What the host passes to the kernels of a gated delta net.
namespace ridge::backends::cuda {

// Smaller heads and shorter convolutions are padded with zeros to these.
inline constexpr int kDeltaDim = 128;
inline constexpr int kDeltaTaps = 4;

// A layer's page holds, for each value head:
//   state    S^T as the tensor cores' sums, [16 value columns][8 key columns][lane][4]
//   history  the convolution's last inputs, [tap][q, k, v][column]
// Heads that share q and k each keep those inputs, so that no block reads what another writes.
inline constexpr int kDeltaStateFloats = kDeltaDim * kDeltaDim;
inline constexpr int kDeltaInputFloats = 3 * kDeltaDim;
inline constexpr int kDeltaHeadFloats = kDeltaStateFloats + (kDeltaTaps - 1) * kDeltaInputFloats;

struct DeltaParams {
  Ptr<BlockTimes> times;

  Ptr<const float> qkv, z, beta, alpha;
  Ptr<float> output;
  Staged staged;          // if it has data, the result goes there instead
  Ptr<const float> taps;  // [kDeltaTaps][channel]
  Ptr<const float> decay, alpha_bias, gain;
  Ptr<float> pool;
  Ptr<const QueryTile> spans;      // that this kernel serves
  Ptr<const int32_t> page_tables;  // from this cache's entry
  Ptr<char> records;               // [chunk][value head]
  int64_t page_floats;
  int32_t qkv_stride, stride, gate_stride;
  int32_t key_heads, value_heads, key_dim, value_dim, tiled;
  int32_t span_count;
  int32_t stages;  // of delta_scan
  float epsilon, query_scale;
};

inline constexpr int kDeltaThreads = 256;  // of delta_recurrent and delta_prepare

// ---- delta_recurrent

inline constexpr int kDeltaBatch = 8;  // rows that it prepares together

struct alignas(16) DeltaShared {
  float taps[kDeltaTaps][kDeltaInputFloats];
  float history[kDeltaTaps - 1][kDeltaInputFloats];
  float rows[kDeltaBatch][4][kDeltaDim];  // q, k, v, and the output's gate
  float results[kDeltaBatch][kDeltaDim];
  float gain[kDeltaDim], rates[2];
  float decay[kDeltaBatch], beta[kDeltaBatch];
};

// ---- The chunked kernels

inline constexpr int kDeltaChunk = 64;
inline constexpr int kScanThreads = 128;
inline constexpr int kFinishThreads = 512;

// What delta_prepare leaves for delta_scan, of one chunk of one head. Matrices are f16, a row for each token, in 1 KB
// atoms with the 128-byte swizzle.
struct DeltaRecord {
  char keys[kDeltaChunk * kDeltaDim * 2];
  char queries[kDeltaChunk * kDeltaDim * 2];
  char solution[kDeltaChunk * kDeltaChunk * 2];  // turns the old state's errors into the tokens' updates
  char scores[kDeltaChunk * kDeltaChunk * 2];    // decayed q.k, up to the diagonal
  float from_start[kDeltaChunk];                 // the decay from the chunk's start through each token
  float to_end[kDeltaChunk];                     // and from each token to the chunk's end
  float padding[4 * kWarpLanes];                 // to a whole atom
};

struct alignas(16) DeltaPrepareShared {
  char keys[kDeltaChunk * kDeltaDim * 2];
  char queries[kDeltaChunk * kDeltaDim * 2];
  float overlaps[kDeltaChunk][kDeltaChunk + 4];  // [earlier token][later token]
  float log_decay[kDeltaChunk], beta[kDeltaChunk];
};

}  // namespace ridge::backends::cuda
