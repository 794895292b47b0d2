#pragma once

#include "parameters.h"

// What the host passes to the kernels that sample.
namespace ridge::backends::cuda {

inline constexpr int kSampleChunk = 256;
inline constexpr int kPickThreads = 512;

struct alignas(16) ChunkSummary {
  float peak, mass;  // over all tokens; mass is NaN if a logit is NaN or infinitely large
  float allowed_peak, allowed_mass;
  int32_t allowed_token;
  int32_t candidates;
};

struct alignas(8) Candidate {
  float logit;
  int32_t token;
};

struct SampleParams {
  Ptr<const float> logits;
  Ptr<const OutputInfo> outputs;
  Ptr<const char> steering;  // null if no output has a mask or adjustments
  Ptr<ChunkSummary> summaries;
  Ptr<Candidate> candidates;
  Ptr<int32_t> sampled;
  Ptr<SampledToken> results;
  int32_t vocabulary, stride, chunks;
};

}  // namespace ridge::backends::cuda
