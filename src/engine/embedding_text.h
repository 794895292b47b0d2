#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "engine/embedding.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::engine {

class InputTooLong : public InputError {
 public:
  InputTooLong(int64_t tokens, int context)
      : InputError("it has {} tokens, and the context holds {}", tokens, context), tokens(tokens), context(context) {}

  int64_t tokens;
  int context;
};

struct Fit {
  int context = 0;
  bool truncate = false;    // if not, what is longer is an InputTooLong
  int document_tokens = 0;  // of a pair's second text, whatever `truncate` says; 0 for all
};

// Writes texts as the tokens that an embedding model or a reranker was trained on. Truncation cuts the end of a text,
// and keeps the tokens that frame it.
class EmbeddingText {
 public:
  EmbeddingText(const models::Model& model, text::Tokenizer tokenizer);

  EmbeddingInput single(std::string_view text, const Fit& fit) const;
  // A control token's text stays text here. The query is cut only where it takes more than half of the room.
  EmbeddingInput pair(std::string_view query, std::string_view document, const Fit& fit) const;

 private:
  struct Piece {
    std::vector<Token> tokens;  // all, or more than the context holds
    int64_t count = 0;          // of the whole text, perhaps estimated
  };

  Piece read(std::string_view text, int context, bool parse_special) const;
  EmbeddingInput join(const std::vector<Token>& query, const std::vector<Token>& document) const;
  EmbeddingInput fill(std::string_view query, std::string_view document) const;

  text::Tokenizer tokenizer_;
  std::vector<Token> prefix_;
  std::vector<Token> suffix_;
  std::string pair_template_;  // with {query} and {document}; empty where the two stand side by side
};

}  // namespace ridge::engine
