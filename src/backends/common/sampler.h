#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "backends/common/step.h"

namespace ridge::backends {

struct Sampled {
  int32_t token = kNoToken;
  float logprob = 0;
};

// Samples on the host as step.h defines, without sorting the vocabulary. It keeps scratch memory: one for each thread.
class Sampler {
 public:
  // Ignores output.row.
  Sampled sample(std::span<const float> logits, const Output& output);

 private:
  int32_t draw_token(std::span<const float> logits, float largest, const Output& output);
  template <class WeightOf>
  float threshold(std::span<const float> logits, float largest, double target, WeightOf weight_of);
  std::span<const float> keep(std::span<const float> logits, float threshold);

  std::vector<float> masked_;
  std::vector<float> weights_;
  std::vector<float> kept_logits_;
  std::vector<int32_t> kept_ids_;
  bool filtered_ = false;  // whether kept_ids_ applies
  std::vector<std::pair<float, float>> boundary_;
};

// log(sum(exp(logits))), for logits that hold a finite value and no NaN or +infinity.
double log_sum_exp(std::span<const float> logits);
// log(sum(exp((logits - largest) / temperature))), for the same and a temperature above 0.
double log_sum_exp_below(std::span<const float> logits, float largest, float temperature);

// The logits after the output's adjustments and mask.
void steer_logits(std::span<const float> logits, const Output& output, std::vector<float>& steered);

}  // namespace ridge::backends
