#include "text/chat/chat_template.h"

#include <gmock/gmock.h>

#include "base/error.h"

namespace ridge::text {
namespace {

// A template that prints `each` for every message `m`.
std::string prompt_of(const std::string& each, const std::string& messages, const std::string& more = "") {
  const ChatTemplate chat("{% for m in messages %}" + each + "{% endfor %}");
  try {
    return chat.render_request(R"({"messages": )" + messages + more + "}").text;
  } catch (const InputError& error) {
    return error.what();
  }
}

constexpr const char* kTurn = "<{{ m.role }}>{{ m.content }}";
constexpr const char* kLateSystem =
    R"([{"role": "user", "content": "a"}, {"role": "developer", "content": "b"}, {"role": "user", "content": "c"}])";

std::string tool_call(const std::string& arguments) {
  return R"([{"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": )" + arguments + "}}]}]";
}

TEST(Chat, MarksContentAndUnusualRolesAsLiteral) {
  const std::vector<Message> messages = {{"user", "hi"}, {"end", "\xFF"}};
  const Prompt prompt =
      ChatTemplate("{% for m in messages %}<|{{ m.role }}|>{{ m.content }}{% endfor %}").render(messages);
  EXPECT_EQ(prompt.text, "<|user|>hi<|end|>\xFF");
  std::vector<std::string> literal;
  literal.reserve(prompt.literal.size());
  for (const auto& [begin, end] : prompt.literal) literal.push_back(prompt.text.substr(begin, end - begin));
  EXPECT_THAT(literal, testing::ElementsAre("hi", "end", "\xFF"));
}

TEST(Chat, KeepsALateSystemMessageInPlaceWhereTheTemplateDoes) {
  EXPECT_EQ(prompt_of(kTurn, kLateSystem), "<user>a<system>b<user>c");
  EXPECT_EQ(prompt_of(std::string(kTurn) + "{{ '!' if m.role == 'developer' }}", kLateSystem),
            "<user>a<developer>b!<user>c");
}

TEST(Chat, FoldsWhatATemplateWouldDropRefuseOrMove) {
  const std::string turn = kTurn;
  const std::string folded = "<user>a<user>b\n\nc";
  EXPECT_EQ(prompt_of("{% if m.role != 'system' %}" + turn + "{% endif %}", kLateSystem), folded);
  EXPECT_EQ(prompt_of("{{ raise_exception('no') if m.role == 'system' }}" + turn, kLateSystem), folded);
  EXPECT_EQ(prompt_of("{% set m = (messages | sort(attribute='role'))[loop.index0] %}" + turn, kLateSystem), folded);
  EXPECT_EQ(prompt_of("{{ raise_exception('alternate') if (m.role == 'user') != loop.index is odd }}" +
                          ("{% if m.role != 'system' %}" + turn + "{% endif %}"),
                      kLateSystem),
            "<user>a\n\nb\n\nc");
  EXPECT_EQ(prompt_of("{% if m.role != 'tool' %}" + turn + "{% endif %}",
                      R"([{"role": "tool", "content": "a"}, {"role": "assistant", "content": "b"}])"),
            "<user>a<assistant>b");
}

TEST(Chat, NoMessageIsLostToTheSpellingOfItsRole) {
  EXPECT_EQ(prompt_of("{% if m.role in ('user', 'assistant') %}" + std::string(kTurn) + "{% endif %}",
                      R"([{"role": "Assistant ", "content": "a"}, {"role": "human", "content": "b"}])"),
            "<assistant>a<user>b");
}

TEST(Chat, JoinsPartsUnlessTheTemplateReadsThem) {
  const std::string parts = R"([{"role": "user", "content": [{"type": "text", "text": "a"}, "b"]}])";
  EXPECT_EQ(prompt_of(kTurn, parts), "<user>a\nb");
  EXPECT_EQ(prompt_of("{{ m.content | join('+', 'text') }}", parts), "a+b");
}

TEST(Chat, NullContentIsEmptyUnlessTheTemplateExpectsIt) {
  const std::string null = R"([{"role": "assistant", "content": null}])";
  EXPECT_EQ(prompt_of(kTurn, null), "<assistant>");
  EXPECT_EQ(prompt_of("{{ 'x' + m.content }}", null), "x");
  EXPECT_EQ(prompt_of("{{ m.content is none }}", null), "True");
}

TEST(Chat, ToolArgumentsAreAnObjectWhereverThatWorks) {
  const std::string set = "{% set a = m.tool_calls[0].function.arguments %}";
  EXPECT_EQ(prompt_of(set + "{{ a }}", tool_call(R"("{\"z\": 1, \"a\": \"007\"}")")), "{'z': 1, 'a': '007'}");
  EXPECT_EQ(prompt_of(set + "{{ a }}", tool_call(R"("")")), "{}");
  EXPECT_EQ(prompt_of(set + "{{ '=' + a }}", tool_call(R"({"z": null})")), R"(={"z": null})");
  EXPECT_EQ(prompt_of(set + "{{ a }}", tool_call(R"("{\"cut")")), "{\"cut");
  EXPECT_EQ(prompt_of(set + "{{ a | items | list }}", tool_call(R"("{\"cut")")), "[]");
}

TEST(Chat, ReasoningReachesATemplateUnderItsOwnName) {
  for (const std::string sent : {"reasoning", "reasoning_content"}) {
    for (const std::string read : {"reasoning", "reasoning_content", "thinking"}) {
      EXPECT_EQ(prompt_of("{{ m." + read + " }}", R"([{"role": "assistant", ")" + sent + R"(": "hm"}])"), "hm");
    }
  }
}

TEST(Chat, ContinuesTheFinalMessage) {
  const std::string started = R"([{"role": "assistant", "content": "Once "}])";
  EXPECT_EQ(prompt_of("{{ m.content }}<end>", started, R"(, "continue_final_message": true)"), "Once ");
  EXPECT_EQ(prompt_of("{{ m.content | trim }}<end>", started, R"(, "continue_final_message": true)"), "Once");
}

TEST(Chat, NamesWhatIsWrongWithARequest) {
  const std::pair<std::string, std::string> cases[] = {
      {"3", "'messages' must be a list"},
      {R"([{"role": "user"}, {"content": "a"}])", "messages[1]: role is missing"},
      {R"([{"role": "user", "content": 1}])", "content must be"},
      {R"([{"role": "user", "content": [{"type": "image_url"}]}])", "'image_url' is not supported"},
      {R"([{"role": "user", "tool_calls": [1]}])", "a tool call must be an object"},
      {R"([], "tools": {})", "tools must be a list"},
      {"[,]", "not valid JSON"},
      {std::string(100'000, '['), "nested deeper"},
  };
  for (const auto& [messages, cause] : cases) EXPECT_THAT(prompt_of(kTurn, messages), testing::HasSubstr(cause));
}

TEST(Chat, GivesUpOnConcessionsOnceTheirTrialsHaveUsedTheSteps) {
  // Each trial takes a tenth of the steps, and the developer's message shows only in the 33rd.
  const ChatTemplate chat(
      "{% for i in range(16) %}{% set x = 'a' * 10**7 %}{% endfor %}"
      "{% for m in messages if m.role == 'user' %}{{ m.content }}{% endfor %}");
  EXPECT_EQ(chat.render_request(R"({"messages": [{"role": "user", "content": ["a"]}, {"role": "assistant"},
    {"role": "assistant", "thinking": "t", "content": ""}, {"role": "developer", "content": "b"}]})")
                .text,
            "a");
}

}  // namespace
}  // namespace ridge::text
