#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "format/hugging_face/folder.h"
#include "text/tokenizer/end_tokens.h"
#include "text/tokenizer/json_components.h"
#include "text/tokenizer/json_document.h"
#include "text/tokenizer/limits.h"
#include "text/tokenizer/pipeline.h"
#include "text/tokenizer/word_list.h"

namespace ridge::text {
namespace {

using nlohmann::json;

// The files beside tokenizer.json, each an empty object if absent.
struct Configs {
  json tokenizer;
  json special_tokens;
  json generation;
  json model;

  explicit Configs(const std::filesystem::path& folder)
      : tokenizer(parse_optional_config(folder, "tokenizer_config.json")),
        special_tokens(parse_optional_config(folder, "special_tokens_map.json")),
        generation(parse_optional_config(folder, "generation_config.json")),
        model(parse_optional_config(folder, "config.json")) {
    // A multimodal model may number its tokens only in the config of its text part.
    const json text = member(model, "text_config");
    if (text.is_object() && model.is_object()) model.insert(text.begin(), text.end());
  }
};

AddedToken read_added_token(const json& entry, Token token) {
  const auto text = entry.at("content").get<std::string>();
  const bool special = entry.value("special", false);
  // Qwen and DeepSeek leave some of their turn markers unflagged, and a user's message must not forge those either.
  return {.text = text,
          .token = token,
          .control = special || looks_like_marker(text),
          .normalized = entry.value("normalized", !special),
          .single_word = entry.value("single_word", false),
          .strip_left = entry.value("lstrip", false),
          .strip_right = entry.value("rstrip", false)};
}

// transformers also adds the tokens that only tokenizer_config.json lists.
std::vector<AddedToken> read_added_tokens(const json& document, const Configs& configs) {
  std::map<Token, AddedToken> by_id;
  const auto add = [&](const json& entry, Token token) { by_id.try_emplace(token, read_added_token(entry, token)); };
  for (const json& entry : member(document, "added_tokens")) add(entry, to_token(entry.at("id")));
  for (const auto& entry : member(configs.tokenizer, "added_tokens_decoder").items()) {
    add(entry.value(), to_token(json::parse(entry.key())));
  }
  std::vector<AddedToken> added;
  added.reserve(by_id.size());
  for (auto& entry : by_id) added.push_back(std::move(entry.second));
  return added;
}

Vocabulary build_vocabulary(const VocabularyLists& lists, const std::vector<AddedToken>& added, bool byte_tokens) {
  std::vector<std::string_view> by_id;
  std::vector<TokenType> types;
  const auto place = [&](size_t id, std::string_view spelling, TokenType type) {
    by_id.resize(std::max(by_id.size(), id + 1));
    types.resize(by_id.size(), TokenType::kUnused);
    by_id[id] = spelling;
    types[id] = type;
  };
  for (size_t i = 0; i < lists.ids.size(); ++i) {
    const bool is_byte = byte_tokens && parse_byte_token(lists.spellings[i]);
    place(lists.ids[i], lists.spellings[i], is_byte ? TokenType::kByte : TokenType::kNormal);
  }
  for (const AddedToken& token : added) {
    place(token.token, token.text, token.control ? TokenType::kControl : TokenType::kUserDefined);
  }
  PackedStrings spellings;
  for (const std::string_view spelling : by_id) spellings.push_back(spelling);
  return {std::move(spellings), std::move(types)};
}

// A config may number a token that the vocabulary lacks, or write -1 for none.
int64_t to_id(const json& id) { return static_cast<int64_t>(std::clamp<double>(id.get<double>(), -1, kMaxVocabulary)); }

// `role` is "bos", "eos" or "pad". The tokenizer's files name the token, and the model's files number it.
std::optional<Token> find_role(const Configs& configs, const Vocabulary& vocabulary, std::string_view role) {
  for (const json* config : {&configs.tokenizer, &configs.special_tokens}) {
    const json& entry = member(*config, fmt::format("{}_token", role));
    const json& text = entry.is_object() ? member(entry, "content") : entry;
    const Token token = text.is_string() ? vocabulary.find(text.get<std::string>()) : kNoToken;
    if (token != kNoToken) return token;
  }
  for (const json* config : {&configs.generation, &configs.model}) {
    for (const json& id : member(*config, fmt::format("{}_token_id", role))) {
      if (vocabulary.contains(to_id(id))) return static_cast<Token>(to_id(id));
    }
  }
  return std::nullopt;
}

// transformers lets add_bos_token and add_eos_token overrule the post-processor.
void overrule(const json& wanted, std::optional<Token> token, std::vector<Token>& tokens) {
  if (!wanted.is_boolean() || !token) return;
  if (!wanted.get<bool>()) {
    std::erase(tokens, *token);
  } else if (tokens.empty()) {
    tokens = {*token};
  }
}

void read_roles(const json& document, const Configs& configs, Pipeline& pipeline) {
  Vocabulary& vocabulary = pipeline.vocabulary;
  read_post_processor(member(document, "post_processor"), pipeline.prefix, pipeline.suffix);
  for (const auto* side : {&pipeline.prefix, &pipeline.suffix}) {
    for (const Token token : *side) {
      if (!vocabulary.contains(token)) throw InputError("the post-processor adds {}, which is no token's id", token);
    }
  }
  pipeline.bos = find_role(configs, vocabulary, "bos");
  pipeline.eos = find_role(configs, vocabulary, "eos");
  pipeline.padding = find_role(configs, vocabulary, "pad");
  if (!pipeline.bos && !pipeline.prefix.empty()) pipeline.bos = pipeline.prefix.front();
  if (!pipeline.eos && !pipeline.suffix.empty()) pipeline.eos = pipeline.suffix.back();
  overrule(member(configs.tokenizer, "add_bos_token"), pipeline.bos, pipeline.prefix);
  overrule(member(configs.tokenizer, "add_eos_token"), pipeline.eos, pipeline.suffix);

  std::vector<int64_t> ends{pipeline.eos.value_or(kNoToken)};
  const json& generation_ends = member(configs.generation, "eos_token_id");
  for (const json& id : generation_ends.is_null() ? member(configs.model, "eos_token_id") : generation_ends) {
    ends.push_back(to_id(id));
  }
  pipeline.end_tokens = settle_end_tokens(vocabulary, ends);
}

// Older files have no `type`.
std::string model_type(const json& model) {
  if (model.contains("type")) return model.at("type").get<std::string>();
  if (model.contains("merges")) return "BPE";
  return model.contains("max_input_chars_per_word") ? "WordPiece" : "Unigram or WordLevel";
}

Token read_unknown(const json& model, const Vocabulary& vocabulary) {
  const json& spelling = member(model, "unk_token");
  return spelling.is_null() ? kNoToken : vocabulary.find(spelling.get<std::string>());
}

Bpe bpe_of(const json& model, const Vocabulary& vocabulary, const PackedStrings& merge_parts) {
  for (const char* option : {"continuing_subword_prefix", "end_of_word_suffix", "dropout"}) {
    const json& value = member(model, option);
    const bool is_set = value.is_string() ? !value.get<std::string>().empty() : !value.is_null() && value != 0;
    if (is_set) {
      throw InputError("BPE with {} = {} is not supported", option, value.dump());
    }
  }
  const auto parts_of = [&](size_t rank) { return std::pair(merge_parts[2 * rank], merge_parts[2 * rank + 1]); };
  return {.merges = MergeTable(vocabulary, merge_parts.size() / 2, parts_of),
          .fallback = {model.value("byte_fallback", false), read_unknown(model, vocabulary),
                       model.value("fuse_unk", false)},
          .ignore_merges = model.value("ignore_merges", false)};
}

WordPiece word_piece_of(const json& model, const Vocabulary& vocabulary) {
  const Token unknown = read_unknown(model, vocabulary);
  if (unknown == kNoToken) throw InputError("WordPiece needs an unk_token that is in the vocabulary");
  const double characters = std::clamp<double>(model.value("max_input_chars_per_word", 100.0), 0, INT32_MAX);
  WordPiece pieces{.later_prefix = model.value("continuing_subword_prefix", "##"),
                   .unknown = unknown,
                   .max_characters = static_cast<size_t>(characters)};
  const size_t longest = std::min(vocabulary.longest_spelling(), 4 * pieces.max_characters);
  if (pieces.later_prefix.size() + longest > kMaxSearchedBytes) {
    throw InputError("WordPiece has pieces longer than the limit of {} bytes", kMaxSearchedBytes);
  }
  return pieces;
}

Decoding read_decoding(const json& decoder, const PreTokenizer& steps) {
  Decoding decoding;
  read_decoder(decoder, decoding);
  if (!decoder.is_null()) return decoding;
  // With no decoder, a byte alphabet is still undone. Any other tokens are joined by spaces.
  if (uses_byte_alphabet(steps)) return {.byte_alphabet = true};
  return {.continuation_prefix = "", .drops_first_space = true};
}

void install_added_tokens(std::vector<AddedToken> added, Pipeline& pipeline) {
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken& token : added) {
    token.control = pipeline.vocabulary.is_control(token.token);
    if (token.normalized) token.text = normalize(pipeline.normalizer, token.text);
    (token.normalized ? normalized : raw).push_back(std::move(token));
  }
  pipeline.raw_added = AddedTokens(std::move(raw));
  pipeline.normalized_added = AddedTokens(std::move(normalized));
}

Pipeline read_pipeline(const std::filesystem::path& path, bool is_word_list) {
  VocabularyLists lists;
  const Configs configs(std::filesystem::absolute(path).parent_path());
  const json document =
      is_word_list ? describe_word_list(path, configs.tokenizer, lists) : parse_tokenizer_json(path, lists);
  const json& model = document.at("model");
  const std::string type = model_type(model);
  if (type != "BPE" && type != "WordPiece") {
    throw InputError("the model '{}' is not supported, only BPE and WordPiece", type);
  }
  std::vector<AddedToken> added = read_added_tokens(document, configs);

  Pipeline pipeline{.vocabulary = build_vocabulary(lists, added, model.value("byte_fallback", false))};
  read_roles(document, configs, pipeline);
  read_normalizer(member(document, "normalizer"), pipeline.normalizer);
  read_pre_tokenizer(member(document, "pre_tokenizer"), pipeline.pre_tokenizer);
  pipeline.model = type == "BPE" ? WordModel(bpe_of(model, pipeline.vocabulary, lists.merge_parts))
                                 : WordModel(word_piece_of(model, pipeline.vocabulary));
  install_added_tokens(std::move(added), pipeline);
  pipeline.set_decoding(read_decoding(member(document, "decoder"), pipeline.pre_tokenizer));
  return pipeline;
}

}  // namespace

