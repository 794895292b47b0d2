#pragma once

#include <chrono>
#include <deque>
#include <span>
#include <string>
#include <vector>

#include "engine/page_keys.h"
#include "engine/prefix_cache.h"

namespace ridge::engine {

// Moves pages between a PrefixCache and a PageStore, a little at a time, on the engine's thread.
//
// Whole pages of full attention are stored once for all the sequences that start with them. An end is the rest of what
// it takes to resume at one length: the last, partly filled page, the sliding windows and the recurrent state.
class DiskCache {
 public:
  using Clock = std::chrono::steady_clock;

  // `fingerprint` stands for all that a page's bytes depend on but its tokens.
  DiskCache(PrefixCache& prefixes, PageStore& store, std::string fingerprint);

  // Loads what is stored of `tokens` beyond what memory has. False if it stopped at the deadline, after one page at
  // least, and should be called again.
  bool restore(const std::string& tenant, std::span<const Token> tokens, Clock::time_point deadline);

  // Notes that these tokens' pages and checkpoints are worth storing, for as long as memory has them. `to_the_end`
  // adds the last end of a model that needs no checkpoints.
  void save_later(std::string tenant, std::span<const Token> tokens, bool to_the_end = false);
  bool has_unsaved() const { return !unsaved_.empty(); }
  // Hands the store one page, if there is one that it lacks.
  void save_next();

 private:
  // A page of an end.
  struct Piece {
    int cache = 0;
    int index = 0;  // in that cache's table
    PageKey key{};
  };
  struct Unsaved {
    std::string tenant;
    PageKeys keys;
    PageStore::Stamp stamp;
    int next_page = 0;
    int end_limit = 0;  // the next end is the longest within this
    size_t next_piece = 0;
  };

  std::vector<Piece> pieces_of(const PageKeys& keys, int length) const;
  int longest_stored_end(const PageKeys& keys, int least, int most);
  void restore_end(const std::string& tenant, const PageKeys& keys, int length);
  bool save_a_page(Unsaved& unsaved);
  bool save_a_piece(Unsaved& unsaved);

  PrefixCache& prefixes_;
  PageStore& store_;
  std::string fingerprint_;
  std::deque<Unsaved> unsaved_;
};

}  // namespace ridge::engine
