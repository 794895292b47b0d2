#pragma once

#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "engine/request.h"

namespace ridge::text {
class Tokenizer;
}

namespace ridge::engine {

// Where some texts, such as a line break, occur among tokens.
class Breakers {
 public:
  // Each is its first token and the tokens that complete it.
  using Tails = std::unordered_map<Token, std::vector<std::vector<Token>>>;

  explicit Breakers(Tails tails) : tails_(std::move(tails)) {}
  // Finds every token that holds one of the texts, or ends with the start of one.
  Breakers(const text::Tokenizer& tokenizer, std::span<const std::string> texts);

  bool is_whole(Token token) const;
  // How many tokens follow the breaker that starts last; all of them if there is none.
  size_t tokens_after_last(std::span<const Token> tokens) const;

 private:
  Tails tails_;
};

// What each token that would extend a repetition loses. Takes time in proportion to the window.
std::map<Token, float> dry_penalties(const Dry& dry, std::span<const Token> history);

}  // namespace ridge::engine
