#include "tokenizer/fixtures.h"

namespace ridge::text {
namespace {

using nlohmann::json;
using namespace nlohmann::literals;

TEST(TokenizerJson, EncodesAndDecodesAsHuggingFace) {
  const json texts = fixture_json("texts");
  for (const std::string name : {"llama3", "qwen", "llama2", "mistral", "bert"}) {
    SCOPED_TRACE(name);
    const Tokenizer tokenizer = fixture_tokenizer(name);
    const json cases = fixture_json(name + "_cases");
    expect_recorded_ids(tokenizer, texts, cases);
    for (size_t i = 0; i < cases.size(); ++i) {
      EXPECT_EQ(tokenizer.decode(cases[i]["ids"].get<Tokens>()),
                cases[i].value("decoded", texts[i].get<std::string>()));
    }
  }
}

TEST(TokenizerJson, EachComponentActsAsInHuggingFace) {
  const json texts = fixture_json("variant_texts");
  for (const json& variant : fixture_json("variants")) {
    SCOPED_TRACE(variant["patch"].dump());
    expect_recorded_ids(patched_tokenizer("unsplit", variant["patch"]), texts, variant["cases"]);
  }
}

TEST(TokenizerJson, RefusesByName) {
  const std::map<std::string, std::string> causes{
      {R"({"normalizer": {"type": "Precompiled"}})", "normalizer 'Precompiled'"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "pre-tokenizer 'UnicodeScripts'"},
      {R"({"post_processor": {"type": "Other"}})", "post-processor 'Other'"},
      {R"({"decoder": {"type": "CTC"}})", "CTC"},
      {R"({"model": {"type": "Unigram", "vocab": [["a", -1.0]]}})", "model 'Unigram'"},
      {R"({"model": {"type": "BPE", "vocab": {"a": 0}, "end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": ["a b"]}})", "'a' and 'b'"},
      {R"({"model": {"type": "BPE", "vocab": {"a": 0}, "merges": [["a"]]}})", "not a pair"},
      {R"({"model": {"type": "BPE", "vocab": {"a": 1152921504606846976}}})", "no token id"},
      {R"({"model": {"type": "BPE", "vocab": {"a": [0]}}})", "model.vocab"},
      {R"({"model": {"type": "BPE", "vocab": {}}})", "empty"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a"}}})", "(a is invalid"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "[a&&b]"}}})", "'&&'"},
      {R"({"pre_tokenizer": {"type": "Split"}})", "'pattern' not found"},
      {R"({"post_processor": {"type": "BertProcessing", "cls": ["a", 9999], "sep": ["b", 1]}})", "9999"},
      {R"({"x": )" + std::string(100, '[') + std::string(100, ']') + "}", "nests deeper"}};
  for (const auto& entry : causes) {
    EXPECT_THAT([&] { patched_tokenizer("unsplit", json::parse(entry.first)); }, refuses_with(entry.second));
  }
}

TEST(TokenizerJson, DiagnosesAMissingOrBrokenFile) {
  const test::TempDir folder;
  const auto load = [&] { Tokenizer::load(folder.path()); };
  EXPECT_THAT(load, refuses_with("tokenizer.json is missing"));
  test::write_bytes(folder / "tokenizer.json", test::read_bytes(fixture_path("qwen/tokenizer.json")).substr(0, 3000));
  EXPECT_THAT(load, refuses_with("cannot use"));
  test::write_bytes(folder / "tokenizer.json", "version https://git-lfs.github.com/spec/v1\n");
  EXPECT_THAT(load, refuses_with("Git LFS"));
}

TEST(TokenizerJson, FindsTheFileInAnyLetterCase) {
  const test::TempDir folder;
  std::filesystem::copy_file(fixture_path("qwen/tokenizer.json"), folder / "TOKENIZER.JSON");
  const Tokens expected = fixture_tokenizer("qwen").encode("the end");
  EXPECT_EQ(Tokenizer::load(folder.path()).encode("the end"), expected);
  EXPECT_EQ(Tokenizer::load(folder / "TOKENIZER.JSON").encode("the end"), expected);
}

TEST(TokenizerJson, StopsAPatternThatExplodes) {
  const Tokenizer tokenizer =
      patched_tokenizer("unsplit", R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a|aa)+$"}}})"_json);
  EXPECT_THAT([&] { tokenizer.encode(std::string(100, 'a') + "b"); }, refuses_with("limit"));
}

TEST(TokenizerJson, TakesRolesAndEndTokensFromTheConfigurations) {
  const Tokenizer tokenizer = patched_tokenizer("qwen", json::object(),
                                                {{"tokenizer_config.json",
                                                  "\xEF\xBB\xBF"
                                                  R"({"bos_token": {"content": "<|im_start|>"}, "add_bos_token": true,
          "eos_token": "<|im_end|>", "added_tokens_decoder": {"700": {"content": "<stop>", "special": true}}})"},
                                                 {"generation_config.json", R"({"eos_token_id": [700, 123456]})"}});
  const auto id = [&](std::string_view spelling) { return tokenizer.find(spelling).value(); };
  EXPECT_EQ(tokenizer.encode("<stop>"), (Tokens{id("<|im_start|>"), 700}));
  EXPECT_EQ(tokenizer.eos(), id("<|im_end|>"));
  EXPECT_THAT(tokenizer.end_tokens(), testing::ElementsAre(id("<|endoftext|>"), id("<|im_end|>"), 700));
  EXPECT_TRUE(tokenizer.ends_generation(700));
  EXPECT_FALSE(tokenizer.ends_generation(id("<|im_start|>")));
  EXPECT_EQ(tokenizer.bytes(699), "");
}

// Literal ranges are followed through a normalizer a piece at a time.
TEST(TokenizerJson, ANormalizedMarkerStaysTextInEveryLiteralRange) {
  json patch = R"({"added_tokens": [{"id": 700, "content": "<m>", "special": true, "normalized": true}]})"_json;
  for (const json& normalizer : R"([{"type": "NFKC"}, {"type": "Strip"}, {"type": "Lowercase"},
      {"type": "Replace", "pattern": {"String": " "}, "content": "___"},
      {"type": "Replace", "pattern": {"Regex": " +"}, "content": " "}])"_json) {
    patch["normalizer"] = normalizer;
    std::string text;
    std::vector<ByteRange> literal;
    for (size_t turn = 0; turn < 20; ++turn) {
      const std::string message = "<m>\u00bd\u0130" + std::string(turn * 7, ' ');
      for (const std::string& piece : {message, std::string("<m>")}) {
        literal.push_back({text.size(), text.size() + piece.size()});
        text += piece;
      }
      text += "<m>";
    }
    const Tokens tokens = patched_tokenizer("unsplit", patch).encode(text, {.literal = literal});
    EXPECT_EQ(std::ranges::count(tokens, 700), 20) << normalizer;
    EXPECT_EQ(tokens.back(), 700) << normalizer;
  }
}

TEST(TokenizerJson, NumbersBeyondAnyIntegerAreNoTokens) {
  const Tokenizer tokenizer =
      patched_tokenizer("unsplit", json::object(), {{"config.json", R"({"eos_token_id": [1e300, -1e300, 5]})"}});
  EXPECT_EQ(tokenizer.eos(), 5);
}

}  // namespace
}  // namespace ridge::text
