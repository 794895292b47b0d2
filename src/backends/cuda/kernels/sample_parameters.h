#pragma once

#include "parameters.h"

// What the host passes to the kernels that sample.
namespace ridge::backends::cuda {

inline constexpr int kSampleChunk = 256;
inline constexpr int kPickThreads = 512;
inline constexpr int kPickWarps = kPickThreads / kWarpLanes;

struct alignas(16) ChunkSummary {
  float peak, mass;                  // over all tokens; mass is NaN if a logit is NaN or infinitely large
  float allowed_peak, allowed_mass;  // for Mirostat 2, the mass is at the output's temperature
  int32_t allowed_token;
  int32_t candidates;
  float mean, squares;  // for top-n-sigma: of the chunk's finite logits, which `candidates` then counts
};

struct alignas(8) Candidate {
  float logit;
  int32_t token;
};

// As backends::MoreSamplers. A step's steering has one for each output, after its SteeringInfo.
struct alignas(16) MoreInfo {
  float top_n_sigma = 0, typical_p = 1, xtc_threshold = 1;
  float mirostat_tau = 0, mirostat_eta = 0, surprise_limit = 0;
  int32_t mirostat = 0;
  int16_t follows = 0;
  int16_t given = 0;  // whether the output has any
};

inline constexpr int kShortTopK = 128;

// Whether pick_token samples the output. If not, pick_token_shaped does.
RIDGE_ANYWHERE inline bool is_plain(float temperature, int top_k, bool has_more) {
  return !has_more && (temperature <= 0 || (top_k > 0 && top_k <= kShortTopK));
}

inline constexpr int kTallyBits = 11;
inline constexpr int kTallyBins = 1 << kTallyBits;
inline constexpr int kMostTeams = 64;
inline constexpr int kMostTeamBlocks = 64;

// What the blocks that sample one output share. summarise_logits clears `arrivals` and the first tally.
struct alignas(128) TeamMemory {
  unsigned long long tallies[3][kTallyBins];  // NOLINT(google-runtime-int): the type of CUDA's atomics
  uint32_t arrivals;
};

struct SampleParams {
  Ptr<const float> logits;
  Ptr<const OutputInfo> outputs;
  Ptr<const char> steering;  // null if no output has a mask, adjustments or more samplers
  Ptr<ChunkSummary> summaries;
  Ptr<Candidate> candidates;  // [output][chunks * kSampleChunk]
  Ptr<int32_t> sampled;
  Ptr<SampledToken> results;
  int32_t vocabulary, stride, chunks;
  Ptr<const MoreInfo> more;  // null if no output has any
  Ptr<float> probabilities;  // at which each token was drawn; null with `more`
  Ptr<TeamMemory> teams;     // null if each output has one block
};

}  // namespace ridge::backends::cuda
