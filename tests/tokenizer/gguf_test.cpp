#include <sstream>

#include "text/tokenizer/gguf_export.h"
#include "tokenizer/fixtures.h"

namespace ridge::text {
namespace {

constexpr int64_t kRows = 704;

format::Metadata exported(const std::filesystem::path& folder, int64_t rows = kRows) {
  format::Metadata metadata;
  export_gguf_vocabulary(format::ModelFile({.source = format::Source::kHuggingFace, .path = folder}), rows, metadata);
  return metadata;
}

void expect_public_cases(const std::filesystem::path& gguf) {
  SCOPED_TRACE(gguf);
  const Tokenizer tokenizer = Tokenizer::load(gguf);
  const std::string texts = test::read_bytes(gguf.string() + ".inp");
  const std::string separator = "\n__ggml_vocab_test__\n";
  std::istringstream lines(test::read_bytes(gguf.string() + ".out"));
  size_t at = 0;
  for (std::string line; std::getline(lines, line);) {
    const std::string text = texts.substr(at, texts.find(separator, at) - at);
    at += text.size() + separator.size();
    std::istringstream ids(line);
    EXPECT_EQ(tokenizer.encode(text, kPlain), Tokens(std::istream_iterator<Token>(ids), {})) << text;
  }
  EXPECT_EQ(at, texts.size());
}

TEST(TokenizerGguf, PassesThePublicCases) {
  const auto folder = test::public_data("tokenizers");
  if (!folder) GTEST_SKIP() << "no public data";
  int vocabularies = 0;
  for (const auto& entry : std::filesystem::directory_iterator(*folder)) {
    if (entry.path().extension() != ".gguf") continue;
    expect_public_cases(entry.path());
    ++vocabularies;
  }
  EXPECT_GT(vocabularies, 0);
}

TEST(TokenizerGguf, PublicVocabulariesEncodeAsTheirTokenizerJson) {
  const auto folder = test::public_data("tokenizers");
  if (!folder) GTEST_SKIP() << "no public data";
  const nlohmann::json texts = fixture_json("texts");
  expect_recorded_ids(Tokenizer::load(*folder / "ggml-vocab-gpt-2.gguf"), texts, fixture_json("gpt2_cases"));
  expect_recorded_ids(Tokenizer::load(*folder / "ggml-vocab-bert-bge.gguf"), texts, fixture_json("minilm_cases"));
}

TEST(TokenizerGguf, AnExportedVocabularyEncodesAsHuggingFace) {
  const std::map<std::string, std::string> families{
      {"llama3", "llama-bpe"}, {"qwen", "qwen2"}, {"llama2", "default"}, {"mistral", "default"}};
  for (const auto& [name, family] : families) {
    SCOPED_TRACE(name);
    const format::Metadata metadata = exported(fixture_path(name));
    EXPECT_EQ(metadata.string("tokenizer.ggml.pre"), family);
    EXPECT_EQ(metadata.strings("tokenizer.ggml.tokens").back(), "[PAD703]");
    EXPECT_EQ(metadata.integers("tokenizer.ggml.token_type").back(), 5);

    const Tokenizer original = fixture_tokenizer(name);
    const Tokenizer tokenizer = tokenizer_from(metadata);
    expect_recorded_ids(tokenizer, fixture_json("texts"), fixture_json(name + "_cases"));
    EXPECT_EQ(tokenizer.size(), kRows);
    EXPECT_THAT(tokenizer.end_tokens(), testing::ElementsAreArray(original.end_tokens()));
    for (Token token = 0; token < kRows; ++token) EXPECT_EQ(tokenizer.bytes(token), original.bytes(token));
  }
}

TEST(TokenizerGguf, ExportsWordPiece) {
  const format::Metadata metadata = exported(fixture_path("bert"));
  EXPECT_EQ(metadata.string("tokenizer.ggml.model"), "bert");
  const Tokenizer original = fixture_tokenizer("bert");
  const Tokenizer tokenizer = tokenizer_from(metadata);
  for (const std::string text : fixture_json("texts")) EXPECT_EQ(tokenizer.encode(text), original.encode(text)) << text;
}

TEST(TokenizerGguf, Phi3sMarkersSwallowTheSpaceAfterThem) {
  format::Metadata metadata = exported(fixture_path("llama2"));
  const std::vector<std::string_view> listed = metadata.strings("tokenizer.ggml.tokens");
  std::vector<std::string> tokens(listed.begin(), listed.end());
  tokens.back() = "<|end|>";
  metadata.set_strings("tokenizer.ggml.tokens", tokens);
  metadata.erase("tokenizer.ggml.token_type");
  EXPECT_NE(tokenizer_from(metadata).encode("<|end|>\n a"), tokenizer_from(metadata).encode("<|end|>a"));
  metadata.set_string("general.architecture", "phi3");
  EXPECT_EQ(tokenizer_from(metadata).encode("<|end|>\n a"), tokenizer_from(metadata).encode("<|end|>a"));
}

TEST(TokenizerGguf, RefusesToExportWhatItCannotDescribe) {
  EXPECT_THAT([] { exported(fixture_path("unsplit")); }, refuses_with("no known family"));
  EXPECT_THAT([] { exported(fixture_path("qwen"), 100); }, refuses_with("only 100 rows"));
}

TEST(TokenizerGguf, EveryFamilyKeepsEveryByte) {
  format::Metadata metadata = exported(fixture_path("qwen"));
  metadata.set_bool("tokenizer.ggml.normalizer.nfc", false);
  for (const char* family : {"gpt-2", "smollm", "llama-bpe", "qwen35", "seed-coder", "gpt-4o", "tekken", "deepseek-v3",
                             "deepseek-coder", "deepseek-llm", "falcon", "viking", "default"}) {
    metadata.set_string("tokenizer.ggml.pre", family);
    const Tokenizer tokenizer = tokenizer_from(metadata);
    for (const std::string text : fixture_json("texts")) {
      EXPECT_EQ(tokenizer.decode(tokenizer.encode(text, kPlain)), text) << family;
    }
    for (const char repeated : {'Z', ' '}) {
      const std::string text = std::string(130'000, repeated) + "1";
      EXPECT_TRUE(tokenizer.decode(tokenizer.encode(text, kPlain)) == text) << family;
    }
  }
}

TEST(TokenizerGguf, RefusesBrokenMetadataByName) {
  const auto with = [](const std::string& name, const auto& change) {
    format::Metadata metadata = exported(fixture_path(name));
    change(metadata);
    return [metadata] { tokenizer_from(metadata); };
  };
  EXPECT_THAT(with("qwen", [](auto& m) { m.set_string("tokenizer.ggml.pre", "qwen"); }), refuses_with("'qwen'"));
  EXPECT_THAT(with("qwen", [](auto& m) { m.set_string("tokenizer.ggml.model", "rwkv"); }), refuses_with("'rwkv'"));
  EXPECT_THAT(with("qwen", [](auto& m) { m.erase("tokenizer.ggml.merges"); }), refuses_with("ggml.merges"));
  EXPECT_THAT(with("qwen", [](auto& m) { m.set_strings("tokenizer.ggml.merges", {"ab"}); }), refuses_with("'ab'"));
  EXPECT_THAT(with("qwen", [](auto& m) { m.set_i32s("tokenizer.ggml.token_type", {1}); }), refuses_with("1 entries"));
  EXPECT_THAT(with("llama2", [](auto& m) { m.set_f32s("tokenizer.ggml.scores", {0}); }), refuses_with("scores"));
  EXPECT_THAT(with("llama2", [](auto& m) { m.set_u32("tokenizer.ggml.bos_token_id", 9999); }),
              refuses_with("bos_token"));
}

TEST(TokenizerGguf, EachEndOfTurnMarkerEndsAReplyEvenIfTypedAsText) {
  format::Metadata metadata = exported(fixture_path("llama3"));
  metadata.erase("tokenizer.ggml.token_type");
  metadata.erase("tokenizer.ggml.eos_token_ids");
  metadata.set_u32("tokenizer.ggml.eot_token_id", 7);
  const Tokenizer tokenizer = tokenizer_from(metadata);
  const auto id = [&](std::string_view spelling) { return tokenizer.find(spelling).value(); };
  EXPECT_THAT(tokenizer.end_tokens(),
              testing::ElementsAre(7, id("<|end_of_text|>"), id("<|eom_id|>"), id("<|eot_id|>")));
  EXPECT_EQ(tokenizer.encode("<|eot_id|>", {.add_special = false}), Tokens{id("<|eot_id|>")});
}

}  // namespace
}  // namespace ridge::text
