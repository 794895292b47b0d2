#include "engine/dry.h"

#include <algorithm>
#include <cmath>

#include "engine/steering.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::engine {
namespace {

// As good as a ban, and leaves a logit finite.
constexpr double kLargestPenalty = 1e30;

// For each shift, how many of the last tokens equal those that much earlier (the Z algorithm, from the end).
std::vector<int> repeat_lengths(std::span<const Token> tokens) {
  const auto size = static_cast<int>(tokens.size());
  const auto back = tokens.rbegin();
  std::vector<int> lengths(size);
  for (int shift = 1, furthest = 0; shift < size; ++shift) {
    int length = std::clamp(furthest + lengths[furthest] - shift, 0, lengths[shift - furthest]);
    while (shift + length < size && back[length] == back[shift + length]) ++length;
    lengths[shift] = length;
    if (shift + length > furthest + lengths[furthest]) furthest = shift;
  }
  return lengths;
}

}  // namespace

Breakers::Breakers(const text::Tokenizer& tokenizer, std::span<const std::string> texts) {
  for (const std::string_view text : texts) {
    if (text.empty()) continue;
    std::vector<std::vector<Token>> rests(text.size());
    for (size_t cut = 1; cut < text.size(); ++cut)
      rests[cut] = tokenizer.encode(text.substr(cut), {.add_special = false});
    for (Token token = 0; token < tokenizer.size(); ++token) {
      const std::string_view bytes = tokenizer.bytes(token);
      if (bytes.find(text) != std::string_view::npos) {
        tails_[token].emplace_back();
        continue;
      }
      for (size_t cut = 1; cut < text.size() && cut <= bytes.size(); ++cut) {
        if (bytes.back() == text[cut - 1] && bytes.ends_with(text.substr(0, cut))) tails_[token].push_back(rests[cut]);
      }
    }
  }
}

bool Breakers::is_whole(Token token) const {
  const auto found = tails_.find(token);
  return found != tails_.end() && std::ranges::any_of(found->second, &std::vector<Token>::empty);
}

size_t Breakers::tokens_after_last(std::span<const Token> tokens) const {
  for (size_t after = 0; after < tokens.size(); ++after) {
    const auto found = tails_.find(tokens[tokens.size() - 1 - after]);
    if (found == tails_.end()) continue;
    size_t least = tokens.size();
    for (const std::vector<Token>& tail : found->second) {
      if (tail.size() <= after && std::ranges::equal(tail, tokens.last(after).first(tail.size()))) {
        least = std::min(least, after - tail.size());
      }
    }
    if (least < tokens.size()) return least;
  }
  return tokens.size();
}

std::map<Token, float> dry_penalties(const Dry& dry, std::span<const Token> history) {
  const std::span<const Token> tokens = history.last(std::min<size_t>(history.size(), window_tokens(dry.window)));
  const auto longest = static_cast<int>(dry.breakers ? dry.breakers->tokens_after_last(tokens) : tokens.size());
  if (longest < dry.allowed_length) return {};
  const std::vector<int> lengths = repeat_lengths(tokens);
  std::map<Token, int> repeats;
  for (size_t shift = 1; shift < tokens.size(); ++shift) {
    if (lengths[shift] < dry.allowed_length) continue;
    int& repeat = repeats[tokens[tokens.size() - shift]];
    repeat = std::max(repeat, std::min(lengths[shift], longest));
  }
  std::map<Token, float> penalties;
  for (const auto& [token, repeat] : repeats) {
    if (dry.breakers && dry.breakers->is_whole(token)) continue;
    const double penalty = dry.multiplier * std::pow(double{dry.base}, repeat - dry.allowed_length);
    penalties.emplace_hint(penalties.end(), token, static_cast<float>(std::min(penalty, kLargestPenalty)));
  }
  return penalties;
}

}  // namespace ridge::engine
