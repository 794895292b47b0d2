#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "format/diagnosis.h"
#include "format/metadata.h"
#include "text/tokenizer/end_tokens.h"
#include "text/tokenizer/families.h"
#include "text/tokenizer/pipeline.h"

namespace ridge::text {
namespace {

using format::Metadata;

// What a kind of tokenizer assumes where the file does not say.
struct Defaults {
  int64_t bos = kNoToken;
  int64_t eos = kNoToken;
  bool add_bos = false;
};

void require_count(const Metadata& metadata, std::string_view key, uint64_t tokens) {
  if (const format::Value* value = metadata.find(key); value != nullptr && value->count != tokens) {
    throw InputError("{} has {} entries for {} tokens", key, value->count, tokens);
  }
}

void require_at_most(const Metadata& metadata, std::string_view key, uint64_t limit) {
  if (const format::Value* value = metadata.find(key); value != nullptr && value->count > limit) {
    throw InputError("{} has {} entries, past the limit of {}", key, value->count, limit);
  }
}

Vocabulary read_vocabulary(const Metadata& metadata) {
  require_at_most(metadata, "tokenizer.ggml.tokens", kMaxVocabulary);
  PackedStrings spellings;
  if (const format::Value* tokens = metadata.find("tokenizer.ggml.tokens")) {
    spellings.reserve(tokens->count, tokens->encoded.size());
  }
  for (const std::string_view spelling : metadata.strings("tokenizer.ggml.tokens")) spellings.push_back(spelling);
  std::vector<TokenType> types(spellings.size(), TokenType::kNormal);
  require_count(metadata, "tokenizer.ggml.token_type", types.size());
  if (metadata.has("tokenizer.ggml.token_type")) {
    std::ranges::transform(metadata.integers("tokenizer.ggml.token_type"), types.begin(), [](int64_t type) {
      if (type < 0 || type > static_cast<int64_t>(TokenType::kByte)) {
        throw InputError("tokenizer.ggml.token_type holds {}, which is no token type", type);
      }
      return type == 0 ? TokenType::kNormal : static_cast<TokenType>(type);
    });
  }
  return {std::move(spellings), std::move(types)};
}

// Converters write -1, or 2^32 - 1, for a token that a model does not have.
std::optional<Token> read_token(const Metadata& metadata, const Vocabulary& vocabulary, std::string_view name,
                                int64_t fallback) {
  const int64_t id = metadata.find_integer(fmt::format("tokenizer.ggml.{}_token_id", name)).value_or(fallback);
  return vocabulary.contains(id) ? std::optional(static_cast<Token>(id)) : std::nullopt;
}

Token require_token(std::optional<Token> token, std::string_view name) {
  if (!token) throw InputError("tokenizer.ggml.{}_token_id is needed, but is absent or outside the vocabulary", name);
  return *token;
}

void read_special_tokens(const Metadata& metadata, const Defaults& defaults, Pipeline& pipeline) {
  Vocabulary& vocabulary = pipeline.vocabulary;
  pipeline.bos = read_token(metadata, vocabulary, "bos", defaults.bos);
  pipeline.eos = read_token(metadata, vocabulary, "eos", defaults.eos);
  pipeline.padding = read_token(metadata, vocabulary, "padding", kNoToken);
  if (metadata.find_bool("tokenizer.ggml.add_bos_token").value_or(defaults.add_bos && pipeline.bos)) {
    pipeline.prefix = {require_token(pipeline.bos, "bos")};
  }
  if (metadata.find_bool("tokenizer.ggml.add_eos_token").value_or(false)) {
    pipeline.suffix = {require_token(pipeline.eos, "eos")};
  }
  require_at_most(metadata, "tokenizer.ggml.eos_token_ids", kMaxVocabulary);
  std::vector<int64_t> ends;
  if (metadata.has("tokenizer.ggml.eos_token_ids")) ends = metadata.integers("tokenizer.ggml.eos_token_ids");
  ends.push_back(pipeline.eos.value_or(kNoToken));
  for (const std::string_view name : {"eot", "eom"}) {
    ends.push_back(read_token(metadata, vocabulary, name, kNoToken).value_or(kNoToken));
  }
  pipeline.end_tokens = settle_end_tokens(vocabulary, ends);
}

MergeTable read_merges(const Metadata& metadata, const Vocabulary& vocabulary) {
  require_at_most(metadata, "tokenizer.ggml.merges", kMaxMerges);
  const std::vector<std::string_view> pairs = metadata.strings("tokenizer.ggml.merges");
  const auto parts_of = [&](size_t rank) -> MergeTable::Parts {
    const std::string_view pair = pairs[rank];
    const size_t space = pair.find(' ', 1);
    if (space == std::string_view::npos) {
      throw InputError("merge {} is '{}', not two tokens with a space between", rank, format::printable(pair));
    }
    return {pair.substr(0, space), pair.substr(space + 1)};
  };
  return {vocabulary, pairs.size(), parts_of};
}

void read_byte_level_bpe(const Metadata& metadata, Pipeline& pipeline) {
  const Family& family = family_named(metadata.find_string("tokenizer.ggml.pre").value_or("default"));
  read_special_tokens(metadata, {.add_bos = family.add_bos}, pipeline);
  if (metadata.find_bool("tokenizer.ggml.normalizer.nfc").value_or(family.nfc)) pipeline.normalizer = {UnicodeForm{}};
  for (const std::string_view pattern : family.patterns) {
    if (!pattern.empty()) pipeline.pre_tokenizer.emplace_back(Split{Pattern(pattern)});
  }
  pipeline.pre_tokenizer.emplace_back(ToByteAlphabet{});
  pipeline.model = Bpe{.merges = read_merges(metadata, pipeline.vocabulary), .ignore_merges = family.ignore_merges};
  pipeline.set_decoding({.byte_alphabet = true});
}

// The spaces of SentencePiece and its kin, both ways.
void read_space_marks(const Metadata& metadata, bool add_space_by_default, Pipeline& pipeline) {
  MarkSpaces marks{.prefix = MarkSpaces::Prefix::kNever};
  if (const auto scheme = metadata.find_string("tokenizer.ggml.metaspace.prepend_scheme")) {
    marks.prefix = parse_prefix_scheme(*scheme);
  } else if (metadata.find_bool("tokenizer.ggml.add_space_prefix").value_or(add_space_by_default)) {
    pipeline.normalizer = {Prepend{" "}};
  }
  pipeline.pre_tokenizer = {marks};
  pipeline.set_decoding(
      {.byte_tokens = true,
       .replacements = {{std::string(kSpaceMark), " "}},
       .drops_first_space = !pipeline.normalizer.empty() || marks.prefix != MarkSpaces::Prefix::kNever});
}

Fallback byte_fallback(const Metadata& metadata, const Vocabulary& vocabulary) {
  return {.bytes = true,
          .unknown = read_token(metadata, vocabulary, "unknown", 0).value_or(kNoToken),
          .fuse_unknown = true};
}

void read_sentence_piece(const Metadata& metadata, Pipeline& pipeline) {
  read_special_tokens(metadata, {.bos = 1, .eos = 2, .add_bos = true}, pipeline);
  read_space_marks(metadata, true, pipeline);
  require_count(metadata, "tokenizer.ggml.scores", pipeline.vocabulary.size());
  std::vector<float> scores = metadata.floats("tokenizer.ggml.scores");
  if (std::ranges::any_of(scores, [](float score) { return std::isnan(score); })) {
    throw InputError("tokenizer.ggml.scores holds NaN");
  }
  pipeline.model = SentencePiece{std::move(scores), byte_fallback(metadata, pipeline.vocabulary)};
}

void read_byte_fallback_bpe(const Metadata& metadata, Pipeline& pipeline) {
  read_special_tokens(metadata, {.add_bos = true}, pipeline);
  read_space_marks(metadata, false, pipeline);
  pipeline.model = Bpe{read_merges(metadata, pipeline.vocabulary), byte_fallback(metadata, pipeline.vocabulary)};
}

// The defaults are the ids in BERT's own vocabulary. "seperator" is how GGUF spells it.
void read_word_piece(const Metadata& metadata, Pipeline& pipeline) {
  const Vocabulary& vocabulary = pipeline.vocabulary;
  const Token separator = require_token(read_token(metadata, vocabulary, "seperator", 102), "seperator");
  const Token start = read_token(metadata, vocabulary, "cls", 101).value_or(kNoToken);
  read_special_tokens(metadata, {.bos = start, .eos = separator, .add_bos = true}, pipeline);
  if (metadata.find_bool("tokenizer.ggml.add_sep_token").value_or(true)) pipeline.suffix = {separator};

  const bool lowercase = metadata.find_bool("tokenizer.ggml.normalizer.lowercase").value_or(true);
  const bool strip_accents = metadata.find_bool("tokenizer.ggml.normalizer.strip_accents").value_or(lowercase);
  pipeline.normalizer = bert_normalizer({.strip_accents = strip_accents, .lowercase = lowercase});
  pipeline.pre_tokenizer = bert_pre_tokenizer();
  pipeline.model = WordPiece{.first_prefix = std::string(kSpaceMark),
                             .unknown = require_token(read_token(metadata, vocabulary, "unknown", 100), "unknown")};
  Decoding decoding{.replacements = {{std::string(kSpaceMark), " "}}, .drops_first_space = true};
  decoding.attach_punctuation();
  pipeline.set_decoding(decoding);
}

// Phi-3's turn markers swallow the spaces and line ends after them, and a GGUF has no way to say so.
bool strips_right(const Metadata& metadata, std::string_view spelling) {
  return metadata.find_string("general.architecture") == "phi3" && metadata.string("tokenizer.ggml.model") == "llama" &&
         looks_like_marker(spelling) && spelling != "<|endoftext|>";
}

AddedTokens added_tokens_of(const Metadata& metadata, const Vocabulary& vocabulary) {
  std::vector<AddedToken> added;
  for (Token token = 0; token < vocabulary.size(); ++token) {
    if (vocabulary.is_control(token) || vocabulary.type(token) == TokenType::kUserDefined) {
      const std::string_view spelling = vocabulary.spelling(token);
      added.push_back({.text = std::string(spelling),
                       .token = token,
                       .control = vocabulary.is_control(token),
                       .strip_right = strips_right(metadata, spelling)});
    }
  }
  return AddedTokens(std::move(added));
}

}  // namespace

Pipeline pipeline_from_gguf(const Metadata& metadata) {
  const std::string_view model = metadata.string("tokenizer.ggml.model");
  const auto read_model = model == "gpt2"     ? read_byte_level_bpe
                          : model == "llama"  ? read_sentence_piece
                          : model == "gemma4" ? read_byte_fallback_bpe
                          : model == "bert"   ? read_word_piece
                                              : nullptr;
  if (read_model == nullptr) {
    throw InputError("tokenizer.ggml.model is '{}', but only gpt2, llama, gemma4 and bert are supported",
                     format::printable(model));
  }
  Pipeline pipeline{.vocabulary = read_vocabulary(metadata)};
  read_model(metadata, pipeline);
  pipeline.raw_added = added_tokens_of(metadata, pipeline.vocabulary);
  return pipeline;
}

}  // namespace ridge::text
