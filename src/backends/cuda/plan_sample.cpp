// The launches that sample.

#include <algorithm>

#include "backends/cuda/planner.h"
#include "backends/cuda/sample_layout.h"

namespace ridge::backends::cuda {
namespace {

// The blocks of a team wait for each other, so there are never more than the card has SMs. A warp takes at least a
// chunk.
int team_blocks(const CardLimits& card, int outputs, int chunks) {
  if (outputs > kMostTeams) return 1;
  return std::clamp(std::min(card.sm_count / outputs, ceil_div(chunks, kPickWarps)), 1, kMostTeamBlocks);
}

}  // namespace

void Planner::add(const graph::Sample& /*sample*/, const graph::Node& node) {
  const graph::Value& logits = graph_.values[node.inputs[0]];
  const Picks& picks = step_.picks;
  const int chunks = ceil_div(logits.width, kSampleChunk);
  if (chunks > kTallyBins * kWarpLanes) {
    throw InputError("the CUDA backend samples up to {} tokens, not {}", kTallyBins * kWarpLanes * kSampleChunk,
                     logits.width);
  }
  const int team = picks.shaped ? team_blocks(card_.limits(), step_.outputs, chunks) : 1;
  const gpu::Address steering = workspace_.address(&WorkLayout::steering);
  const gpu::Address candidates = workspace_.address(&WorkLayout::candidates);
  const auto results = reinterpret_cast<gpu::Address>(workspace_.results(step_.slot));
  const SampleParams params{.logits = address_of(node.inputs[0]),
                            .outputs = step_data(step_.outputs_offset()),
                            .steering = step_.steered ? steering : 0,
                            .summaries = workspace_.address(&WorkLayout::summaries),
                            .candidates = candidates,
                            .sampled = workspace_.address(&WorkLayout::sampled),
                            .results = results,
                            .vocabulary = logits.width,
                            .stride = stride_of(logits),
                            .chunks = chunks,
                            .more = picks.more ? steering + sizeof(SteeringInfo) * step_.outputs : 0,
                            .probabilities = picks.more ? results + probabilities_offset(step_.outputs) : 0,
                            .teams = team > 1 ? candidates + teams_offset(step_.outputs, logits.width) : 0};
  launch("sample", "summarise_logits", grid_of(ceil_div(chunks, kRowThreads / kWarpLanes), step_.outputs), kRowThreads,
         params);
  if (step_.steered) launches_.back().dependent = false;  // it follows the steering's upload
  if (picks.plain) launch("sample", "pick_token", grid_of(step_.outputs), kPickThreads, params);
  if (picks.shaped) launch("sample_shaped", "pick_token_shaped", grid_of(team, step_.outputs), kPickThreads, params);
}

}  // namespace ridge::backends::cuda
