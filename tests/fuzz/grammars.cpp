// Schemas, GBNF and regular expressions, from their text to replies under their masks.

#include <nlohmann/json.hpp>

#include "chat/vocabulary.h"
#include "fuzz/files.h"
#include "grammar/random_walk.h"

namespace ridge::fuzz {
namespace {

// Every byte is a token, so each text that a grammar allows can be written.
const text::Tokenizer& grammar_tokenizer() {
  static const text::Tokenizer kTokenizer = text::tokenizer_of(
      text::vocabulary_of({"</s>", "<think>"}, {"\":", "\",\"", "true", "ab", "10", "  ", "\u00e9", "\xe4\xb8", "}]"}));
  return kTokenizer;
}

const text::grammar::Compiler& grammar_compiler() {
  static const text::grammar::Compiler kCompiler(grammar_tokenizer(), grammar_tokenizer().size(),
                                                 /*cache_bytes=*/1 << 16);
  return kCompiler;
}

// The random model throws std::logic_error at a dead end, and for a token that the mask allows but the matcher refuses.
std::optional<std::string> random_reply(const text::grammar::Grammar& grammar, std::string_view source) {
  test::RandomModel model(grammar_tokenizer(), source.size());
  const auto tokens = model.reply(grammar, 48);
  if (!tokens) return std::nullopt;
  std::string bytes;
  for (const text::Token token : *tokens) bytes += grammar_tokenizer().bytes(token);
  expect(utf8::is_valid(bytes), "a reply is UTF-8");
  return bytes;
}

// The steps that patterns may take last most of a minute under the sanitizers. With a hundredth of a second's steps
// left, any slow compiling is work that the limit does not count.
text::grammar::Grammar compile_briefly(std::string_view source, const auto& build) {
  constexpr int64_t kSteps = 1'000'000;
  return grammar_compiler().compile(source, [&](text::grammar::Builder& builder) {
    builder.limit_effort(kSteps);
    return build(builder);
  });
}

void run_schema(std::string_view input) {
  const auto build = [&](text::grammar::Builder& builder) { return builder.json(text::grammar::parse_schema(input)); };
  const auto reply = random_reply(compile_briefly(input, build), input);
  expect(!reply || is_json(*reply), "a reply under a schema is JSON");
}

Seeds schema_seeds() {
  Seeds seeds = test_lines("fuzz/seeds/schemas.txt");
  for (const auto& entry : nlohmann::json::parse(test_file("fixtures/grammar/schemas.json"))) {
    seeds.push_back(entry["schema"].dump());
  }
  return seeds;
}

void run_gbnf(std::string_view input) { random_reply(grammar_compiler().gbnf(input), input); }
Seeds gbnf_seeds() { return test_lines("fuzz/seeds/gbnf.txt"); }

void run_regex(std::string_view input) {
  random_reply(compile_briefly(input, [&](text::grammar::Builder& builder) { return builder.regex(input); }), input);
}
Seeds regex_seeds() { return test_lines("fuzz/seeds/regex.txt"); }

}  // namespace

std::vector<Target> grammar_targets() {
  return {{"schema", run_schema, schema_seeds,
           "text/grammar/schema*.cpp text/grammar/keywords.cpp text/grammar/formats.cpp", 1024, 300},
          {"gbnf", run_gbnf, gbnf_seeds, "text/grammar/gbnf.cpp text/grammar/source_reader.cpp", 512, 500},
          {"regex", run_regex, regex_seeds, "text/grammar/regex.cpp text/grammar/char_classes.cpp", 256, 500}};
}

}  // namespace ridge::fuzz
