#pragma once

#include <functional>
#include <list>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/request.h"
#include "engine/sequence_cache.h"

namespace ridge::engine {

// Resuming inside a page copies it, which costs more than computing a few tokens.
inline constexpr int kLeastResumedTokens = 8;

// Keeps the pages of earlier sequences for later ones that start with the same tokens: a tree for each tenant, with an
// entry for each page. It only shares the pools' pages, so an entry that a sequence also holds costs nothing.
//
// Full attention can resume at any token. Sliding windows and recurrent states resume only at a checkpoint.
class PrefixCache {
 public:
  // Past `capacity` entries, the least recently used ones that no sequence holds are dropped.
  PrefixCache(PagePools& pools, int capacity);
  PrefixCache(const PrefixCache&) = delete;
  PrefixCache& operator=(const PrefixCache&) = delete;

  bool needs_checkpoints() const { return needs_checkpoints_; }

  PagePools& pools() const { return *pools_; }

  // The longest start of `tokens` at which a sequence can resume. Looking does not count as a use.
  SequenceCache::State find(const std::string& tenant, std::span<const Token> tokens);
  // Gives `cache` the longest start of `tokens` that is here, if that is more than it has.
  void resume(const std::string& tenant, std::span<const Token> tokens, SequenceCache& cache);

  // `cache` holds at least `tokens`, in steps that have been submitted. With `to_the_end` the last, partly filled page
  // is kept too, and a checkpoint if the cache ends there.
  void keep(const std::string& tenant, std::span<const Token> tokens, const SequenceCache& cache, bool to_the_end);

  // Frees pages of one pool, least recently used first, until `enough` or until no more would come free.
  void evict(size_t cache, const std::function<bool()>& enough);
  void clear();

  // Of all pools: pages that nothing else holds.
  int64_t spare_pages() const;

  // For keeping pages of full attention elsewhere. `tokens` fill whole pages; read() and insert() move the last of
  // them, and fail if the one before it is not here or no page is free.
  int pages_held(const std::string& tenant, std::span<const Token> tokens);
  uint64_t page_bytes() const;
  bool read(const std::string& tenant, std::span<const Token> tokens, std::span<std::byte> to);
  bool insert(const std::string& tenant, std::span<const Token> tokens, std::span<const std::byte> from);
  // The whole pages of full attention that `tokens` start with, and empty tables for the other caches.
  SequenceCache::State whole_pages(const std::string& tenant, std::span<const Token> tokens);

 private:
  struct Entry;
  struct TokenOrder {
    using is_transparent = void;  // NOLINT(readability-identifier-naming)
    bool operator()(std::span<const Token> a, std::span<const Token> b) const;
  };
  using Children = std::map<std::vector<Token>, std::list<Entry>::iterator, TokenOrder>;
  struct Entry {
    Children* siblings = nullptr;
    Children::iterator place;                      // among them; its key is this page's tokens
    Children children;                             // only below a full page
    std::vector<Page> pages;                       // by cache; none for those that need checkpoints
    std::vector<SequenceCache::Table> checkpoint;  // by cache, at this entry's end; empty if there is none
    int64_t checkpoint_used = 0;                   // by `uses_`
  };
  using Path = std::vector<std::list<Entry>::iterator>;

  bool is_full(size_t cache) const { return (*pools_)[cache].shape().kind == graph::CacheKind::kFull; }
  Children& below(const std::string& tenant, const Path& path);
  Path walk(const std::string& tenant, std::span<const Token> tokens);
  int reach_checkpoint(const std::string& tenant, std::span<const Token> tokens, Path& path);
  int reach_token(const std::string& tenant, std::span<const Token> tokens, Path& path);
  SequenceCache::State state_of(const Path& path, int length) const;
  SequenceCache::State reach(const std::string& tenant, std::span<const Token> tokens, Path& path);
  void append(const std::string& tenant, Path& path, std::span<const Token> tokens, std::vector<Page> pages);
  void touch(const Path& path);
  std::list<Entry>::iterator erase(std::list<Entry>::iterator entry);
  void drop_leaves(const std::function<bool()>& enough);

  PagePools* pools_;
  size_t capacity_;
  bool needs_checkpoints_ = false;
  int64_t uses_ = 0;
  std::map<std::string, Children> roots_;
  std::list<Entry> entries_;  // least recently used first, and each after its children
};

}  // namespace ridge::engine
