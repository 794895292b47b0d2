#pragma once

#include <cmath>

namespace ridge::backends {

inline constexpr int kMirostatSamples = 100;  // the likeliest tokens, from which version 1 estimates Zipf's exponent

// The samplers beyond Sampling, for one output. With them the filters are, in order: top-n-sigma, top-k, typical,
// top-p, min-p and XTC. docs/sampling.md defines each.
struct MoreSamplers {
  float top_n_sigma = 0;    // 0 is off
  float typical_p = 1;      // 1 is off
  float xtc_threshold = 1;  // XTC acts on this output if it is at most 0.5
  int mirostat = 0;         // 1 or 2 takes the place of every filter
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;
  float surprise_limit = 0;  // Mirostat's mu
  // Its limit is instead what Mirostat learns from the output before it, as for a row that verifies a draft.
  bool follows = false;
};

// Mirostat's limit for the token after one that was drawn with this probability. The logarithm is in double so that a
// GPU's rounds to the same float.
inline float next_surprise_limit(const MoreSamplers& more, float probability) {
  const auto surprise = static_cast<float>(-std::log2(double{probability}));
  return std::fma(more.mirostat_eta, more.mirostat_tau - surprise, more.surprise_limit);
}

}  // namespace ridge::backends
