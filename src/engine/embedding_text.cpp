#include "engine/embedding_text.h"

#include <algorithm>

namespace ridge::engine {
namespace {

constexpr std::string_view kQuery = "{query}";
constexpr std::string_view kDocument = "{document}";

void append(std::vector<Token>& to, const std::vector<Token>& more) { to.insert(to.end(), more.begin(), more.end()); }

void keep_first(std::vector<Token>& tokens, int64_t count) { tokens.resize(std::min(std::ssize(tokens), count)); }

}  // namespace

EmbeddingText::EmbeddingText(const models::Model& model, text::Tokenizer tokenizer) : tokenizer_(std::move(tokenizer)) {
  const std::vector<Token> framed = tokenizer_.encode("a");
  const auto inner = std::ranges::search(framed, tokenizer_.encode("a", {.add_special = false}));
  prefix_.assign(framed.begin(), inner.begin());
  suffix_.assign(inner.end(), framed.end());
  pair_template_ = model.file.metadata().find_string("tokenizer.chat_template.rerank").value_or("");
}

// Tokenizing many megabytes takes seconds, so a text whose start already overflows is read no further.
EmbeddingText::Piece EmbeddingText::read(std::string_view text, int context, bool parse_special) const {
  constexpr size_t kSpareBytes = 1 << 16, kMostBytesPerToken = 32;
  const text::EncodeOptions options{.add_special = false, .parse_special = parse_special};
  const std::string_view start = text.substr(0, kSpareBytes + kMostBytesPerToken * context);
  std::vector<Token> tokens = tokenizer_.encode(start, options);
  if (start.size() < text.size() && std::ssize(tokens) > 2 * int64_t{context}) {
    const auto estimate = static_cast<int64_t>(tokens.size() * text.size() / start.size());
    return {std::move(tokens), estimate};
  }
  if (start.size() < text.size()) tokens = tokenizer_.encode(text, options);
  const int64_t count = std::ssize(tokens);
  return {std::move(tokens), count};
}

EmbeddingInput EmbeddingText::single(std::string_view text, const Fit& fit) const {
  Piece piece = read(text, fit.context, true);
  // Some clients end a text with its end token themselves.
  if (suffix_.size() == 1 && !piece.tokens.empty() && piece.tokens.back() == suffix_[0]) {
    piece.tokens.pop_back();
    --piece.count;
  }
  const int64_t frame = std::ssize(prefix_) + std::ssize(suffix_);
  if (piece.count + frame > fit.context && (!fit.truncate || frame >= fit.context)) {
    throw InputTooLong(piece.count + frame, fit.context);
  }
  keep_first(piece.tokens, fit.context - frame);
  EmbeddingInput input{prefix_};
  append(input.tokens, piece.tokens);
  append(input.tokens, suffix_);
  return input;
}

EmbeddingInput EmbeddingText::join(const std::vector<Token>& query, const std::vector<Token>& document) const {
  EmbeddingInput input{prefix_};
  append(input.tokens, query);
  append(input.tokens, suffix_);
  input.second_segment = static_cast<int32_t>(input.tokens.size());
  append(input.tokens, document);
  append(input.tokens, suffix_);
  return input;
}

EmbeddingInput EmbeddingText::fill(std::string_view query, std::string_view document) const {
  std::string prompt;
  std::vector<text::ByteRange> literal;
  for (std::string_view rest = pair_template_; !rest.empty();) {
    const bool is_query = rest.starts_with(kQuery);
    if (is_query || rest.starts_with(kDocument)) {
      const size_t begin = prompt.size();
      prompt += is_query ? query : document;
      literal.push_back({begin, prompt.size()});
      rest.remove_prefix((is_query ? kQuery : kDocument).size());
    } else {
      prompt += rest.front();
      rest.remove_prefix(1);
    }
  }
  return {tokenizer_.encode(prompt, {.add_special = false, .literal = literal})};
}

EmbeddingInput EmbeddingText::pair(std::string_view query, std::string_view document, const Fit& fit) const {
  const Piece whole_query = read(query, fit.context, false);
  Piece whole_document = read(document, fit.context, false);
  const int64_t given = whole_document.count;
  if (fit.document_tokens > 0) whole_document.count = std::min<int64_t>(given, fit.document_tokens);
  const int64_t frame = std::ssize((pair_template_.empty() ? join({}, {}) : fill("", "")).tokens);
  int64_t length = frame + whole_query.count + whole_document.count;
  if (length > fit.context && !fit.truncate) throw InputTooLong(length, fit.context);
  // Within a template, tokens merge at the seams, so a first cut may fall short.
  for (int64_t room = fit.context - frame; room >= 2; room -= length - fit.context) {
    std::vector<Token> first = whole_query.tokens;
    std::vector<Token> second = whole_document.tokens;
    keep_first(first, std::max(room / 2, room - whole_document.count));
    keep_first(second, std::min(whole_document.count, room - std::ssize(first)));
    if (pair_template_.empty()) return join(first, second);
    EmbeddingInput input = fill(std::ssize(first) == whole_query.count ? std::string(query) : tokenizer_.decode(first),
                                std::ssize(second) == given ? std::string(document) : tokenizer_.decode(second));
    length = std::ssize(input.tokens);
    if (length <= fit.context) return input;
    if (!fit.truncate) break;
  }
  throw InputTooLong(length, fit.context);
}

}  // namespace ridge::engine
