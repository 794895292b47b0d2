#include "text/grammar/masker.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/utf8.h"
#include "text/grammar/trie_walk.h"

namespace ridge::text::grammar {

Program::Program(const Syntax& syntax, Expression root, std::shared_ptr<const TokenTrie> vocabulary)
    : trie(std::move(vocabulary)), network(link(syntax, root, trie->spellable())), reserved(syntax.reserved()) {
  for (const CharSet& set : network.char_sets) coverage.push_back(trie->alphabet().coverage(set));
  sort_unique(reserved);
  for (const TokenSet& set : network.token_sets) {
    if (!set.inverted && !trie->contains(set.tokens.back())) {
      throw InputError("the grammar names token {}, which the model cannot generate", set.tokens.back());
    }
  }
}

Masker::Masker(const Program& program)
    : program_(program), trie_(*program.trie), automaton_(program.network, program.coverage, trie_.root().height + 2) {}

Position Masker::start(bool starts_text) {
  automaton_.parser().renew_allowance();
  return {automaton_.start(starts_text && trie_.drops_first_space())};
}

Position Masker::adopt(Masker& other, const Position& position) {
  return {automaton_.parser().adopt(other.automaton_.parser(), position.state), position.unfinished};
}

bool Masker::complete(const Position& position) const {
  return position.unfinished.empty() && automaton_.accepts(position.state);
}

Position Masker::read(Position position, std::string_view bytes) {
  const std::string joined = position.unfinished.append(bytes);
  for (std::string_view rest = joined; !rest.empty() && position.state != kDead;) {
    const utf8::Character next = utf8::decode(rest);
    if (next.truncated && automaton_.reads_any(position.state, completions(rest))) {
      return {position.state, std::string(rest)};
    }
    position.state = next.valid ? automaton_.step(position.state, next.code) : kDead;
    rest.remove_prefix(next.size);
  }
  return {position.state};
}

bool Masker::matches_as_text(Token token) const {
  return trie_.is_text(token) && !std::binary_search(program_.reserved.begin(), program_.reserved.end(), token);
}

Position Masker::after_text(const Position& position, std::string_view bytes) {
  automaton_.parser().renew_allowance();
  return read(position, bytes);
}

Position Masker::after_token(const Position& position, Token token) {
  automaton_.parser().renew_allowance();
  if (!trie_.contains(token)) return {};
  Position next = matches_as_text(token) ? read(position, trie_.tokenizer().bytes(token)) : Position();
  if (position.unfinished.empty() && !program_.network.token_sets.empty()) {
    const bool is_whole_text = has_bit(trie_.whole_tokens(), token);
    next.state = automaton_.either(next.state, automaton_.step_token(position.state, token, is_whole_text));
  }
  return next.state == kDead && trie_.tokenizer().ends_generation(token) && complete(position) ? position : next;
}

Mask Masker::compute_mask(StateId state) {
  Mask mask = readable_tokens(trie_, automaton_, state);
  for (const Token token : program_.reserved) {
    if (trie_.contains(token)) clear_bit(mask, token);
  }
  for (const TokenSet* set : automaton_.token_sets(state)) {
    if (!set->inverted) {
      for (const Token token : set->tokens) set_bit(mask, token);
      continue;
    }
    Mask others = trie_.whole_tokens();
    for (const Token token : set->tokens) {
      if (trie_.contains(token)) clear_bit(others, token);
    }
    for (size_t word = 0; word < mask.size(); ++word) mask[word] |= others[word];
  }
  if (!automaton_.accepts(state)) return mask;
  for (const Token token : trie_.tokenizer().end_tokens()) {
    if (trie_.contains(token)) set_bit(mask, token);
  }
  if (std::ranges::none_of(mask, std::identity())) {
    throw InputError(
        "the constraint is met and allows no more text, but the model has no end token to stop with; name one as "
        "eos_token_id in generation_config.json, or as tokenizer.ggml.eos_token_id in a GGUF");
  }
  return mask;
}

Mask Masker::compute_mask_inside_character(const Position& position) {
  Mask mask = trie_.empty_mask();
  for (const Token token : trie_.continuations()) {
    if (matches_as_text(token) && read(position, trie_.tokenizer().bytes(token)).state != kDead) set_bit(mask, token);
  }
  return mask;
}

std::shared_ptr<const Mask> Masker::mask(const Position& position) {
  automaton_.parser().renew_allowance();
  const StateId state = automaton_.parser().blurred(position.state);
  if (!position.unfinished.empty()) {
    return std::make_shared<Mask>(compute_mask_inside_character({state, position.unfinished}));
  }
  if (const auto known = by_state_.find(state); known != by_state_.end()) return known->second;
  Mask mask = compute_mask(state);
  const size_t hash = hash_values<uint32_t>(mask);
  for (auto [same, end] = by_hash_.equal_range(hash); same != end; ++same) {
    if (*same->second == mask) return by_state_[state] = same->second;
  }
  return by_state_[state] = by_hash_.emplace(hash, std::make_shared<Mask>(std::move(mask)))->second;
}

int64_t Masker::memory_bytes() const {
  constexpr int64_t kEntryBytes = 64;
  const int64_t mask_bytes = std::ssize(trie_.whole_tokens()) * int64_t{sizeof(uint32_t)};
  return automaton_.memory_bytes() + std::ssize(by_state_) * kEntryBytes +
         std::ssize(by_hash_) * (2 * kEntryBytes + mask_bytes);
}

}  // namespace ridge::text::grammar
