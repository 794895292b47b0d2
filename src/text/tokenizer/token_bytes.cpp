#include "text/tokenizer/token_bytes.h"

#include "text/tokenizer/limits.h"

namespace ridge::text {
namespace {

// Turns a spelling into its token's bytes, in place.
void decode_spelling(TokenType type, const Decoding& decoding, std::string& bytes) {
  if (type == TokenType::kControl || type == TokenType::kUnknown || type == TokenType::kUnused) return;
  if (const auto byte = decoding.byte_tokens ? parse_byte_token(bytes) : std::nullopt) {
    bytes.assign(1, static_cast<char>(*byte));
    return;
  }
  // An added token is spelled as its text, in no alphabet.
  if (decoding.byte_alphabet && type != TokenType::kUserDefined) from_byte_alphabet(bytes);
  if (const auto& prefix = decoding.continuation_prefix) {
    bytes = !prefix->empty() && bytes.starts_with(*prefix) ? bytes.substr(prefix->size()) : " " + bytes;
  }
  const size_t original = bytes.size();
  for (const auto& [from, to] : decoding.replacements) {
    if (from.empty() || bytes.find(from) == std::string::npos) continue;
    check_growth(original, bytes.size() / from.size() * to.size());
    bytes = replace_all(bytes, from, to);
  }
}

}  // namespace

void Decoding::attach_punctuation() {
  for (const std::string ending : {".", "?", "!", ",", "n't", "'m", "'s", "'ve", "'re"}) {
    replacements.emplace_back(" " + ending, ending);
  }
}

PackedStrings token_bytes(const Vocabulary& vocabulary, const Decoding& decoding) {
  PackedStrings all;
  all.reserve(vocabulary.size(), 8 * vocabulary.size());
  std::string bytes;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    bytes = vocabulary.spelling(token);
    decode_spelling(vocabulary.type(token), decoding, bytes);
    all.push_back(vocabulary.type(token) == TokenType::kUnused ? std::string_view() : bytes);
  }
  return all;
}

}  // namespace ridge::text
