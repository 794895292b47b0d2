#include "engine/sequence_cache.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace ridge::engine {
namespace {

using graph::CacheKind;
using graph::kPageTokens;

int table_size(const graph::Cache& shape, int length) {
  return shape.kind == CacheKind::kRecurrent ? std::min(length, 1) : ceil_div(length, kPageTokens);
}

int first_page_read(const graph::Cache& shape, int position) {
  return shape.kind == CacheKind::kSlidingWindow ? std::max(0, position - shape.window + 1) / kPageTokens : 0;
}

}  // namespace

int pages_for_sequence(const graph::Cache& shape, int context, int max_rows) {
  if (shape.kind != CacheKind::kSlidingWindow) return table_size(shape, context);
  return std::min(table_size(shape, context), ceil_div(shape.window + max_rows, kPageTokens) + 1);
}

PageRange live_pages(const graph::Cache& shape, int length) {
  return {first_page_read(shape, length), table_size(shape, length)};
}

bool SequenceCache::must_copy_last_page(size_t cache) const {
  const bool rewritten = shape(cache).kind == CacheKind::kRecurrent || length() % kPageTokens != 0;
  return length() > 0 && rewritten && now_.tables[cache].back().shared();
}

void SequenceCache::slide() {
  const int settled = before_ ? before_->length : length();
  for (size_t cache = 0; cache < now_.tables.size(); ++cache) {
    Table& table = now_.tables[cache];
    for (int index = first_page_read(shape(cache), settled) - 1; index >= 0 && table[index]; --index) {
      table[index] = {};
    }
  }
}

int SequenceCache::pages_needed(int cache, int rows, bool tentative) const {
  if (rows == 0) return 0;
  if (tentative && shape(cache).kind == CacheKind::kRecurrent) return 1;
  const int added = table_size(shape(cache), length() + rows) - table_size(shape(cache), length());
  return added + (must_copy_last_page(cache) ? 1 : 0);
}

backends::Span SequenceCache::extend(int rows, bool tentative) {
  slide();
  if (tentative) before_ = State{length(), std::vector<Table>(now_.tables.size())};
  backends::Span span{.position = length(), .rows = rows};
  for (size_t cache = 0; cache < now_.tables.size(); ++cache) {
    PagePool& pool = (*pools_)[cache];
    Table& table = now_.tables[cache];
    if (tentative && shape(cache).kind == CacheKind::kRecurrent) before_->tables[cache] = table;
    if (must_copy_last_page(cache)) table.back() = pool.copy_of(table.back());
    while (std::ssize(table) < table_size(shape(cache), length() + rows)) table.push_back(pool.allocate());
    std::ranges::transform(table, span.pages.emplace_back(table.size()).begin(), &Page::id);
  }
  now_.length += rows;
  return span;
}

void SequenceCache::settle(int length) {
  std::optional<State> before = std::exchange(before_, std::nullopt);
  if (!before || length >= now_.length) return roll_back(length);
  now_.length = length;
  for (size_t cache = 0; cache < now_.tables.size(); ++cache) {
    if (shape(cache).kind != CacheKind::kRecurrent) continue;
    now_.tables[cache] = std::move(before->tables[cache]);
    now_.length = before->length;
  }
  for (size_t cache = 0; cache < now_.tables.size(); ++cache) {
    now_.tables[cache].resize(table_size(shape(cache), now_.length));
  }
}

void SequenceCache::checkpoint() {
  if (length() == 0 || (!checkpoints_.empty() && checkpoints_.back().length == length())) return;
  slide();
  State& saved = checkpoints_.emplace_back(now_);
  for (size_t cache = 0; cache < saved.tables.size(); ++cache) {
    if (shape(cache).kind == CacheKind::kFull) saved.tables[cache] = Table();
  }
}

bool SequenceCache::can_trim_to(int length) const {
  for (size_t cache = 0; cache < now_.tables.size(); ++cache) {
    if (shape(cache).kind == CacheKind::kRecurrent) return false;
    const int first = first_page_read(shape(cache), length);
    if (first < table_size(shape(cache), length) && !now_.tables[cache][first]) return false;
  }
  return true;
}

void SequenceCache::roll_back(int length) {
  if (length >= now_.length) return;
  std::erase_if(checkpoints_, [&](const State& saved) { return saved.length > length; });
  const bool restore = !can_trim_to(length);
  now_.length = !restore ? length : checkpoints_.empty() ? 0 : checkpoints_.back().length;
  for (size_t cache = 0; cache < now_.tables.size(); ++cache) {
    if (restore && now_.length > 0 && shape(cache).kind != CacheKind::kFull) {
      now_.tables[cache] = checkpoints_.back().tables[cache];
    }
    now_.tables[cache].resize(table_size(shape(cache), now_.length));
  }
}

}  // namespace ridge::engine
