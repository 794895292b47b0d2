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

TEST(GoTemplate, RefusesWhatWouldGrowExponentially) {
  std::string comparisons = ".Role";
  std::string blocks;
  std::string actions;
  for (int depth = 0; depth < 30; ++depth) {
    comparisons.insert(0, "(eq ").append(" 1 2 3)");
    blocks += "{{ with or . . . }}";
  }
  for (int count = 0; count < 1000; ++count) actions += "{{ . }}";
  const std::string wide = "{{ with `" + std::string(10'000, 'a') + "` }}" + actions + "{{ end }}";
  for (const std::string& source : {"{{ " + comparisons + " }}", blocks, wide}) {
    EXPECT_THAT(test::refusal([&] { to_jinja(source); }), testing::HasSubstr("longer than the limit"));
  }
}

}  // namespace
}  // namespace ridge::format::ollama
