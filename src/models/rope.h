#pragma once

#include <vector>

#include "models/config.h"
#include "models/weights.h"

namespace ridge::models {

struct ScaledRope {
  std::vector<float> frequencies;
  float magnitude = 1;
  int context = 0;      // the length that YaRN stretches the model to; otherwise 0
  double yarn_log = 0;  // the logarithm of YaRN's factor; otherwise 0
};

// The rotation that the metadata asks for, with linear, Llama 3, LongRoPE or YaRN scaling. LongRoPE has one set of
// factors for a `context` within the model's original one, and another for a longer one or for 0.
ScaledRope read_rope(const Keys& keys, const Config& config, const Conventions& conventions, int context,
                     Weights& weights);

// The rotation of the layers with a window, in an architecture that gives them their own.
ScaledRope read_local_rope(const Keys& keys, const Config& config, const Conventions& conventions);

}  // namespace ridge::models
