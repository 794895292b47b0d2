#include "engine/disk_cache.h"

#include <algorithm>

namespace ridge::engine {
namespace {

using graph::kPageTokens;

// Under steady load, the oldest wishes are for pages that have left memory anyway.
constexpr size_t kMostUnsaved = 256;

// A page is of no use without those before it, so it counts as a little older.
PageStore::Stamp page_stamp(PageStore::Stamp stamp, int page) { return stamp - std::chrono::microseconds(page); }
PageStore::Stamp stamp_now(int page) { return page_stamp(PageStore::Stamp::clock::now(), page); }

std::span<const Token> through_page(std::span<const Token> tokens, int page) {
  return tokens.first(static_cast<size_t>(page + 1) * kPageTokens);
}

}  // namespace

DiskCache::DiskCache(PrefixCache& prefixes, PageStore& store, std::string fingerprint)
    : prefixes_(prefixes), store_(store), fingerprint_(std::move(fingerprint)) {}

// Each cache's last page comes first, since it is the least likely to be stored. A window's whole pages have the same
// keys in every end that holds them.
std::vector<DiskCache::Piece> DiskCache::pieces_of(const PageKeys& keys, int length) const {
  std::vector<Piece> pieces;
  for (int cache = 0; cache < std::ssize(prefixes_.pools()); ++cache) {
    const graph::Cache& shape = prefixes_.pools()[cache].shape();
    const PageRange live = live_pages(shape, length);
    const int first = shape.kind == graph::CacheKind::kFull ? length / kPageTokens : live.first;
    for (int index = live.end - 1; index >= first; --index) {
      pieces.push_back({cache, index, keys.piece(cache, index == live.end - 1 ? length : (index + 1) * kPageTokens)});
    }
  }
  return pieces;
}

// Among the lengths from `least` to `most`; 0 if none is stored.
int DiskCache::longest_stored_end(const PageKeys& keys, int least, int most) {
  for (int page = most / kPageTokens; least <= most && page >= least / kPageTokens; --page) {
    if (!store_.touch(keys.marker(page), stamp_now(page))) continue;
    const int first = std::max(least, page * kPageTokens);
    for (int length = std::min(most, (page + 1) * kPageTokens - 1); length >= first; --length) {
      const auto stored = [&](const Piece& piece) { return store_.touch(piece.key, stamp_now(page)); };
      if (std::ranges::all_of(pieces_of(keys, length), stored)) return length;
    }
  }
  return 0;
}

void DiskCache::restore_end(const std::string& tenant, const PageKeys& keys, int length) {
  const std::span<const Token> tokens = keys.tokens().first(length);
  SequenceCache::State state = prefixes_.whole_pages(tenant, tokens);
  state.length = length;
  PagePools& pools = prefixes_.pools();
  for (size_t cache = 0; cache < pools.size(); ++cache) {
    state.tables[cache].resize(live_pages(pools[cache].shape(), length).end);
  }
  std::vector<std::byte> bytes;
  for (const auto& [cache, index, key] : pieces_of(keys, length)) {
    PagePool& pool = pools[cache];
    if (pool.free_pages() == 0) prefixes_.evict(cache, [&pool] { return pool.free_pages() > 0; });
    bytes.resize(pool.page_bytes());
    if (pool.free_pages() == 0 || !store_.read(key, bytes)) return;
    state.tables[cache][index] = pool.allocate_with(bytes);
  }
  SequenceCache restored(pools);
  restored.assign(std::move(state));
  prefixes_.keep(tenant, tokens, restored, true);
}

bool DiskCache::restore(const std::string& tenant, std::span<const Token> tokens, Clock::time_point deadline) {
  const PageKeys keys(fingerprint_, tenant, {tokens.begin(), tokens.end()});
  // A request computes its last token again.
  const int last = static_cast<int>(tokens.size()) - 1;
  const auto least_of_use = [&] {
    return std::max(prefixes_.find(tenant, tokens.first(last)).length + 1, kLeastResumedTokens);
  };
  const int pages =
      prefixes_.needs_checkpoints() ? longest_stored_end(keys, least_of_use(), last) / kPageTokens : keys.whole_pages();
  std::vector<std::byte> bytes;
  const int held = prefixes_.pages_held(tenant, tokens);
  int page = held;
  for (; page < pages && store_.touch(keys.page(page), stamp_now(page)); ++page) {
    if (page > held && Clock::now() >= deadline) return false;
    bytes.resize(prefixes_.page_bytes());
    if (!store_.read(keys.page(page), bytes) || !prefixes_.insert(tenant, through_page(tokens, page), bytes)) break;
  }
  const int reach = (prefixes_.pages_held(tenant, tokens) + 1) * kPageTokens - 1;
  if (const int end = longest_stored_end(keys, least_of_use(), std::min(last, reach))) restore_end(tenant, keys, end);
  return true;
}

void DiskCache::save_later(std::string tenant, std::span<const Token> tokens, bool to_the_end) {
  if (tokens.size() < kPageTokens && !to_the_end) return;
  if (unsaved_.size() == kMostUnsaved) unsaved_.pop_front();
  PageKeys keys(fingerprint_, tenant, {tokens.begin(), tokens.end()});
  unsaved_.push_back({.tenant = std::move(tenant),
                      .keys = std::move(keys),
                      .stamp = PageStore::Stamp::clock::now(),
                      .end_limit = to_the_end || prefixes_.needs_checkpoints() ? static_cast<int>(tokens.size()) : 0});
}

bool DiskCache::save_a_page(Unsaved& unsaved) {
  const PageKeys& keys = unsaved.keys;
  while (unsaved.next_page < keys.whole_pages()) {
    const int page = unsaved.next_page++;
    if (store_.touch(keys.page(page), page_stamp(unsaved.stamp, page))) continue;
    std::vector<std::byte> bytes(prefixes_.page_bytes());
    if (!prefixes_.read(unsaved.tenant, through_page(keys.tokens(), page), bytes)) break;
    store_.write(keys.page(page), page_stamp(unsaved.stamp, page), std::move(bytes));
    return true;
  }
  unsaved.next_page = keys.whole_pages();
  return false;
}

bool DiskCache::save_a_piece(Unsaved& unsaved) {
  for (; unsaved.end_limit >= kLeastResumedTokens; unsaved.next_piece = 0) {
    const SequenceCache::State state = prefixes_.find(unsaved.tenant, unsaved.keys.tokens().first(unsaved.end_limit));
    if (state.length < kLeastResumedTokens) break;
    // Memory may have lost the end that was under way.
    if (std::exchange(unsaved.end_limit, state.length) != state.length) unsaved.next_piece = 0;
    const int page = state.length / kPageTokens;
    const PageStore::Stamp stamp = page_stamp(unsaved.stamp, page);
    const std::vector<Piece> pieces = pieces_of(unsaved.keys, state.length);
    while (unsaved.next_piece < pieces.size()) {
      const auto& [cache, index, key] = pieces[unsaved.next_piece++];
      if (store_.touch(key, stamp)) continue;
      PagePool& pool = prefixes_.pools()[cache];
      std::vector<std::byte> bytes(pool.page_bytes());
      pool.read(state.tables[cache][index], bytes);
      store_.write(key, stamp, std::move(bytes));
      return true;
    }
    if (const PageKey marker = unsaved.keys.marker(page); !store_.touch(marker, stamp)) store_.write(marker, stamp, {});
    unsaved.end_limit = prefixes_.needs_checkpoints() ? state.length - 1 : 0;
  }
  return false;
}

void DiskCache::save_next() {
  while (!unsaved_.empty() && !save_a_page(unsaved_.front()) && !save_a_piece(unsaved_.front())) unsaved_.pop_front();
}

}  // namespace ridge::engine