Pipeline pipeline_from_json(const std::filesystem::path& path) {
  std::error_code absent;
  const bool is_folder = std::filesystem::is_directory(path, absent);
  auto tokenizer_json =
      is_folder ? format::find_in_folder(path, "tokenizer.json").value_or(path / "tokenizer.json") : path;
  const bool is_word_list =
      is_folder && !std::filesystem::exists(tokenizer_json, absent) && format::find_in_folder(path, "vocab.txt");
  if (is_word_list) tokenizer_json = *format::find_in_folder(path, "vocab.txt");
  if (!std::filesystem::exists(tokenizer_json, absent)) {
    throw InputError("{} is missing. transformers writes it: AutoTokenizer.from_pretrained(F).save_pretrained(F)",
                     tokenizer_json.string());
  }
  try {
    return read_pipeline(tokenizer_json, is_word_list);
  } catch (const InputError& error) {
    throw InputError("cannot use {}: {}", tokenizer_json.string(), error.what());
  } catch (const json::exception& error) {
    const std::string_view cause = error.what();  // "[json.exception.KIND] CAUSE"
    throw InputError("cannot use {}: a field in it or in a configuration beside it is missing or wrong: {}",
                     tokenizer_json.string(), cause.substr(cause.find(' ') + 1));
  }
}

}  // namespace ridge::text
