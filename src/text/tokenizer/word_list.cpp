#include "text/tokenizer/word_list.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text_file.h"

namespace ridge::text {
namespace {

using nlohmann::json;

constexpr int64_t kMaxListBytes = int64_t{64} << 20;
constexpr auto kMarkers = std::to_array<std::string_view>({"[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"});

}  // namespace

json describe_word_list(const std::filesystem::path& path, const json& settings, VocabularyLists& lists) {
  const std::string text = read_text_file(path, kMaxListBytes);
  json markers = json::object();
  json added = json::array();
  for (std::string_view rest = text; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    const size_t token = lists.ids.size();
    if (token == kMaxVocabulary) throw InputError("it has more than {} lines", kMaxVocabulary);
    lists.spellings.push_back(line);
    lists.ids.push_back(static_cast<Token>(token));
    if (std::ranges::count(kMarkers, line) == 0) continue;
    markers[std::string(line)] = token;
    added.push_back({{"id", token}, {"content", line}, {"special", true}});
  }
  const auto marker = [&](const char* spelling) {
    if (!markers.contains(spelling)) throw InputError("it lacks the token {}", spelling);
    return json::array({spelling, markers[spelling]});
  };
  const json first = marker("[CLS]");
  const json last = marker("[SEP]");
  return {{"added_tokens", added},
          {"normalizer",
           {{"type", "BertNormalizer"},
            {"lowercase", member(settings, "do_lower_case") != false},
            {"handle_chinese_chars", member(settings, "tokenize_chinese_chars") != false},
            {"strip_accents", member(settings, "strip_accents")}}},
          {"pre_tokenizer", {{"type", "BertPreTokenizer"}}},
          {"post_processor", {{"type", "BertProcessing"}, {"cls", first}, {"sep", last}}},
          {"decoder", {{"type", "WordPiece"}}},
          {"model", {{"type", "WordPiece"}, {"unk_token", "[UNK]"}}}};
}

}  // namespace ridge::text
