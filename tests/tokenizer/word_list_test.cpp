#include "tokenizer/fixtures.h"

namespace ridge::text {
namespace {

std::string word_list(std::string_view line_end) {
  const nlohmann::json vocabulary = fixture_json("bert/tokenizer")["model"]["vocab"];
  std::vector<std::string> lines(vocabulary.size());
  for (const auto& entry : vocabulary.items()) lines.at(entry.value()) = entry.key();
  std::string text;
  for (const std::string& line : lines) text.append(line).append(line_end);
  return text;
}

TEST(TokenizerWordList, EncodesAsTheTokenizerJsonHoweverItIsSaved) {
  for (const std::string& text : {word_list("\n"), "\xEF\xBB\xBF" + word_list("\r\n")}) {
    const test::TempDir folder;
    test::write_bytes(folder / "VOCAB.TXT", text);
    expect_recorded_ids(Tokenizer::load(folder.path()), fixture_json("texts"), fixture_json("bert_cases"));
  }
}

TEST(TokenizerWordList, KeepsCaseIfAsked) {
  const test::TempDir folder;
  test::write_bytes(folder / "vocab.txt", "[UNK]\n[CLS]\n[SEP]\nhill\nHill\n##s");
  EXPECT_EQ(Tokenizer::load(folder.path()).encode("Hills"), Tokens({1, 3, 5, 2}));
  test::write_bytes(folder / "tokenizer_config.json", R"({"do_lower_case": false})");
  EXPECT_EQ(Tokenizer::load(folder.path()).encode("Hills"), Tokens({1, 4, 5, 2}));
}

TEST(TokenizerWordList, NamesAMissingMarker) {
  const test::TempDir folder;
  test::write_bytes(folder / "vocab.txt", "[UNK]\n[SEP]\n");
  EXPECT_THAT([&] { Tokenizer::load(folder.path()); }, refuses_with("vocab.txt: it lacks the token [CLS]"));
}

}  // namespace
}  // namespace ridge::text
