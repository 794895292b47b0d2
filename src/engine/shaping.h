#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "backends/common/more_samplers.h"
#include "engine/scheduler.h"

// Turns a request's Shaping into the MoreSamplers of its outputs.
namespace ridge::engine {

// Whether its Shaping can change a token.
bool is_shaped(const Request& request);

// As draw_for(), but independent of it. XTC acts if this is below its probability.
float xtc_draw_for(uint64_t seed, int position);

// `surprise_limit` is absent until Mirostat has sampled.
backends::MoreSamplers more_samplers(const Shaping& shaping, float xtc_draw, std::optional<float> surprise_limit);

// Moves Mirostat's limit, if it is on, past a token that was drawn with this probability.
void learn_surprise(const Shaping& shaping, float probability, std::optional<float>& surprise_limit);

// Null if the share's request has ended.
using JobOf = std::function<const Job*(const Batch::Share& share)>;

// Points the shaped outputs at the result, which holds what their jobs have learnt so far. A second call points the
// same outputs anew.
[[nodiscard]] std::vector<backends::MoreSamplers> attach_more_samplers(Batch& batch, const JobOf& job_of);

// For a program that takes none: the step brings the logits, and a HostSampler picks from them.
void leave_shaping_to_host(Batch& batch, const JobOf& job_of);

}  // namespace ridge::engine
