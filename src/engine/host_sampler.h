#pragma once

#include <optional>
#include <span>

#include "backends/common/sampler.h"
#include "engine/sequence.h"

namespace ridge::engine {

// Samples a shaped request from its logits, for a program that does not take MoreSamplers. The built-in backends all
// take them, so this serves programs written elsewhere. It keeps scratch memory.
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
  Token pick_for(std::span<const float> logits, backends::Output output, const Shaping& shaping, float xtc_draw,
                 std::optional<float>& surprise_limit);

  backends::Sampler sampler_;
};

}  // namespace ridge::engine
