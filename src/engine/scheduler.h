#pragma once

#include <vector>

#include "engine/prefix_cache.h"
#include "engine/sequence.h"

namespace ridge::engine {

struct StepLimits {
  int max_rows = 0;
  int max_spans = 0;
  int max_outputs = 0;
  bool steers_late = false;  // whether a mask may follow its step, so that the step need not wait for the last token
  // Whether generated tokens get steps of their own, and which kind goes first.
  bool separate_generated = false;
  bool generated_first = false;
};

// A step, and whose each of its results is.
struct Batch {
  struct Output {
    int position = 0;
    bool reported = false;
    bool sampled = false;
  };
  // One for each span. Its outputs follow those of the share before.
  struct Share {
    SequenceId sequence = 0;
    int64_t ticket = 0;
    std::vector<Output> outputs;
    bool ends_request = false;
    std::vector<Token> drafts;  // in the span's last rows; each has an output, and so has the row before them
  };

  backends::Step step;
  std::vector<Share> shares;
  bool steered = false;  // whether an output needs a mask or adjustments, which the step does not have yet
  int preemptions = 0;   // running requests that lost their pages to make room for it
  // Whether the host settles some of its tokens, so that no step can be planned before it ends.
  bool awaited = false;
  DraftSteering draft_steering;
};

// Fills the next step, and extends the caches for it. It has no shares if nothing can run yet.
//
// Requests are served oldest first. Each decoding one has its row set aside, and prompts are cut into chunks to fill
// the rest; a long one leaves up to half of that to much shorter ones. A prompt starts from what `prefixes` has, and
// waits for pages that an older one is about to compute.
//
// A request runs only if the pages for all its known tokens can be had: from the pool, else from `prefixes`, else from
// checkpoints, else from idle sequences, least recently used first, else from the youngest requests. If not, it waits,
// and so do all after it. Pools that hold one whole sequence therefore always make progress.
//
// It takes each job's drafts, and drops those for which there is no room. They never cost a sequence its pages.
Batch plan_step(Sequences& sequences, PagePools& pools, const StepLimits& limits, PrefixCache* prefixes = nullptr);

}  // namespace ridge::engine
