#pragma once

#include <algorithm>

#include "text/jinja/value.h"

namespace ridge::text::jinja {

// The messages of a long history are out of the cache, and a walk would wait for each twice: for its dict, which
// every copy counts itself in, and for the dict's entries. Both functions take the index that the walk has reached.

inline constexpr size_t kItemsAhead = 8;

inline void prefetch_lines(const void* start, ptrdiff_t from, size_t to) {
  constexpr ptrdiff_t kLineBytes = 64;
  const char* bytes = static_cast<const char*>(start);
  for (ptrdiff_t at = from; at < static_cast<ptrdiff_t>(to); at += kLineBytes) __builtin_prefetch(bytes + at);
  __builtin_prefetch(bytes + to - 1);
}

inline void prefetch_dict(const List& items, size_t index) {
  constexpr ptrdiff_t kCountBytes = 8;  // make_shared puts them just before the dict
  const size_t ahead = index + 2 * kItemsAhead;
  if (ahead >= items.size() || !items[ahead].is_dict()) return;
  prefetch_lines(&items[ahead].entries(), -kCountBytes, sizeof(Dict));
}

inline void prefetch_entries(const List& items, size_t index) {
  constexpr size_t kEntries = 4;
  const size_t ahead = index + kItemsAhead;
  if (ahead >= items.size() || !items[ahead].is_dict()) return;
  const Dict& dict = items[ahead].entries();
  if (dict.size() != 0) prefetch_lines(&*dict.begin(), 0, std::min(dict.size(), kEntries) * sizeof(Dict::Entry));
}

}  // namespace ridge::text::jinja
