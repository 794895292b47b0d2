#include "engine/prefix_cache.h"

#include <algorithm>

#include "base/affixes.h"

namespace ridge::engine {
namespace {

constexpr size_t kPageTokens = graph::kPageTokens;

// The tokens of page `index`, or as many of them as there are.
std::span<const Token> page_tokens(std::span<const Token> tokens, size_t index) {
  tokens = tokens.subspan(index * kPageTokens);
  return tokens.first(std::min(tokens.size(), kPageTokens));
}

}  // namespace

bool PrefixCache::TokenOrder::operator()(std::span<const Token> a, std::span<const Token> b) const {
  return std::ranges::lexicographical_compare(a, b);
}

PrefixCache::PrefixCache(PagePools& pools, int capacity) : pools_(&pools), capacity_(capacity) {
  for (size_t cache = 0; cache < pools.size(); ++cache) needs_checkpoints_ |= !is_full(cache);
}

PrefixCache::Children& PrefixCache::below(const std::string& tenant, const Path& path) {
  return path.empty() ? roots_[tenant] : path.back()->children;
}

// The entries of the whole pages that `tokens` start with.
PrefixCache::Path PrefixCache::walk(const std::string& tenant, std::span<const Token> tokens) {
  Path path;
  while (path.size() < tokens.size() / kPageTokens) {
    Children& children = below(tenant, path);
    const auto found = children.find(page_tokens(tokens, path.size()));
    if (found == children.end()) break;
    path.push_back(found->second);
  }
  return path;
}

// Both end a walk's path at the best place to resume, and return how many tokens that is.
int PrefixCache::reach_checkpoint(const std::string& tenant, std::span<const Token> tokens, Path& path) {
  for (;; path.pop_back()) {
    const Children& children = below(tenant, path);
    for (auto rest = page_tokens(tokens, path.size()); !rest.empty(); rest = rest.first(rest.size() - 1)) {
      const auto found = children.find(rest);
      if (found == children.end() || found->second->checkpoint.empty()) continue;
      path.push_back(found->second);
      return static_cast<int>((path.size() - 1) * kPageTokens + rest.size());
    }
    if (path.empty()) return 0;
  }
}

int PrefixCache::reach_token(const std::string& tenant, std::span<const Token> tokens, Path& path) {
  const size_t whole = path.size() * kPageTokens;
  const Children& children = below(tenant, path);
  const std::span<const Token> rest = page_tokens(tokens, path.size());
  // In sorted order, the key with the longest common start is a neighbour.
  const auto after = children.lower_bound(rest);
  const auto shared = [&](auto child) { return child == children.end() ? 0 : common_length(rest, child->first); };
  const auto best = after != children.begin() && shared(std::prev(after)) > shared(after) ? std::prev(after) : after;
  if (shared(best) > 0) path.push_back(best->second);
  return static_cast<int>(whole + shared(best));
}

SequenceCache::State PrefixCache::state_of(const Path& path, int length) const {
  SequenceCache::State state{length, std::vector<SequenceCache::Table>(pools_->size())};
  for (size_t index = 0; index < pools_->size(); ++index) {
    if (!is_full(index)) continue;
    for (const auto& entry : path) state.tables[index].push_back(entry->pages[index]);
  }
  return state;
}

SequenceCache::State PrefixCache::reach(const std::string& tenant, std::span<const Token> tokens, Path& path) {
  path = walk(tenant, tokens);
  const int length = needs_checkpoints_ ? reach_checkpoint(tenant, tokens, path) : reach_token(tenant, tokens, path);
  SequenceCache::State state = state_of(path, length);
  for (size_t index = 0; index < pools_->size() && length > 0; ++index) {
    if (!is_full(index)) state.tables[index] = path.back()->checkpoint[index];
  }
  return state;
}

SequenceCache::State PrefixCache::find(const std::string& tenant, std::span<const Token> tokens) {
  Path path;
  return reach(tenant, tokens, path);
}

void PrefixCache::resume(const std::string& tenant, std::span<const Token> tokens, SequenceCache& cache) {
  Path path;
  SequenceCache::State state = reach(tenant, tokens, path);
  if (state.length < kLeastResumedTokens || state.length <= cache.length()) return;
  touch(path);
  path.back()->checkpoint_used = ++uses_;
  cache.assign(std::move(state));
}

void PrefixCache::append(const std::string& tenant, Path& path, std::span<const Token> tokens,
                         std::vector<Page> pages) {
  Children& siblings = below(tenant, path);
  // An entry that this one continues has nothing more to offer, unless it is a checkpoint.
  if (const auto next = siblings.lower_bound(tokens); next != siblings.begin()) {
    const auto& [shorter, entry] = *std::prev(next);
    if (common_length(shorter, tokens) == shorter.size() && entry->checkpoint.empty()) erase(entry);
  }
  const auto entry = entries_.insert(entries_.end(), {.siblings = &siblings, .pages = std::move(pages)});
  entry->place = siblings.emplace(std::vector(tokens.begin(), tokens.end()), entry).first;
  path.push_back(entry);
}

void PrefixCache::keep(const std::string& tenant, std::span<const Token> tokens, const SequenceCache& cache,
                       bool to_the_end) {
  const std::vector<SequenceCache::Table>& tables = cache.state().tables;
  const bool checkpoints = to_the_end && needs_checkpoints_ && cache.length() == std::ssize(tokens);
  if (needs_checkpoints_ ? !checkpoints : !to_the_end) tokens = tokens.first(tokens.size() / kPageTokens * kPageTokens);
  if (tokens.empty()) return;
  Path path = walk(tenant, tokens);
  while (path.size() * kPageTokens < tokens.size()) {
    const std::span<const Token> own = page_tokens(tokens, path.size());
    const Children& children = below(tenant, path);
    const auto next = children.lower_bound(own);
    const bool covered = next != children.end() && common_length(own, next->first) == own.size();
    if (covered && (!checkpoints || next->first.size() == own.size())) {
      path.push_back(next->second);
      continue;
    }
    std::vector<Page> pages(tables.size());
    for (size_t index = 0; index < tables.size(); ++index) {
      if (is_full(index)) pages[index] = tables[index][path.size()];
    }
    append(tenant, path, own, std::move(pages));
  }
  if (checkpoints) {
    path.back()->checkpoint_used = ++uses_;
    path.back()->checkpoint.resize(tables.size());
    for (size_t index = 0; index < tables.size(); ++index) {
      if (!is_full(index)) path.back()->checkpoint[index] = tables[index];
    }
  }
  touch(path);
  drop_leaves([this] { return entries_.size() <= capacity_; });
}

void PrefixCache::touch(const Path& path) {
  for (auto entry = path.rbegin(); entry != path.rend(); ++entry) entries_.splice(entries_.end(), entries_, *entry);
}

std::list<PrefixCache::Entry>::iterator PrefixCache::erase(std::list<Entry>::iterator entry) {
  entry->siblings->erase(entry->place);
  return entries_.erase(entry);
}

// A full page that a sequence holds would not come free. A partly filled one spares that sequence a copy.
void PrefixCache::drop_leaves(const std::function<bool()>& enough) {
  for (auto entry = entries_.begin(); entry != entries_.end() && !enough();) {
    const bool in_use = entry->place->first.size() == kPageTokens && std::ranges::any_of(entry->pages, &Page::shared);
    entry = entry->children.empty() && !in_use ? erase(entry) : std::next(entry);
  }
}

void PrefixCache::evict(size_t cache, const std::function<bool()>& enough) {
  if (is_full(cache)) return drop_leaves(enough);
  // Not in the entries' order, where every turn of a chat would renew the checkpoints of the turns before it.
  std::vector<std::list<Entry>::iterator> holders;
  for (auto entry = entries_.begin(); entry != entries_.end(); ++entry) {
    if (!entry->checkpoint.empty()) holders.push_back(entry);
  }
  std::ranges::sort(holders, {}, [](const auto& entry) { return entry->checkpoint_used; });
  for (const auto& entry : holders) {
    if (enough()) return;
    entry->checkpoint.clear();
    if (entry->place->first.size() < kPageTokens) erase(entry);
  }
}

void PrefixCache::clear() {
  roots_.clear();
  entries_.clear();
}

int64_t PrefixCache::spare_pages() const {
  int64_t spare = 0;
  for (size_t cache = 0; cache < pools_->size(); ++cache) {
    std::vector<int> own((*pools_)[cache].size());
    const auto count = [&](const Page& page) { spare += page && ++own[page.id()] == page.references() ? 1 : 0; };
    for (const Entry& entry : entries_) {
      count(entry.pages[cache]);
      if (!entry.checkpoint.empty()) std::ranges::for_each(entry.checkpoint[cache], count);
    }
  }
  return spare;
}

int PrefixCache::pages_held(const std::string& tenant, std::span<const Token> tokens) {
  return static_cast<int>(walk(tenant, tokens).size());
}

uint64_t PrefixCache::page_bytes() const {
  uint64_t bytes = 0;
  for (size_t cache = 0; cache < pools_->size(); ++cache) bytes += is_full(cache) ? (*pools_)[cache].page_bytes() : 0;
  return bytes;
}

bool PrefixCache::read(const std::string& tenant, std::span<const Token> tokens, std::span<std::byte> to) {
  const Path path = walk(tenant, tokens);
  if (path.size() * kPageTokens != tokens.size()) return false;
  for (size_t cache = 0; cache < pools_->size(); ++cache) {
    if (!is_full(cache)) continue;
    PagePool& pool = (*pools_)[cache];
    pool.read(path.back()->pages[cache], to.first(pool.page_bytes()));
    to = to.subspan(pool.page_bytes());
  }
  return true;
}

bool PrefixCache::insert(const std::string& tenant, std::span<const Token> tokens, std::span<const std::byte> from) {
  touch(walk(tenant, tokens));
  const auto has_room = [this] {
    return std::ranges::all_of(*pools_, [](const PagePool& pool) {
      return pool.shape().kind != graph::CacheKind::kFull || pool.free_pages() > 0;
    });
  };
  drop_leaves(has_room);
  Path path = walk(tenant, tokens);
  if (path.size() * kPageTokens == tokens.size()) return true;
  if ((path.size() + 1) * kPageTokens != tokens.size() || !has_room()) return false;
  std::vector<Page> pages(pools_->size());
  for (size_t cache = 0; cache < pools_->size(); ++cache) {
    if (!is_full(cache)) continue;
    PagePool& pool = (*pools_)[cache];
    pages[cache] = pool.allocate_with(from.first(pool.page_bytes()));
    from = from.subspan(pool.page_bytes());
  }
  append(tenant, path, tokens.last(kPageTokens), std::move(pages));
  touch(path);
  return true;
}

SequenceCache::State PrefixCache::whole_pages(const std::string& tenant, std::span<const Token> tokens) {
  const Path path = walk(tenant, tokens);
  return state_of(path, static_cast<int>(path.size() * kPageTokens));
}

}  // namespace ridge::engine
