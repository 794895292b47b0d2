#include "engine/page_keys.h"

#include <openssl/sha.h>

#include "graph/graph.h"

namespace ridge::engine {
namespace {

template <class Item>
PageKey chain(const PageKey& before, std::span<const Item> items) {
  std::vector<uint8_t> message(before.begin(), before.end());
  for (const std::byte byte : std::as_bytes(items)) message.push_back(static_cast<uint8_t>(byte));
  PageKey key{};
  SHA256(message.data(), message.size(), key.data());
  return key;
}

}  // namespace

PageKeys::PageKeys(const std::string& fingerprint, const std::string& tenant, std::vector<Token> tokens)
    : tokens_(std::move(tokens)), chain_{chain<char>(chain<char>({}, fingerprint), tenant)} {
  for (std::span<const Token> rest = tokens_; rest.size() >= graph::kPageTokens;
       rest = rest.subspan(graph::kPageTokens)) {
    chain_.push_back(chain(chain_.back(), rest.first(graph::kPageTokens)));
  }
}

// No token is negative, so neither of these two can be taken for a page.
PageKey PageKeys::piece(int cache, int length) const {
  std::vector<Token> words(tokens_.begin() + length - length % graph::kPageTokens, tokens_.begin() + length);
  words.push_back(-2 - cache);
  return chain<Token>(chain_[length / graph::kPageTokens], words);
}

PageKey PageKeys::marker(int pages) const { return chain<Token>(chain_[pages], std::array{-1}); }

}  // namespace ridge::engine
