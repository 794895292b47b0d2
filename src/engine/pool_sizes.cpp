#include "engine/pool_sizes.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "engine/sequence_cache.h"
#include "graph/cost.h"

namespace ridge::engine {
namespace {

using graph::CacheKind;
using graph::kPageTokens;

// A shared pool that is cut short by memory serves fewer sequences at once: one for this many of its tokens.
constexpr int kTokensPerSequence = 1024;
// Those after the first message, the last three, and a reply.
constexpr int kCheckpointsOfAChat = 5;
constexpr int kMemoryPerCheckpointByte = 16;
// Past this, a step has too many rows for drafts to be cheap.
constexpr int kMostDraftsInAStep = 48;
constexpr int kMostDraftingStates = 16;

int checkpoint_pages(const graph::Cache& cache, int context) {
  return cache.kind == CacheKind::kFull ? 0 : pages_for_sequence(cache, context, 0);
}

int count_checkpoints(std::span<const graph::Cache> caches, int context, int sequences, uint64_t free_bytes) {
  double bytes = 0;
  for (const graph::Cache& cache : caches) {
    const double layer = cache.kind == CacheKind::kRecurrent ? static_cast<double>(cache.state_values * sizeof(float))
                                                             : graph::token_bytes(cache) * kPageTokens;
    bytes += layer * cache.layers * checkpoint_pages(cache, context);
  }
  const double affordable = static_cast<double>(free_bytes) / kMemoryPerCheckpointByte / std::max(bytes, 1.0);
  return static_cast<int>(std::clamp<double>(affordable, 1, kCheckpointsOfAChat + 2 * (sequences - 1)));
}

}  // namespace

void size_pools(std::span<const graph::Cache> caches, const LoadOptions& options, int chosen_pool, uint64_t free_bytes,
                backends::ProgramOptions& program) {
  const int context = program.max_context, parallel = program.max_spans;
  // The rows that a recurrent state computes again after a rejection come out of the same allowance as drafts.
  const bool repeats =
      options.draft_tokens > 0 && std::ranges::count(caches, CacheKind::kRecurrent, &graph::Cache::kind) != 0;
  const int drafts = std::min(parallel * (repeats ? kMaxDraftTokens : options.draft_tokens), kMostDraftsInAStep);
  program.max_outputs = std::min(std::max(options.max_outputs, parallel + drafts), program.max_rows);

  const int64_t shared = ceil_div(std::max<int64_t>(options.cache_tokens.value_or(0), chosen_pool), kPageTokens);
  int64_t sequences = parallel;
  if (options.cache_tokens) {
    const int64_t most =
        options.cache_tokens > 0 ? shared : ceil_div(chosen_pool, std::min(context, kTokensPerSequence));
    sequences = std::clamp<int64_t>(most, 1, parallel);
  }
  const int64_t checkpoints = options.checkpoints >= 0
                                  ? options.checkpoints
                                  : count_checkpoints(caches, context, static_cast<int>(sequences), free_bytes);
  const bool has_checkpoints = std::ranges::count(caches, CacheKind::kFull, &graph::Cache::kind) < std::ssize(caches);
  program.pages.clear();
  for (const graph::Cache& cache : caches) {
    const int64_t one = pages_for_sequence(cache, context, program.max_rows);
    int64_t pages = one + (sequences - 1) * pages_for_sequence(cache, context, backends::kMaxGeneratedRows);
    if (options.cache_tokens)
      pages = std::max(one, cache.kind == CacheKind::kFull ? shared : std::min(pages, std::max(shared, sequences)));
    if (cache.kind == CacheKind::kRecurrent && drafts > 0) pages += std::min<int64_t>(sequences, kMostDraftingStates);
    // A window's checkpoints hold different pages of the sequences, so there can be no more of them than of those.
    const int64_t whole = options.cache_tokens ? shared : parallel * int64_t{ceil_div(context, kPageTokens)};
    int64_t spare = checkpoints * checkpoint_pages(cache, context);
    if (cache.kind == CacheKind::kSlidingWindow)
      spare = std::min(spare, std::max<int64_t>(whole - pages, 0) + checkpoints);
    // Each also has its own copy of a partly filled page, which a chat that nearly fills its context must not evict.
    if (cache.kind == CacheKind::kFull && has_checkpoints && !options.cache_tokens) spare = checkpoints;
    program.pages.push_back(static_cast<int>(pages + spare));
  }
}

}  // namespace ridge::engine
