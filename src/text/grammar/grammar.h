#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/builder.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::text::grammar {

class Masker;
struct Compiled;
struct Position;

// The replies that a constraint allows, for one vocabulary. Safe to share between threads, and cheap to copy. The masks
// that its matchers compute are kept for later ones, within a bound.
class Grammar {
 public:
  // What lenient schemas left out.
  const std::vector<Unenforced>& unenforced() const;
  int64_t memory_bytes() const;

 private:
  friend class Compiler;
  friend class Matcher;
  explicit Grammar(std::shared_ptr<Compiled> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<Compiled> compiled_;
};

// Follows one reply through a grammar. A copy goes on independently. Its functions throw InputError only if the grammar
// turns out so ambiguous that one token takes kMaxParserSteps, or if the reply has to end and the model has no end
// token.
class Matcher {
 public:
  // `starts_text` is that of the DecodeOptions which turn the reply into text.
  explicit Matcher(const Grammar& grammar, bool starts_text = true);

  // Bit t % 32 of word t / 32 allows token t. Each allowed token leaves a reply that can be finished, and end tokens
  // are allowed where it is finished. Valid until the next call.
  std::span<const uint32_t> mask();
  // Returns false, and changes nothing, for a token that mask() does not allow.
  bool accept(Token token);
  // The same for text that the reply already starts with.
  bool accept_text(std::string_view text);
  // Whether the reply may end here.
  bool complete() const { return complete_; }

 private:
  template <class Action>
  void with_position(const Action& action);
  bool move_to(const Position& position);

  std::shared_ptr<Compiled> compiled_;
  std::shared_ptr<Masker> masker_;
  int32_t state_ = 0;
  std::string unfinished_;
  bool complete_ = false;
  std::shared_ptr<const std::vector<uint32_t>> mask_;
};

// For engine::Request::mask. The history of the first call is the prompt. After a token that the grammar does not
// allow, the masks allow nothing.
using MaskFunction = std::function<std::span<const uint32_t>(std::span<const Token> history)>;
MaskFunction mask_function(const Grammar& grammar, bool starts_text = true);

// Compiles grammars for one model, and keeps those last used. Safe to share between threads. It costs nothing until
// its first grammar, which also indexes the vocabulary. A grammar may outlive it.
//
// Each function throws InputError for a grammar that is malformed, past a limit of limits.h, or matches nothing.
class Compiler {
 public:
  static constexpr int64_t kDefaultCacheBytes = int64_t{256} << 20;

  // `vocabulary` is the number of the model's logits, which may exceed the tokenizer's size.
  Compiler(Tokenizer tokenizer, int64_t vocabulary, int64_t cache_bytes = kDefaultCacheBytes);
  ~Compiler();

  Grammar json_schema(const nlohmann::ordered_json& schema) const;  // also throws UnsupportedSchema
  Grammar gbnf(std::string_view source) const;
  Grammar regex(std::string_view pattern) const;

  // Calls `build` unless a grammar is kept under `key`, which must hold all that `build` depends on. With an empty
  // key nothing is kept.
  Grammar compile(std::string_view key, const std::function<Expression(Builder&)>& build) const;

  int64_t cached_bytes() const;

 private:
  struct Shared;

  std::unique_ptr<Shared> shared_;
};

// Parses the text of a schema. Throws InputError, also for one past the limits of size and nesting.
nlohmann::ordered_json parse_schema(std::string_view text);

}  // namespace ridge::text::grammar
