#include "engine/shaping.h"

#include <algorithm>

namespace ridge::engine {

bool is_shaped(const Request& request) {
  const Shaping& shaping = request.shaping;
  // These two never remove the likeliest token.
  if (request.sampling.temperature > 0 && (shaping.mirostat != 0 || shaping.top_n_sigma > 0)) return true;
  return shaping.mirostat == 0 &&
         (shaping.typical_p < 1 || (shaping.xtc_probability > 0 && shaping.xtc_threshold <= 0.5F));
}

float xtc_draw_for(uint64_t seed, int position) {
  constexpr uint64_t kXtcStream = 0x5854'4300'0000'0000;
  return draw_for(seed ^ kXtcStream, position);
}

backends::MoreSamplers more_samplers(const Shaping& shaping, float xtc_draw, std::optional<float> surprise_limit) {
  return {.top_n_sigma = std::max(shaping.top_n_sigma, 0.0F),
          .typical_p = shaping.typical_p,
          .xtc_threshold = xtc_draw < shaping.xtc_probability ? shaping.xtc_threshold : 1,
          .mirostat = shaping.mirostat,
          .mirostat_tau = shaping.mirostat_tau,
          .mirostat_eta = shaping.mirostat_eta,
          .surprise_limit = surprise_limit.value_or(2 * shaping.mirostat_tau)};
}

void learn_surprise(const Shaping& shaping, float probability, std::optional<float>& surprise_limit) {
  if (shaping.mirostat == 0) return;
  surprise_limit = backends::next_surprise_limit(more_samplers(shaping, 0, surprise_limit), probability);
}

std::vector<backends::MoreSamplers> attach_more_samplers(Batch& batch, const JobOf& job_of) {
  std::vector<backends::MoreSamplers> all;
  size_t index = 0;
  for (const Batch::Share& share : batch.shares) {
    const Job* job = job_of(share);
    const size_t first_drafted = index + share.outputs.size() - share.drafts.size();
    for (const Batch::Output& wanted : share.outputs) {
      const size_t own = index++;
      backends::Output& output = batch.step.outputs[own];
      if (job != nullptr ? !wanted.sampled || !is_shaped(job->request) : output.more == nullptr) continue;
      all.resize(batch.step.outputs.size());
      output.more = &all[own];
      if (job == nullptr) continue;
      const Request& request = job->request;
      all[own] = more_samplers(request.shaping, xtc_draw_for(request.seed, wanted.position), job->surprise_limit);
      all[own].follows = request.shaping.mirostat != 0 && own >= first_drafted;
    }
  }
  return all;
}

void leave_shaping_to_host(Batch& batch, const JobOf& job_of) {
  auto output = batch.step.outputs.begin();
  for (const Batch::Share& share : batch.shares) {
    for (const Batch::Output& wanted : share.outputs) {
      backends::Sampling& sampling = output++->sampling;
      if (!wanted.sampled || !samples_on_host(job_of(share)->request)) continue;
      sampling = {};
      batch.step.want_logits = batch.awaited = true;
    }
  }
}

}  // namespace ridge::engine
