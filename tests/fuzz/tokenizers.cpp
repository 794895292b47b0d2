// Tokenizers from either kind of file, and texts in known tokenizers.

#include <nlohmann/json.hpp>

#include "base/text_file.h"
#include "format/gguf_writer.h"
#include "format/readers.h"
#include "fuzz/files.h"
#include "support/files.h"
#include "text/tokenizer/gguf_export.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::fuzz {
namespace {

using text::Token;
using text::Tokenizer;

constexpr std::string_view kSampleText =
    "<s> the  cat's ab, 12 caf\u00e9 e\u0301\u00bd \u4e16\n\n[SEP]<|end|> aab\xff\xf0\x9f\x98\x80</s> ";
constexpr text::EncodeOptions kPlainText{.add_special = false, .parse_special = false};

void check_tokens(const Tokenizer& tokenizer, const std::vector<Token>& tokens) {
  for (const Token token : tokens) expect(token >= 0 && token < tokenizer.size(), "a token is in the vocabulary");
  expect(utf8::is_valid(tokenizer.decode(tokens, true)), "decoded text is UTF-8");
}

void use_tokenizer(const Tokenizer& tokenizer, std::string_view sample) {
  const text::ByteRange middle{sample.size() / 3, sample.size() / 2};
  check_tokens(tokenizer, tokenizer.encode(sample, {.literal = {&middle, 1}}));
  check_tokens(tokenizer, {tokenizer.end_tokens().begin(), tokenizer.end_tokens().end()});
}

format::Metadata exported(const std::filesystem::path& folder, int64_t rows) {
  format::Metadata keys;
  text::export_gguf_vocabulary(format::ModelFile({.source = format::Source::kHuggingFace, .path = folder}), rows, keys);
  return keys;
}

void run_tokenizer_json(std::string_view input) {
  const std::filesystem::path folder = unpack(input);
  const Tokenizer tokenizer = Tokenizer::load(folder);
  use_tokenizer(tokenizer, kSampleText);
  if (tokenizer.size() > 4096) return;
  use_tokenizer(Tokenizer::load(format::ModelFile({.metadata = exported(folder, tokenizer.size())})), kSampleText);
}

std::filesystem::path tokenizer_fixture(const std::string& name) {
  return test::source_path("tests/fixtures/tokenizer/" + name);
}

// A fixture's steps, and those of `patch`, around a vocabulary of a dozen tokens.
std::string small_tokenizer(const std::string& name, const nlohmann::json& patch) {
  auto document = nlohmann::json::parse(test::read_bytes(tokenizer_fixture(name) / "tokenizer.json"));
  document.update(nlohmann::json::parse(R"({"post_processor": null, "added_tokens": [
    {"id": 1, "content": "<s>", "special": true, "normalized": true}, {"id": 2, "content": "</s>", "lstrip": true}]})"));
  document.update(patch);
  document["model"]["vocab"] = nlohmann::json::parse(R"({"[UNK]": 0, "<s>": 1, "</s>": 2, "a": 3, "b": 4, "ab": 5,
    "\u2581": 6, "\u2581a": 7, "\u0120": 8, "##b": 9, "<0x0A>": 10, "<unk>": 11, "aab": 12})");
  document["model"]["merges"] = nlohmann::json::parse(R"([["a", "b"], "\u2581 a", "a ab"])");
  return archive_of({{"tokenizer.json", document.dump()},
                     {"tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "add_bos_token": true,
                        "added_tokens_decoder": {"13": {"content": "<|end|>", "rstrip": true, "single_word": true}}})"},
                     {"generation_config.json", R"({"eos_token_id": [2, 13], "pad_token_id": -1})"}});
}

Seeds fixture_shaped_tokenizers() {
  const auto around = nlohmann::json::parse(R"({"post_processor": {"type": "TemplateProcessing",
    "single": [{"SpecialToken": {"id": "s"}}, {"Sequence": {}}, {"SpecialToken": {"id": "s"}}],
    "special_tokens": {"s": {"ids": [1]}}}})");
  Seeds seeds;
  for (const char* name : {"llama3", "qwen", "llama2", "mistral", "bert"})
    seeds.push_back(small_tokenizer(name, around));
  return seeds;
}

Seeds tokenizer_json_seeds() {
  Seeds seeds = fixture_shaped_tokenizers();
  for (const auto& variant : nlohmann::json::parse(test_file("fixtures/tokenizer/variants.json"))) {
    seeds.push_back(small_tokenizer("unsplit", variant["patch"]));
  }
  seeds.push_back(archive_of({{"vocab.txt", "[PAD]\n[UNK]\n[CLS]\n[SEP]\na\n##b\n"},
                              {"tokenizer_config.json", R"({"do_lower_case": false, "strip_accents": true})"}}));
  return seeds;
}

void run_tokenizer_gguf(std::string_view input) {
  const format::ModelFile file(format::parse_gguf(input, nullptr, format::Scope::kMetadata));
  use_tokenizer(Tokenizer::load(file), kSampleText);
}

Seeds tokenizer_gguf_seeds() {
  Seeds seeds;
  for (const std::string& archive : fixture_shaped_tokenizers()) {
    seeds.push_back(format::to_gguf_bytes(exported(unpack(archive), 16), {}));
  }
  return seeds;
}

void run_text(std::string_view input) {
  static const Tokenizer kByteLevel = Tokenizer::load(tokenizer_fixture("llama3"));
  static const std::array kOthers = {
      Tokenizer::load(tokenizer_fixture("qwen")), Tokenizer::load(tokenizer_fixture("llama2")),
      Tokenizer::load(tokenizer_fixture("mistral")), Tokenizer::load(tokenizer_fixture("bert"))};
  std::string bytes;
  for (const Token token : kByteLevel.encode(input, kPlainText)) {
    expect(!kByteLevel.is_control(token), "plain text makes no control token");
    bytes += kByteLevel.bytes(token);
  }
  expect(bytes == input, "a byte-level tokenizer keeps every byte");
  use_tokenizer(kOthers[input.size() % kOthers.size()], input);
  const std::string decoded = decode_text(input, "input");
  expect(utf8::is_valid(decoded) && decoded.find('\r') == std::string::npos, "a text file becomes UTF-8 lines");
}

Seeds text_seeds() {
  Seeds seeds = nlohmann::json::parse(test_file("fixtures/tokenizer/texts.json"));
  seeds.insert(seeds.end(), {std::string(kSampleText), "<|eot_id|>\r\n", std::string("\xFF\xFEh\0=\xD8\0\xDE", 8)});
  return seeds;
}

}  // namespace

std::vector<Target> tokenizer_targets() {
  return {{"tokenizer_json", run_tokenizer_json, tokenizer_json_seeds, "text/tokenizer/*json*.cpp", 4096, 300},
          {"tokenizer_gguf", run_tokenizer_gguf, tokenizer_gguf_seeds,
           "text/tokenizer/from_gguf.cpp text/tokenizer/end_tokens.cpp"},
          {"text", run_text, text_seeds, "text/tokenizer/end_tokens.cpp", 512}};
}

}  // namespace ridge::fuzz
