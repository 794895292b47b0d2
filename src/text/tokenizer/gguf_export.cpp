#include "text/tokenizer/gguf_export.h"

#include <algorithm>
#include <type_traits>

#include "base/error.h"
#include "text/tokenizer/families.h"
#include "text/tokenizer/pipeline.h"

namespace ridge::text {
namespace {

using format::Metadata;

// Below the score of every token that a merge makes.
constexpr float kUnmergedScore = -1e9F;

[[noreturn]] void refuse(std::string_view feature) {
  throw InputError("GGUF cannot describe a tokenizer with {}. Run the model from its folder, unquantized", feature);
}

bool is_nfc(const NormalizerStep& step) {
  const auto* form = std::get_if<UnicodeForm>(&step);
  return form != nullptr && form->composed && !form->compatible;
}

const Family& find_family(const PreTokenizer& steps, bool ignore_merges) {
  std::vector<std::string_view> patterns;
  std::string listed;
  for (const PreTokenizerStep& step : steps) {
    if (std::holds_alternative<MarkSpaces>(step)) refuse("add_prefix_space and byte-level BPE");
    const auto* split = std::get_if<Split>(&step);
    if (split == nullptr) continue;
    // Where the patterns match every character, keeping only the matches is the same as isolating them.
    const bool isolates = split->behavior == (split->invert ? Split::Behavior::kRemoved : Split::Behavior::kIsolated);
    if (!isolates) refuse("a split that does not isolate its matches");
    patterns.push_back(split->pattern.source());
    listed += " " + split->pattern.source();
  }
  const Family* family = family_with(patterns, ignore_merges);
  if (family == nullptr) refuse(fmt::format("split patterns of no known family ({} )", listed));
  return *family;
}

void export_merges(const Pipeline& pipeline, const Bpe& bpe, Metadata& out) {
  std::vector<std::string> pairs;
  for (const Merge& merge : bpe.merges.by_rank()) {
    pairs.push_back(
        fmt::format("{} {}", pipeline.vocabulary.spelling(merge.left), pipeline.vocabulary.spelling(merge.right)));
  }
  out.set_strings("tokenizer.ggml.merges", pairs);
}

void export_byte_level_bpe(const Pipeline& pipeline, const Bpe& bpe, Metadata& out) {
  if (!std::ranges::all_of(pipeline.normalizer, is_nfc)) refuse("a normalizer other than NFC");
  const std::string_view names = find_family(pipeline.pre_tokenizer, bpe.ignore_merges).names;
  out.set_string("tokenizer.ggml.model", "gpt2");
  out.set_string("tokenizer.ggml.pre", names.substr(0, names.find(' ')));
  out.set_bool("tokenizer.ggml.normalizer.nfc", !pipeline.normalizer.empty());
  export_merges(pipeline, bpe, out);
}

void export_space_marks(const Pipeline& pipeline, Metadata& out) {
  bool add_space = false;
  bool marks_spaces = false;
  for (const NormalizerStep& step : pipeline.normalizer) {
    if (const auto* prepend = std::get_if<Prepend>(&step); prepend != nullptr && prepend->prefix == kSpaceMark) {
      add_space = true;
      continue;
    }
    const auto* replace = std::get_if<Replace>(&step);
    if (replace == nullptr || replace->pattern.source() != " " || replace->replacement != kSpaceMark) {
      refuse("a normalizer that does more than mark spaces");
    }
    marks_spaces = true;
  }
  for (const PreTokenizerStep& step : pipeline.pre_tokenizer) {
    if (const auto* marks = std::get_if<MarkSpaces>(&step); marks != nullptr && marks->mark == kSpaceMark) {
      marks_spaces = true;
      add_space |= marks->prefix != MarkSpaces::Prefix::kNever;
      out.set_string("tokenizer.ggml.metaspace.prepend_scheme", prefix_scheme_name(marks->prefix));
      continue;
    }
    // Cutting before each word changes nothing where no token spans two.
    const auto* split = std::get_if<Split>(&step);
    if (split == nullptr || (split->pattern.source() != kSpaceMark && split->pattern.source() != " ")) {
      refuse("a pre-tokenizer that is neither ByteLevel nor Metaspace");
    }
  }
  if (!marks_spaces) refuse("a BPE that neither is byte-level nor marks spaces");
  out.set_bool("tokenizer.ggml.add_space_prefix", add_space);
}

// tokenizer.json orders a SentencePiece model's merges by their result's score, so the order gives the scores back.
void export_sentence_piece(const Pipeline& pipeline, const Bpe& bpe, int64_t rows, Metadata& out) {
  export_space_marks(pipeline, out);
  std::vector<float> scores(rows, kUnmergedScore);
  float score = 0;
  for (const Merge& merge : bpe.merges.by_rank()) {
    if (merge.result < rows) scores[merge.result] = std::max(scores[merge.result], score--);
  }
  out.set_string("tokenizer.ggml.model", "llama");
  out.set_string("tokenizer.ggml.pre", "default");
  out.set_f32s("tokenizer.ggml.scores", scores);
}

void export_word_piece(const Pipeline& pipeline, const WordPiece& model, Metadata& out) {
  if (pipeline.prefix.size() != 1 || pipeline.suffix.size() != 1) refuse("WordPiece and no [CLS] and [SEP]");
  const auto has_step = [&]<class Step>(std::type_identity<Step>) {
    return std::ranges::any_of(pipeline.normalizer,
                               [](const auto& step) { return std::holds_alternative<Step>(step); });
  };
  const bool lowercase = has_step(std::type_identity<Lowercase>());
  const bool strip_accents = has_step(std::type_identity<UnicodeForm>());
  if (pipeline.normalizer.size() != bert_normalizer({.strip_accents = strip_accents, .lowercase = lowercase}).size() ||
      pipeline.pre_tokenizer.size() != bert_pre_tokenizer().size() || model.later_prefix != "##") {
    refuse("WordPiece and other steps than BERT's");
  }
  out.set_string("tokenizer.ggml.model", "bert");
  out.set_bool("tokenizer.ggml.normalizer.lowercase", lowercase);
  out.set_bool("tokenizer.ggml.normalizer.strip_accents", strip_accents);
  out.set_u32("tokenizer.ggml.seperator_token_id", pipeline.suffix.front());
}

std::string gguf_spelling(const Pipeline& pipeline, Token token) {
  const TokenType type = pipeline.vocabulary.type(token);
  const std::string_view spelling = pipeline.vocabulary.spelling(token);
  // GGUF marks the pieces that start a word, rather than those that continue one.
  if (type == TokenType::kNormal && std::holds_alternative<WordPiece>(pipeline.model)) {
    return spelling.starts_with("##") ? std::string(spelling.substr(2)) : std::string(kSpaceMark).append(spelling);
  }
  // Its added tokens are looked for in the raw text, where a space is not yet a mark.
  const bool as_text = type == TokenType::kUserDefined && std::holds_alternative<Bpe>(pipeline.model);
  return std::string(as_text ? pipeline.bytes[token] : spelling);
}

void export_tokens(const Pipeline& pipeline, int64_t rows, Metadata& out) {
  const Vocabulary& vocabulary = pipeline.vocabulary;
  for (int64_t id = rows; id < vocabulary.size(); ++id) {
    if (vocabulary.type(static_cast<Token>(id)) == TokenType::kNormal) {
      throw InputError("the tokenizer has {} tokens, but the embedding has only {} rows", vocabulary.size(), rows);
    }
  }
  std::vector<std::string> spellings;
  std::vector<int32_t> types;
  for (Token token = 0; token < rows; ++token) {
    const TokenType type = vocabulary.contains(token) ? vocabulary.type(token) : TokenType::kUnused;
    types.push_back(static_cast<int32_t>(type));
    spellings.push_back(type == TokenType::kUnused ? fmt::format("[PAD{}]", token) : gguf_spelling(pipeline, token));
  }
  out.set_strings("tokenizer.ggml.tokens", spellings);
  out.set_i32s("tokenizer.ggml.token_type", types);
}

void export_special_tokens(const Pipeline& pipeline, Token unknown, int64_t rows, Metadata& out) {
  if (pipeline.prefix.size() > 1 || pipeline.suffix.size() > 1) refuse("several tokens before or after each text");
  const auto set_id = [&](std::string_view name, std::optional<Token> token) {
    if (token && *token >= 0 && *token < rows) out.set_u32(fmt::format("tokenizer.ggml.{}_token_id", name), *token);
  };
  const std::optional<Token> eos = pipeline.suffix.empty() ? pipeline.eos : pipeline.suffix.front();
  set_id("bos", pipeline.prefix.empty() ? pipeline.bos : pipeline.prefix.front());
  set_id("eos", eos);
  set_id("padding", pipeline.padding);
  set_id("unknown", unknown);
  out.set_bool("tokenizer.ggml.add_bos_token", !pipeline.prefix.empty());
  out.set_bool("tokenizer.ggml.add_eos_token", !pipeline.suffix.empty());
  if (pipeline.end_tokens.size() > 1) out.set_i32s("tokenizer.ggml.eos_token_ids", pipeline.end_tokens);
}

}  // namespace

void export_gguf_vocabulary(const format::ModelFile& folder, int64_t embedding_rows, Metadata& out) {
  if (embedding_rows < 1 || embedding_rows > kMaxVocabulary) {
    throw InputError("an embedding of {} rows is outside the limit of 1 to {}", embedding_rows, kMaxVocabulary);
  }
  const Pipeline pipeline = pipeline_from_json(folder.path());
  const auto* bpe = std::get_if<Bpe>(&pipeline.model);
  if (bpe == nullptr) {
    export_word_piece(pipeline, std::get<WordPiece>(pipeline.model), out);
  } else if (uses_byte_alphabet(pipeline.pre_tokenizer)) {
    export_byte_level_bpe(pipeline, *bpe, out);
  } else if (folder.metadata().find_string("general.architecture") == "gemma4") {
    export_space_marks(pipeline, out);
    export_merges(pipeline, *bpe, out);
    out.set_string("tokenizer.ggml.model", "gemma4");
  } else {
    export_sentence_piece(pipeline, *bpe, embedding_rows, out);
  }
  export_tokens(pipeline, embedding_rows, out);
  const Token unknown = bpe != nullptr ? bpe->fallback.unknown : std::get<WordPiece>(pipeline.model).unknown;
  export_special_tokens(pipeline, unknown, embedding_rows, out);
}

}  // namespace ridge::text
