#pragma once

#include <algorithm>
#include <cstdint>

#include "backends/cuda/kernels/sample_parameters.h"
#include "base/arithmetic.h"

// Where the sampling kernels keep their lists and results.
namespace ridge::backends::cuda {

// WorkLayout::candidates has a step's lists, and then what its teams share.
inline uint64_t teams_offset(uint64_t outputs, uint64_t vocabulary) {
  return outputs * round_up(vocabulary, uint64_t{kSampleChunk}) * sizeof(Candidate);
}
inline uint64_t candidates_bytes(uint64_t outputs, uint64_t vocabulary) {
  const uint64_t teams = vocabulary > uint64_t{kPickWarps} * kSampleChunk ? std::min<uint64_t>(outputs, kMostTeams) : 0;
  return teams_offset(outputs, vocabulary) + teams * sizeof(TeamMemory);
}

// A slot's results are a step's tokens, and then their probabilities.
inline uint64_t probabilities_offset(uint64_t outputs) { return outputs * sizeof(SampledToken); }
inline uint64_t results_bytes(uint64_t outputs) { return probabilities_offset(outputs) + outputs * sizeof(float); }

}  // namespace ridge::backends::cuda
