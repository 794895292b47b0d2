#pragma once

#include <span>
#include <string>
#include <vector>

#include "engine/page_store.h"
#include "engine/request.h"

namespace ridge::engine {

// The keys under which a sequence's pages are stored: a chain of hashes of the fingerprint, the tenant and the tokens.
class PageKeys {
 public:
  PageKeys(const std::string& fingerprint, const std::string& tenant, std::vector<Token> tokens);

  std::span<const Token> tokens() const { return tokens_; }
  int whole_pages() const { return static_cast<int>(chain_.size()) - 1; }

  // Of a whole page, over all caches of full attention.
  const PageKey& page(int index) const { return chain_[index + 1]; }
  // Of one cache's page, as it was when the sequence had `length` tokens and that page was its last.
  PageKey piece(int cache, int length) const;
  // Of an empty file that says that some sequence has an end stored after that many whole pages, and before the next.
  PageKey marker(int pages) const;

 private:
  std::vector<Token> tokens_;
  std::vector<PageKey> chain_;  // after each number of whole pages
};

}  // namespace ridge::engine
