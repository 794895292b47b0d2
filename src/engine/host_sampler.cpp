#include "engine/host_sampler.h"

#include "engine/shaping.h"

namespace ridge::engine {

backends::Sampled HostSampler::sample(Sequence& sequence, std::span<const float> logits, backends::Sampled likeliest) {
  Job& job = *sequence.job;
  const Request& request = job.request;
  const int position = sequence.length() - 1;
  const backends::Output output{.sampling = request.sampling,
                                .draw = draw_for(request.seed, position),
                                .mask = request.mask ? request.mask(sequence.tokens) : std::span<const uint32_t>(),
                                .adjustments = job.adjuster.after(request, sequence.tokens, sequence.prompt_length)};
  const Token token =
      pick_for(logits, output, request.shaping, xtc_draw_for(request.seed, position), job.surprise_limit);
  if (token == backends::kNoToken) return {};
  return {token, likeliest.logprob + (logits[token] - logits[likeliest.token])};
}

Token HostSampler::pick(std::span<const float> logits, const backends::Sampling& sampling, const Shaping& shaping,
                        Draws draws, std::optional<float>& surprise_limit) {
  return pick_for(logits, {.sampling = sampling, .draw = draws.token}, shaping, draws.xtc, surprise_limit);
}

Token HostSampler::pick_for(std::span<const float> logits, backends::Output output, const Shaping& shaping,
                            float xtc_draw, std::optional<float>& surprise_limit) {
  const backends::MoreSamplers more = more_samplers(shaping, xtc_draw, surprise_limit);
  output.more = &more;
  const backends::Sampled sampled = sampler_.sample(logits, output, 0, {});
  learn_surprise(shaping, sampled.drawn_probability, surprise_limit);
  return sampled.token;
}

}  // namespace ridge::engine
