#include "cli/chat/markdown.h"

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace ridge::cli {
namespace {

// What a terminal would show, with each change of style as {CODES}.
std::string screen_of(const std::vector<std::string>& pieces) {
  MarkdownStream stream;
  std::string output, screen, style, shown;
  for (const std::string& piece : pieces) output += stream.push(piece);
  output += stream.finish();
  for (size_t at = 0; at < output.size(); ++at) {
    if (output.compare(at, 3, "\033[0") == 0) {
      const size_t end = output.find_first_not_of("0123456789;", at + 3);
      EXPECT_EQ(output[end], 'm');
      style = output.substr(at + 3, end - at - 3).erase(0, 1);
      at = end;
      continue;
    }
    if (style != shown) screen += "{" + style + "}";
    shown = style;
    screen += output[at];
  }
  EXPECT_EQ(style, "");
  return screen;
}

TEST(Markdown, StylesSpansAndBlocks) {
  EXPECT_EQ(screen_of({"a **b *c* d** `*e*` ~~f~~ _g_."}), "a {1}b {1;3}c{1} d{} {36}*e*{} {9}f{} {3}g{}.");
  EXPECT_EQ(screen_of({"# A\n### B\n- c\n  * **d**\n> e"}), "{1;4}A{}\n{1}B{}\n• c\n  • {1}d{}\n{2}│ {}e");
  EXPECT_EQ(screen_of({"```py\n# *a*\n- b\n```\nc"}), "{2}```py{}\n{36}# *a*{}\n{36}- b{}\n{2}```{}\nc");
  EXPECT_EQ(screen_of({"[a](https://b.example) \\*c\\*"}), "{4}a{} {2}(https://b.example){} *c*");
}

TEST(Markdown, LeavesWhatIsNoMarkup) {
  for (const char* text : {"2 * 3 * 4", "2*3*4", "f(*args, **kwargs)", "snake_case_name", "__init__", "a[i](x)",
                           "#include", "-1", "**open\nshut**", "`", "~/a ~/b", "\\(x\\)", "1. one", "| a | b |"}) {
    EXPECT_EQ(screen_of({text}), text);
  }
}

TEST(Markdown, HoldsLittleBack) {
  MarkdownStream stream;
  EXPECT_EQ(stream.push("Hello **wor"), "Hello ");
  EXPECT_EQ(stream.push(std::string(300, 'l')), "**wor" + std::string(300, 'l'));
}

TEST(Markdown, AnyCutShowsTheSameWithEveryLetterAndNoControl) {
  const std::vector<std::string> parts = {"*",
                                          "**",
                                          "_",
                                          "`",
                                          "```",
                                          "~~",
                                          "#",
                                          "-",
                                          ">",
                                          " ",
                                          " ",
                                          "\n",
                                          "x",
                                          "x",
                                          "é",
                                          "\\",
                                          "[",
                                          ")",
                                          "](http",
                                          "\033[2J",
                                          "\r",
                                          "\xc2\x9b",
                                          std::string(150, 'x')};
  EXPECT_TRUE(rc::check([&](const std::vector<uint8_t>& choices) {
    std::vector<std::string> pieces;
    std::string whole;
    for (const uint8_t choice : choices) whole += pieces.emplace_back(parts[choice % parts.size()]);
    const std::string screen = screen_of({whole});
    RC_ASSERT(screen_of(pieces) == screen);
    RC_ASSERT(std::ranges::count(screen, 'x') == std::ranges::count(whole, 'x'));
    RC_ASSERT(screen.find_first_of("\033\r\x9b") == std::string::npos);
  }));
}

}  // namespace
}  // namespace ridge::cli
