#include "text/tokenizer/end_tokens.h"

#include <algorithm>
#include <array>

namespace ridge::text {
namespace {

constexpr auto kEndMarkers = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|eom|>", "<|end|>",
     "<|return|>", "<|call|>", "<|END_OF_TURN_TOKEN|>", "<|EOT|>", "<｜end▁of▁sentence｜>", "<end_of_turn>", "<turn|>",
     "<|tool_response>"});

// Some vocabularies hold these as ordinary text, such as the HTML tag.
constexpr auto kAmbiguousEndMarkers = std::to_array<std::string_view>({"</s>", "<eos>", "<EOT>"});

}  // namespace

std::vector<Token> settle_end_tokens(Vocabulary& vocabulary, std::span<const int64_t> declared) {
  std::vector<Token> ends;
  for (const int64_t id : declared) {
    if (vocabulary.contains(id)) ends.push_back(static_cast<Token>(id));
  }
  for (const Token token : ends) {
    if (vocabulary.type(token) == TokenType::kUserDefined) vocabulary.make_control(token);
  }
  for (const std::string_view marker : kAmbiguousEndMarkers) {
    const Token token = vocabulary.find(marker);
    if (token == kNoToken) continue;
    if (std::ranges::count(ends, token) > 0) vocabulary.make_control(token);
    if (vocabulary.is_control(token)) ends.push_back(token);
  }
  for (const std::string_view marker : kEndMarkers) {
    const Token token = vocabulary.find(marker);
    if (token == kNoToken) continue;
    vocabulary.make_control(token);
    // In the Harmony format, <|end|> only closes one message of a reply that goes on to <|return|>.
    if (marker != "<|end|>" || vocabulary.find("<|return|>") == kNoToken) ends.push_back(token);
  }
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
  return ends;
}

bool looks_like_marker(std::string_view spelling) {
  return (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
         (spelling.starts_with("<｜") && spelling.ends_with("｜>"));
}

}  // namespace ridge::text
