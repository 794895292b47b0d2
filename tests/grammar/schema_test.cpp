#include "grammar/fixture.h"

namespace ridge::text::grammar {
namespace {

TEST(Schema, WritesPropertiesInOrderWithBoundedWhitespace) {
  const std::string_view text = R"({"type": "object", "properties": {"b": {}, "a": {}, "c": {}}, "required": ["a"]})";
  expect_language(schema(text), {R"({"a":1})", R"({"b": [1, 2], "a": null})", "{\n    \"a\": 1,\n    \"c\": {}\n}"},
                  {"{}", R"({"a":1,"b":2})", R"({"a":1,"a":1})", R"({"a":1,"z":2})", R"({"a":1,})", R"({"a":1} )",
                   "{\n\n\n\"a\":1}", "{\n" + repeated(" ", 33) + "\"a\":1}"});
  expect_language(schema(text, {.any_order = true}), {R"({"a":1,"b":2})"}, {R"({"c":1,"b":2})", R"({"a":1,"a":1})"});
}

TEST(Schema, ExtraNamesCannotRepeatAListedOne) {
  expect_language(schema(R"({"properties": {"a": {"type": "null"}}, "additionalProperties": {"type": "integer"}})"),
                  {R"({"a":null,"ab":1,"":2})"},
                  {R"({"a":1})", R"({"b":1,"a":1})", R"({"\u0061":1})", R"({"b":null})"});
}

TEST(Schema, StringsCountCharactersAndHoldNoLoneSurrogate) {
  expect_language(schema(R"({"type": "string", "minLength": 2, "maxLength": 2})"),
                  {R"("é😀")", R"("\n\u00E9")", R"("\ud83d\ude00\/")"},
                  {R"("é")", R"("\ud83d\ude00")", R"("\ud83da")", R"("\ude00a")", "\"a\n\"", R"("\xa")"});
}

TEST(Schema, PatternAndLengthLeaveNoDeadEnd) {
  const Grammar grammar = schema(R"({"type": "string", "pattern": "^(abc|x{9}|y)+$", "minLength": 3, "maxLength": 4})");
  expect_language(grammar, {R"("abc")", R"("yabc")", R"("yyy")"}, {R"("yy")"});
  for (const std::string_view start : {"\"x", "\"yya"}) EXPECT_FALSE(Matcher(grammar).accept_text(start));
  EXPECT_FALSE(Matcher(schema(R"({"pattern": "^(a|bbbb)$", "minLength": 2})")).accept_text("\"a"));
}

TEST(Schema, NumbersStayInRangeAsDoubles) {
  expect_language(schema(R"({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1})"), {"0.5", "0.999"},
                  {"0", "0.0", "-0.5", "1", "1.0", "0.99999999999999999", "5e1"});
  expect_language(schema(R"({"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991})"),
                  {"0", "-9007199254740991"}, {"9007199254740992", "01", "1.5", "-"});
  expect_language(schema(R"({"minimum": 1, "exclusiveMinimum": true, "multipleOf": 0.25})"), {"1.25", "2.500"},
                  {"1", "1.3"});
  expect_language(schema(R"({"type": "integer", "multipleOf": 1024, "maximum": 9007199254740991})"), {"-2048"},
                  {"2047"});
}

TEST(Schema, TakesAnotherNotation) {
  expect_language(schema(R"({"properties": {"a": {"type": "array"}}, "additionalProperties": true})",
                         {.quote = "<|im_start|>", .bare_keys = true}),
                  {"{a:[<|im_start|>\"\n<|im_start|>,1],b:{c:null}}"}, {R"({"a":[]})", R"({a:["x"]})", "{a:1}"});
}

TEST(Schema, FieldCasesCompileSmall) {
  for (const std::string_view text :
       {R"({"type": "object", "properties": {}})", R"({"type": "string", "maxLength": 65536})",
        R"({"type": "string", "pattern": "^[a-z]+$", "minLength": 2, "maxLength": 65536})",
        R"({"type": "array", "minItems": 50000, "maxItems": 1e30})", R"({"properties": {"next": {"$ref": "#"}}})"}) {
    EXPECT_LT(schema(text).memory_bytes(), 30'000) << text;
  }
  expect_language(schema(R"({"type": "object", "properties": {}, "additionalProperties": false})"), {"{}"},
                  {"{\"a\":1}"});
}

TEST(Schema, RefusesByKeywordAndPathOrReportsWhenLenient) {
  for (const auto& [part, keyword] : std::vector<std::pair<std::string, std::string>>{
           {R"("uniqueItems": true)", "uniqueItems"},
           {R"("contains": {"const": 1})", "contains"},
           {R"("pattern": "(a)\\1")", "pattern"},
           {R"("pattern": "(?<=a)b")", "pattern"},
           {R"("pattern": "a.{20}$", "maxLength": 99)", "pattern"},
           {R"("format": "regex")", "format"},
           {R"("multipleOf": 12345678)", "multipleOf"},
           {R"("minProperties": 2)", "minProperties"},
           {R"("$ref": "other.json")", "$ref"},
           {R"("$dynamicRef": "#a")", "$dynamicRef"},
           {R"("not": {"properties": {"a": {"multipleOf": 2}}})", "not"},
           {R"("oneOf": [{"items": {"const": 1}}, {"items": {"const": 2}}])", "oneOf"},
           {R"("anyOf": [{}], "unevaluatedProperties": false)", "unevaluatedProperties"}}) {
    const std::string text = R"({"type": "object", "properties": {"a/b": {)" + part + R"(}, "n": {"maximum": 3}}})";
    EXPECT_THAT(refusal<UnsupportedSchema>([&] { schema(text); }),
                HasSubstr(fmt::format("keyword \"{}\" at #/properties/a~1b: ", keyword)));
    const Grammar lenient = schema(text, {.lenient = true});
    EXPECT_THAT(lenient.unenforced(), testing::ElementsAre(testing::Field(&Unenforced::keyword, keyword)));
    expect_language(lenient, {R"({"a/b":null,"n":3})"}, {R"({"n":4})"});
  }
}

TEST(Schema, PatternsShareALimitThatSparesSmallOnes) {
  const auto document = parse_schema(R"({"type": "object", "properties": {
    "first": {"type": "string", "pattern": "^f+$", "maxLength": 999},
    "a": {"type": "string", "pattern": "^(a|aa){0,120}$", "maxLength": 999},
    "b": {"type": "string", "pattern": "^(b|bb){0,120}$", "maxLength": 999},
    "last": {"type": "string", "pattern": "^l+$", "maxLength": 999}}})");
  const Grammar grammar = composed([&](Builder& builder) {
    builder.limit_effort(150'000);  // enough for "a" or for "b"
    return builder.json(document, {.lenient = true});
  });
  ASSERT_EQ(grammar.unenforced().size(), 1);
  EXPECT_THAT(grammar.unenforced()[0].reason, HasSubstr("the limit for all"));
  EXPECT_NE(matches(grammar, R"({"a":"x"})"), matches(grammar, R"({"b":"x"})"));
  expect_language(grammar, {R"({"first":"f","a":"a","b":"b","last":"l"})"}, {R"({"first":"x"})", R"({"last":"x"})"});
}

TEST(Schema, IgnoresAnnotationsAndKeywordsForOtherTypes) {
  expect_language(schema(R"({"uniqueItems": true, "type": "string", "title": "T", "default": 1, "format": "path",
                             "x-order": [], "$defs": {"unused": {"contains": {}}}})"),
                  {"\"\""}, {"1"});
}

TEST(Schema, MalformedOrOversizedOnesAreOtherErrors) {
  const auto nested = [](int depth) { return repeated(R"({"items":)", depth - 1) + "{}" + repeated("}", depth - 1); };
  const auto chain = [](int length, std::string_view link) {
    std::string text = R"({"$ref": "#/0")";
    for (int i = 0; i < length; ++i) text += fmt::format(fmt::runtime(link), i, i + 1);
    return fmt::format(R"({}, "{}": {{}}}})", text, length);
  };
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"{", "not JSON"},
           {"[]", "# must be a schema"},
           {R"({"type": "str"})", "#/type must be null, boolean"},
           {R"({"items": {"maxLength": -1}})", "#/items/maxLength must be an integer"},
           {R"({"required": "a"})", "#/required must be a list"},
           {R"({"multipleOf": 0})", "above 0"},
           {R"({"$ref": "#"})", "reference to itself"},
           {R"({"type": "object", "properties": {"a": {"$ref": "#"}}, "required": ["a"]})", "matches no text"},
           {R"({"type": "integer", "minimum": 0.2, "maximum": 0.8})", "matches no text"},
           {nested(kMaxNesting + 1), "deeper than the limit of 128"},
           {repeated("[", 1'000'000), "deeper than the limit of 128"},
           {chain(200, R"(, "{}": {{"$ref": "#/{}"}})"), "references nest deeper than 128"},
           {chain(40, R"(, "{0}": {{"allOf": [{{"$ref": "#/{1}"}}, {{"$ref": "#/{1}"}}]}})"), "too complex"},
           {'"' + repeated("a", kMaxSourceBytes) + '"', "larger than the limit"}}) {
    EXPECT_THAT(refusal([&text = text] { schema(text); }),
                testing::AllOf(HasSubstr(message), Not(HasSubstr("enforce"))));
  }
  EXPECT_TRUE(matches(schema(nested(kMaxNesting)), "[[[]]]"));
  EXPECT_TRUE(matches(schema(chain(1000, R"(, "{}": {{"items": {{"$ref": "#/{}"}}}})")), "[[[]]]"));
}

}  // namespace
}  // namespace ridge::text::grammar
