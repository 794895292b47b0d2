// What Jinja2 cannot be asked about: limits, messages and literal marks. tests/cli/test_template.py compares the
// language itself with Jinja2.
#include "text/jinja/template.h"

#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <sstream>

#include "support/files.h"
#include "text/jinja/limits.h"

namespace ridge::text::jinja {
namespace {

using testing::HasSubstr;

Text render(const std::string& source, const std::string& users_text = "") {
  Dict variables;
  variables.set("text", Value::string(Text(users_text, true)));
  variables.set("numbers", Value::list({Value::integer(3), Value::integer(1)}));
  return Template(source).render(variables);
}

std::string error_of(const std::string& source) {
  try {
    render(source);
  } catch (const InputError& error) {
    return error.what();
  }
  return "no error";
}

std::string repeated(const std::string& text, size_t count) {
  return Text().append_repeated(Text(text), count).bytes();
}

// The output with « and » around its literal bytes.
std::string show_marks(const Text& text) {
  std::string shown = text.bytes();
  for (auto range = text.literal_ranges().rbegin(); range != text.literal_ranges().rend(); ++range) {
    shown.insert(range->end, "»").insert(range->begin, "«");
  }
  return shown;
}

TEST(JinjaErrors, NameTheLineAndTheCause) {
  EXPECT_EQ(error_of("a\r\n{% if 1 %}\n{{ nope.x }}{% endif %}"), "template line 3: 'nope' is undefined");
  EXPECT_EQ(error_of("{{ 'a\nb' }}{#\n#}{{ 1 +\n}}"), "template line 4: expected an expression, not '}}'");
  EXPECT_THAT(error_of("{% macro m() %}\n{{ 1 + 'a' }}{% endmacro %}\n\n{{ m() }}"), HasSubstr("line 2: '+'"));
  EXPECT_THAT(error_of("{% for x in y %}\n{% endif %}"), HasSubstr("line 2: unknown tag 'endif' where 'endfor'"));
  EXPECT_THAT(error_of("{{ numbers.append(1) }}"), HasSubstr("would change a list"));
}

TEST(JinjaLimits, StopEveryKindOfExcess) {
  const std::string loop = "{% set n = namespace(x='a') %}{% for i in range(100000) %}";
  const std::pair<std::string, std::string> cases[] = {
      {"{{ " + repeated("(", 100'000) + " }}", "nesting"},
      {"{{ " + repeated("not ", 100'000) + "1 }}", "nesting"},
      {"{{ " + repeated("-", 100'000) + "1 }}", "nesting"},
      {repeated("{% if 1 %}", 10'000), "nesting"},
      {"{{ 1" + repeated("+1", 100'000) + " }}", "chains"},
      {"{{ x" + repeated("|d", 100'000) + " }}", "chains"},
      {repeated("a", kMaxSourceBytes + 1), "the template has"},
      {"{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "nesting"},
      {"{% macro m(a=m()) %}{% endmacro %}{{ m() }}", "nesting"},
      {"{% for x in [1] recursive %}{{ loop([1]) }}{% endfor %}", "nesting"},
      {"{{ 'a' | map(*(['map'] * 100000)) }}", "too many arguments"},
      {"{{ 'a' * 10**12 }}", "MiB"},
      {"{{ 'a' | center(10**12) }}", "MiB"},
      {"{{ [1] * 10**12 }}", "items"},
      {"{{ ('a' * 10**7) | list }}", "items"},
      {"{{ '%999999999d' % 1 }}", "format"},
      {"{{ 9 ** (9 ** 9) }}", "126 bits"},
      {"{{ range(10**9) }}", "range()"},
      {loop + "{{ 'a' * 10**6 }}{% endfor %}", "MiB"},
      {loop + "{% set n.x = n.x ~ n.x %}{% endfor %}", "MiB"},
      {loop + "{% set n.x = [n.x] %}{% endfor %}", "nested"},
      {loop + "{% set n.x = [n.x, n.x] %}{% endfor %}", "MiB"},
      {"{% set r = range(100000) %}{% for a in r %}{% for b in r %}{% endfor %}{% endfor %}", "steps"},
  };
  for (const auto& [source, cause] : cases) EXPECT_THAT(error_of(source), HasSubstr(cause)) << source.substr(0, 120);
}

TEST(JinjaLimits, SlowWorkCountsAsManyStepsAndTurnsNotTakenAsNone) {
  const auto steps_of = [](const std::string& statements) {
    uint64_t steps = 0;
    Dict variables;
    variables.set("s", Value::string(repeated("a", 1000)));
    variables.set("long", Value::list(List(1000)));
    Template(statements).render(variables, 0, steps);
    return steps;
  };
  for (const std::string expression : {"1 ** 99", "1e308 % 3e-308", "1e300 | round(300)", "'%.300e' % 0.1"}) {
    EXPECT_GT(steps_of("{% set x = " + expression + " %}"), 100) << expression;
  }
  for (const std::string expression : {"s | upper", "s | tojson", "s.replace('a', '')", "[s] ~ ''"}) {
    EXPECT_GT(steps_of("{% set x = " + expression + " %}"), 1000) << expression;
  }
  EXPECT_LT(steps_of("{% for x in long %}{% break %}{% endfor %}"), 100);
}

TEST(JinjaErrors, NameAMissingMemberAndItsOwner) {
  EXPECT_THAT(error_of("{{ numbers.size + 1 }}"), HasSubstr("this list has no 'size'"));
  EXPECT_THAT(error_of("{{ numbers[7] + 1 }}"), HasSubstr("this list has no '7'"));
  EXPECT_THAT(error_of("{% set x = namespace().y %}{{ x.z }}"), HasSubstr("this namespace has no 'y'"));
}

TEST(JinjaLimits, ChainsAndCyclesOfNamespacesAreHarmless) {
  EXPECT_EQ(render("{% set n = namespace() %}{% set n.x = n %}{% for i in range(100000) %}"
                   "{% set n.x = namespace(x=n.x) %}{% endfor %}{{ n.x == n }}")
                .bytes(),
            "False");
}

TEST(JinjaTime, IsTheOneGiven) {
  constexpr std::time_t kMiddleOfJuly2024 = 1'721'044'800;
  EXPECT_EQ(Template("{{ strftime_now('%b %Y') }}").render({}, kMiddleOfJuly2024).bytes(), "Jul 2024");
}

TEST(JinjaLiteralMarks, FollowTheBytesThroughEveryOperation) {
  const std::pair<std::string, std::string> cases[] = {
      {"'<' + text + '>'", "<« a,\"é »>"},
      {"('[' ~ text ~ ']')[2:]", "«a,\"é »]"},
      {"text | trim | upper", "«A,\"É»"},
      {"text.split(',') | join('|')", "« a»|«\"é »"},
      {"text | replace('a', 'X')", "« »X«,\"é »"},
      {"'x-x'.replace('-', text[1])", "x«a»x"},
      {"{text: [text[1]]} | tojson(true)", R"({"« a,\"\u00e9 »": ["«a»"]})"},
      {"[text]", "['« a,\"é »']"},
      {"'<%s>' % text[1] ~ '<{:>2}>'.format(text[1])", "<«a»>< «a»>"},
      {"(text ~ '!') | reverse", "!« é\",a »"},
      {"text[1] * 2 ~ text[3] | e", "«aa&#34;»"},
      {"(text[1] ~ '-') * 3", "«a»-«a»-«a»-"},
      {"(text[1] ~ '\n' ~ text[1]) | indent(1)", "«a»\n «a»"},
  };
  for (const auto& [expression, expected] : cases) {
    EXPECT_EQ(show_marks(render("{{ " + expression + " }}", " a,\"é ")), expected) << expression;
  }
  EXPECT_EQ(
      show_marks(render("{% macro m(x) %}<{{ x }}>{% endmacro %}{% set s %}{{ m(text) }}{% endset %}{{ s }}", "a")),
      "<«a»>");
}

TEST(JinjaProperties, AnyBytesSurviveBeingTakenApart) {
  EXPECT_TRUE(rc::check([](const std::string& bytes) {
    const Text out =
        render("{{ text | list | join }}{{ text.split('a') | join('a') }}{{ text[:2] ~ text[2:] }}", bytes);
    RC_ASSERT(out.bytes() == bytes + bytes + bytes);
  }));
}

// Splices pieces of the language cases into each other, so that most results get past the lexer.
TEST(JinjaProperties, AMalformedTemplateRendersOrNamesItsLine) {
  std::vector<std::string> cases;
  std::istringstream lines(test::read_bytes(test::source_path("tests/fixtures/jinja/cases.txt")));
  for (std::string line; std::getline(lines, line);) cases.push_back(line);
  const auto below = [](size_t count) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, count)); };
  EXPECT_TRUE(rc::check([&] {
    for (int round = 0; round < 60; ++round) {
      std::string source = cases[below(cases.size())];
      const std::string& donor = cases[below(cases.size())];
      const std::string piece = donor.substr(below(donor.size()), below(8));
      const size_t at = below(source.size());
      source.replace(at, below(4), round % 8 == 0 ? *rc::gen::resize(3, rc::gen::arbitrary<std::string>()) : piece);
      const std::string error = error_of(source);
      RC_ASSERT(error == "no error" || error.starts_with("template line "));
    }
  }));
}

}  // namespace
}  // namespace ridge::text::jinja
