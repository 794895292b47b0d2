#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "engine/page_pool.h"

namespace ridge::engine {

// One for each of a graph's caches. A deque, because pages point to their pool.
using PagePools = std::deque<PagePool>;

// The most pages of a cache that one sequence holds, checkpoints aside, when no step gives it more than `max_rows`.
int pages_for_sequence(const graph::Cache& shape, int context, int max_rows);

// The indices in a table of the pages that the position after `length` tokens reads.
struct PageRange {
  int first = 0;
  int end = 0;
};
PageRange live_pages(const graph::Cache& shape, int length);

// The pages that hold a sequence's first length() positions, in every cache.
// A copy is a fork: the two share their pages, and whichever writes to a shared page first copies it.
class SequenceCache {
 public:
  using Table = std::vector<Page>;
  struct State {
    int length = 0;
    std::vector<Table> tables;  // by cache
  };

  explicit SequenceCache(PagePools& pools) : pools_(&pools), now_{0, std::vector<Table>(pools.size())} {}

  int length() const { return now_.length; }
  const State& state() const { return now_; }
  // Takes pages that hold more of the same tokens.
  void assign(State state) { now_ = std::move(state); }

  // Frees the pages that have left a sliding window. Not between extend() and the submission of its span.
  void slide();

  // The free pages of `cache` that extend() takes.
  int pages_needed(int cache, int rows, bool tentative = false) const;

  // Makes room for the next positions, and gives the span that computes them. A tentative span may hold wrong
  // tokens, so the windows and a copy of the recurrent state stay as they were until settle().
  backends::Span extend(int rows, bool tentative = false);
  // Ends a tentative span, of which the positions below `length` were right. Unless that is all of it, a recurrent
  // state takes the cache back to the span's start.
  void settle(int length);

  // Keeps what roll_back() needs to return to this length: the sliding windows and the recurrent state.
  void checkpoint();
  void drop_checkpoints() { checkpoints_.clear(); }
  size_t checkpoints() const { return checkpoints_.size(); }
  void drop_oldest_checkpoint() { checkpoints_.erase(checkpoints_.begin()); }

  // Forgets every position from `length` on. If a window has moved past that point or a state is recurrent, it goes
  // further back: to the latest checkpoint before it, or else to the start.
  void roll_back(int length);

 private:
  const graph::Cache& shape(size_t cache) const { return (*pools_)[cache].shape(); }
  bool must_copy_last_page(size_t cache) const;
  bool can_trim_to(int length) const;

  PagePools* pools_;
  State now_;
  std::vector<State> checkpoints_;  // by length; full attention needs none, so its tables are empty here
  std::optional<State> before_;     // a tentative span: where it starts, and the recurrent tables
};

}  // namespace ridge::engine
