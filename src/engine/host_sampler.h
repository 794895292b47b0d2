#pragma once

#include <optional>
#include <span>
#include <vector>

#include "backends/common/sampler.h"
#include "engine/sequence.h"

namespace ridge::engine {

// The whole chain of docs/sampling.md, for requests whose Shaping is on. It keeps scratch memory.
class HostSampler {
 public:
  struct Draws {
    float token = 0;  // as backends::Output::draw
    float xtc = 0;    // XTC acts if this is below its probability
  };

  // The next token of the sequence's job. `likeliest` is the backend's greedy pick from the same logits.
  backends::Sampled sample(Sequence& sequence, std::span<const float> logits, backends::Sampled likeliest);

  // From logits that are already masked and adjusted, and hold no NaN or +infinity. kNoToken if none is finite.
  Token pick(std::span<const float> logits, const backends::Sampling& sampling, const Shaping& shaping, Draws draws,
             std::optional<float>& surprise_limit);

 private:
  struct Candidate {
    Token token;
    float logit;
    float weight;  // exp((logit - the largest) / temperature)
  };

  std::span<const float> steered(std::span<const float> logits, std::span<const uint32_t> mask,
                                 std::span<const backends::Adjustment> adjustments);
  void gather(std::span<const float> logits, float floor);
  void gather_largest(std::span<const float> logits, int count, float floor);
  double weigh(float temperature);
  template <class Rank>
  void keep_mass(double mass, Rank rank);
  void keep_typical(float mass);
  void exclude_top(float threshold);
  const Candidate& draw(float temperature, float draw, double& total);
  Token mirostat(std::span<const float> logits, float largest, float temperature, const Shaping& shaping, float draw,
                 float& limit);

  std::vector<float> steered_;
  std::vector<float> peaks_;           // of each run of logits
  std::vector<Candidate> candidates_;  // in id order
  std::vector<std::pair<float, float>> ranked_;
};

}  // namespace ridge::engine
