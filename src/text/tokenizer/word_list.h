#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "text/tokenizer/json_document.h"

namespace ridge::text {

// Reads BERT's vocab.txt, which has a token on each line, and gives what parse_tokenizer_json() would for that model.
// `settings` is its tokenizer_config.json.
nlohmann::json describe_word_list(const std::filesystem::path& path, const nlohmann::json& settings,
                                  VocabularyLists& lists);

}  // namespace ridge::text
