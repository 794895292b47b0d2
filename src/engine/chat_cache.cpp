#include "engine/chat_cache.h"

#include <algorithm>

#include "base/host_memory.h"
#include "engine/disk_cache.h"

namespace ridge::engine {

struct ChatCache::Disk {
  Disk(PrefixCache& prefixes, const Runtime& runtime, const Options& options)
      : store(options.folder, options.folder_bytes, options.warn), cache(prefixes, store, runtime.fingerprint()) {}

  PageStore store;
  DiskCache cache;
};

ChatCache::ChatCache(Runtime& runtime, Options options)
    : runtime_(runtime),
      options_(std::move(options)),
      prefixes_(runtime.engine().cache_prefixes(prefix_capacity(runtime))) {}

ChatCache::~ChatCache() { prefixes_.clear(); }

Reply ChatCache::reply(const text::Tokenizer& tokenizer, Request request, const ReplyOptions& options,
                       std::vector<int> boundaries) {
  Engine& engine = runtime_.engine();
  std::vector<Token>& ends = request.end_tokens;
  if (ends.empty()) ends.assign(tokenizer.end_tokens().begin(), tokenizer.end_tokens().end());
  const bool finds_boundaries = boundaries.empty();
  for (int length = 1; finds_boundaries && length < std::ssize(request.prompt); ++length) {
    if (std::ranges::count(ends, request.prompt[length - 1]) != 0) boundaries.push_back(length);
  }
  const SequenceId id = engine.create("", std::move(boundaries));
  try {
    engine.start(id, std::move(request));
    Reply reply = await_reply(engine, id, tokenizer, options);
    last_.assign(engine.tokens(id).begin(), engine.tokens(id).end());
    engine.remove(id);
    return reply;
  } catch (...) {
    engine.remove(id);
    throw;
  }
}

ChatCache::Disk& ChatCache::disk() {
  if (!disk_) disk_ = std::make_unique<Disk>(prefixes_, runtime_, options_);
  return *disk_;
}

void ChatCache::load(std::span<const Token> prompt) {
  if (!prompt.empty()) disk().cache.restore("", prompt, DiskCache::Clock::time_point::max());
}

void ChatCache::save() {
  if (last_.empty()) return;
  DiskCache& cache = disk().cache;
  cache.save_later("", last_, true);
  while (cache.has_unsaved()) cache.save_next();
}

// The host commits a pool's pages as they are written, so there the prefix cache is what would fill the memory. The
// pools themselves bound the checkpoints.
int prefix_capacity(Runtime& runtime) {
  constexpr uint64_t kMostHostBytes = uint64_t{8} << 30;
  constexpr uint64_t kMostEntries = kMaxCacheTokens / graph::kPageTokens;
  const PagePools& pools = runtime.engine().pools();
  uint64_t pages = 0, host_page_bytes = 0;
  bool has_full = false;
  for (int cache = 0; cache < std::ssize(pools); ++cache) {
    pages += pools[cache].size();
    if (pools[cache].shape().kind != graph::CacheKind::kFull) continue;
    has_full = true;
    for (const auto& [backend, program] : runtime.segments()) {
      if (backend->runs_from_mapping()) host_page_bytes += program->page_bytes(cache);
    }
  }
  // Without full attention, entries hold no pages and only lead to the checkpoints.
  if (!has_full) pages *= runtime.engine().context() / graph::kPageTokens + 1;
  if (host_page_bytes != 0)
    pages = std::min(pages, std::min(kMostHostBytes, available_host_bytes() / 4) / host_page_bytes);
  return static_cast<int>(std::min(pages, kMostEntries));
}

}  // namespace ridge::engine
