#include <gmock/gmock.h>

#include "base/error.h"
#include "format/ollama/model.h"
#include "support/refusal.h"

namespace ridge::format::ollama {
namespace {

TEST(GoTemplate, AnyTextIsTranslatedOrRefused) {
  const std::vector<std::string> pieces = {
      "{{",       "}}", "{{-", "-}}", " ",  "if ", "else", "end", "range ",
      "with ",    "(",  ")",   "|",   ",",  ":=",  "$x",   "$",   ".",
      ".Role",    "\"", "`",   "\\",  "/*", "*/",  "eq ",  "1",   "{{ .Response }}",
      "{{ end }}"};
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 20; ++round) {
      std::string source = "{{";
      for (int left = *rc::gen::inRange(0, 12); left > 0; --left) source += *rc::gen::elementOf(pieces);
      try {
        RC_ASSERT(to_jinja(source + (round % 2 == 0 ? "}}" : "")).starts_with("{% set go"));
      } catch (const InputError& error) {
        RC_ASSERT(!std::string_view(error.what()).empty());
      }
    }
  }));
}

TEST(GoTemplate, RefusesDeepNesting) {
  EXPECT_THAT(test::refusal([] { to_jinja("{{" + std::string(100'000, '(') + "}}"); }), testing::HasSubstr("32 deep"));
}

}  // namespace
}  // namespace ridge::format::ollama
