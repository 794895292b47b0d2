#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "backends/common/candidates.h"
#include "backends/common/step.h"

namespace ridge::backends {

struct Sampled {
  int32_t token = kNoToken;
  float logprob = 0;
  float drawn_probability = 1;  // after the filters and the temperature
};

// Samples on the host as step.h and more_samplers.h define. It keeps scratch memory: one for each thread.
class Sampler {
 public:
  explicit Sampler(SamplingProcessors processors = {}) : candidates_(std::move(processors)) {}

  // Ignores output.row, and MoreSamplers::follows.
  Sampled sample(std::span<const float> logits, const Output& output);
  // The same for a caller that knows their log_sum_exp(), which is not finite for broken logits. `peaks` is as
  // Candidates::reset() takes it.
  Sampled sample(std::span<const float> logits, const Output& output, double log_total, std::span<const float> peaks);

 private:
  void filter(const Sampling& sampling, const MoreSamplers& more);
  void filter_by_mirostat(const MoreSamplers& more, float temperature, size_t vocabulary);

  Candidates candidates_;
};

// log(sum(exp(logits))). It is NaN if they hold a NaN or +infinity, or no finite value.
double log_sum_exp(std::span<const float> logits);

// Gives the result's lists a place for each output.
void size_samples(std::span<const Output> outputs, StepResult& result);

// Fills in the result of outputs[first], and then of each that follows it, which gets the limit that Mirostat has
// learnt. Does nothing for one that itself follows.
void sample_in_turn(std::span<const Output> outputs, size_t first, StepResult& result,
                    const std::function<Sampled(size_t index, const Output& output)>& sample);

}  // namespace ridge::backends
