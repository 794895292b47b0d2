#include "chat/fixtures.h"
#include "chat/templates.h"

namespace ridge::text {
namespace {

// Each ends its generation prompt in another way.
std::string opening_template() { return template_with("", "<think>", "</think>", "<think>\n"); }
std::string switched_template() {
  return template_with("", "<think>", "</think>", "<think>{{ '</think>' if enable_thinking is false }}");
}

// What a model says that would like to write `wish`, but takes the mask's first choice where it may not.
std::string insist(const Subject& subject, const Json& request, const std::string& wish, size_t count) {
  const PreparedPrompt prepared = subject.prepare(request);
  const MaskFunction mask = prepared.make_mask();
  const Tokens wanted = subject.encode(wish);
  Tokens history = prepared.tokens;
  for (size_t next = 0; history.size() < prepared.tokens.size() + count;) {
    const std::span<const uint32_t> bits = mask(history);
    Token token = wanted[std::min(next, wanted.size() - 1)];
    if (allows(bits, token)) {
      ++next;
    } else {
      for (token = 0; !allows(bits, token);) ++token;
    }
    history.push_back(token);
  }
  return subject.tokenizer.decode(std::span(history).subspan(prepared.tokens.size()), true);
}

TEST(Reasoning, IsSeparatedFromTheAnswerAndCounted) {
  const Subject subject(small_template("hermes"));
  const auto parser = subject.prepare(Json::object()).make_parser();
  EXPECT_EQ(read_reply(*parser, subject.encode("<think>\na\n\nb\n</think>\n\nc <think>")),
            (Reply{.reasoning = "a\n\nb", .text = "c <think>"}));
  EXPECT_EQ(parser->reasoning_tokens(), 21);
  EXPECT_EQ(subject.read(Json::object(), " <thin air"), Reply{.text = " <thin air"});
  EXPECT_EQ(subject.read(Json::object(), "<think>a</thi"), Reply{.reasoning = "a</thi"});
  EXPECT_FALSE(subject.prepare(Json::object()).make_mask());
  EXPECT_TRUE(subject.model.capabilities().thinking);
}

TEST(Reasoning, MayBeOpenedByThePrompt) {
  EXPECT_EQ(Subject(opening_template()).read(Json::object(), "a</think>b"), (Reply{.reasoning = "a", .text = "b"}));
  EXPECT_EQ(
      Subject(kHarmonyTemplate)
          .read(Json::object(), "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b"),
      (Reply{.reasoning = "a", .text = "b"}));
}

TEST(Reasoning, IsPlainTextToATemplateThatKnowsNone) {
  const Subject subject(kPlainTemplate);
  const Json request = {{"reasoning_effort", "high"}, {"reasoning_budget", 1}};
  EXPECT_EQ(subject.read(request, "<think>a</think>b"), Reply{.text = "<think>a</think>b"});
  EXPECT_FALSE(subject.prepare(request).make_mask());
  EXPECT_FALSE(subject.model.capabilities().thinking);
}

TEST(Reasoning, IsTurnedOffByTheTemplateOrElseByTheMask) {
  for (const Json& off :
       {Json{{"enable_thinking", false}}, Json{{"reasoning_effort", "none"}}, Json{{"reasoning_budget", 0}},
        Json{{"chat_template_kwargs", {{"enable_thinking", false}}}}}) {
    const Subject switched(switched_template());
    EXPECT_EQ(switched.read(off, "\n\nb"), Reply{.text = "b"});
    EXPECT_FALSE(switched.prepare(off).make_mask());
    EXPECT_EQ(insist(Subject(opening_template()), off, "a", 10), "</think>aa");
  }
}

TEST(Reasoning, ABudgetClosesIt) {
  const Json budget = {{"reasoning_budget", 3}};
  EXPECT_EQ(insist(Subject(small_template("hermes")), budget, "<think>abcde", 20), "<think>abc</think>de");
  EXPECT_EQ(insist(Subject(small_template("mistral")), budget, "[THINK]abcde", 7), "[THINK]abc[/THINK]de");
  EXPECT_EQ(insist(Subject(opening_template()), budget, "abcde", 13), "abc</think>de");
  const Subject harmony(kHarmonyTemplate);
  const std::string analysis = "<|channel|>analysis<|message|>abc<|end|><|start|>assistant";
  EXPECT_TRUE(harmony.admits(budget, analysis + "<|channel|>final<|message|>long enough"));
  EXPECT_FALSE(harmony.admits(budget, analysis + analysis + "<|channel|>final<|message|>d"));
  EXPECT_EQ(insist(harmony, budget, "<|channel|>analysis<|message|>abcde", 15),
            "<|channel|>analysis<|message|>abc<|end|><|start|>");
}

TEST(Reasoning, IsFreeBeforeAConstrainedAnswer) {
  const Json schema =
      Json::parse(R"({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "integer"}}}})");
  const Subject subject(small_template("hermes"));
  EXPECT_TRUE(subject.admits(schema, "<think>{ anything\n</think>\n\n12") && subject.admits(schema, "12"));
  for (const char* wrong : {"<think>a</think>b", "<think>12", "b"})
    EXPECT_FALSE(subject.admits(schema, wrong)) << wrong;
  EXPECT_EQ(subject.read(schema, "<think>a</think>\n\n12"), (Reply{.reasoning = "a", .text = "12"}));
  EXPECT_TRUE(
      Subject(kHarmonyTemplate)
          .admits(schema, "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>12"));

  const Subject opened(opening_template());
  for (const Json& request : {Json{{"regex", " +b"}}, Json{{"grammar", R"(root ::= " "+ "b")"}}}) {
    EXPECT_TRUE(opened.admits(request, "a</think>  b"));
    EXPECT_FALSE(opened.admits(request, "a</think>b"));
    EXPECT_EQ(opened.read(request, "a</think>  b").text, "  b");
  }
}

TEST(Reasoning, AnUnknownEffortBecomesTheNearestLevel) {
  const auto level = [](const std::string& check, const char* effort) {
    return Subject(check + "{{ reasoning_effort }}").prompt({{"reasoning_effort", effort}});
  };
  for (const auto& [wanted, given] : std::map<const char*, std::string>{{"none", "low"},
                                                                        {"minimal", "low"},
                                                                        {"Medium", "medium"},
                                                                        {"xhigh", "high"},
                                                                        {"max", "high"},
                                                                        {"turbo", "medium"}}) {
    EXPECT_EQ(level("", wanted), given);
  }
  const std::string picky = "{{ raise_exception('no') if reasoning_effort not in ['none', 'high', 'max', 'auto'] }}";
  EXPECT_EQ(level(picky, "minimal"), "high");
  EXPECT_EQ(level(picky, "none"), "none");
  EXPECT_EQ(level(picky, "max"), "max");
  EXPECT_EQ(level(picky, "auto"), "auto");
}

Json prefill(const std::string& text, Json request = Json::object()) {
  request["messages"] = {{{"role", "user"}, {"content", "a"}}, {{"role", "assistant"}, {"content", text}}};
  request["continue_final_message"] = true;
  return request;
}

TEST(Prefill, TheReplyGoesOnFromIt) {
  const Subject subject(opening_template());
  EXPECT_EQ(subject.read(prefill("Once"), " upon"), Reply{.text = " upon"});
  EXPECT_EQ(subject.read(prefill("<think>So"), "on</think>b"), (Reply{.reasoning = "on", .text = "b"}));
  const Json json = {{"response_format", {{"type", "json_object"}}}};
  EXPECT_TRUE(subject.admits(prefill(R"({"a":)", json), " 1}"));
  EXPECT_FALSE(subject.admits(prefill(R"({"a":)", json), "{}"));
  EXPECT_THAT(subject.refusal(prefill("Sure", json)), HasSubstr("does not fit"));
}

TEST(ReasoningBudget, NeedsTokensThatCloseTheReasoning) {
  const Tokenizer tokenizer = tokenizer_of(vocabulary_of(control_marks()));
  const ChatModel model(ChatTemplate(small_template("hermes")), tokenizer, /*logits=*/'A');
  EXPECT_THAT(test::refusal([&] { model.prepare_chat(Subject::body({{"reasoning_budget", 1}})).make_mask(); }),
              HasSubstr("no tokens for </think>"));
}

}  // namespace
}  // namespace ridge::text
