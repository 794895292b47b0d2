#pragma once

#include <gmock/gmock.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"
#include "chat/vocabulary.h"
#include "support/refusal.h"
#include "text/chat/chat_model.h"

namespace ridge::text {

using Json = nlohmann::ordered_json;
using Tokens = std::vector<Token>;
using testing::ElementsAre;
using testing::HasSubstr;

// What a client would make of the events.
struct Reply {
  struct Call {
    std::string name;
    std::string arguments;
    std::string id;

    bool operator==(const Call&) const = default;
  };

  void add(const std::vector<ReplyEvent>& events) {
    for (const ReplyEvent& event : events) {
      EXPECT_TRUE(utf8::is_valid(event.text) && stop.empty()) << event.text;
      if (event.kind == ReplyEvent::Kind::kReasoning) reasoning += event.text;
      if (event.kind == ReplyEvent::Kind::kText) text += event.text;
      if (event.kind == ReplyEvent::Kind::kCall) calls.push_back({event.text, "", event.id});
      if (event.kind == ReplyEvent::Kind::kArguments) calls.at(event.call).arguments += event.text;
      if (event.kind == ReplyEvent::Kind::kStop) stop = event.text;
    }
  }

  bool operator==(const Reply&) const = default;

  std::string reasoning;
  std::string text;
  std::vector<Call> calls;
  std::string stop;
  bool cut_off = false;
};

inline Reply read_reply(ReplyParser& parser, const Tokens& tokens) {
  Reply reply;
  for (const Token token : tokens) reply.add(parser.push(token));
  reply.add(parser.finish());
  reply.cut_off = parser.call_was_cut_off();
  return reply;
}

inline bool allows(std::span<const uint32_t> mask, Token token) {
  return mask.empty() || (mask[token / 32] >> (token % 32) & 1U) != 0;
}

// How many of the tokens the mask lets through, one after another.
inline size_t count_admitted(const PreparedPrompt& prepared, const Tokens& tokens) {
  const MaskFunction mask = prepared.make_mask();
  Tokens history = prepared.tokens;
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (mask && !allows(mask(history), tokens[i])) return i;
    history.push_back(tokens[i]);
  }
  return tokens.size();
}

// A template and a vocabulary.
struct Subject {
  explicit Subject(const std::string& source, const std::set<std::string>& pieces = {})
      : tokenizer(tokenizer_of(vocabulary_of(marks_for(source), pieces))),
        model(ChatTemplate(source), tokenizer, tokenizer.size()) {}

  // <|end|> ends a reply unless the vocabulary has <|return|>.
  static Strings marks_for(const std::string& source) {
    Strings marks = control_marks();
    if (source.find("<|channel|>") != std::string::npos) marks.emplace_back("<|return|>");
    return marks;
  }

  // The request is the user's "hello", unless it has messages.
  static std::string body(Json request) {
    if (!request.contains("messages")) request["messages"] = Json::parse(R"([{"role": "user", "content": "hello"}])");
    return request.dump();
  }

  PreparedPrompt prepare(const Json& request) const { return model.prepare_chat(body(request)); }
  std::string prompt(const Json& request) const { return model.chat_template().render_request(body(request)).text; }
  std::string refusal(const Json& request) const {
    return test::refusal([&] { prepare(request); });
  }
  Tokens encode(const std::string& text) const { return tokenizer.encode(text, {.add_special = false}); }

  Reply read(const Json& request, const std::string& text) const {
    return read_reply(*prepare(request).make_parser(), encode(text));
  }

  // Whether the model could write this and then end.
  bool admits(const Json& request, const std::string& text) const {
    const Tokens tokens = encode(text + "</s>");
    return count_admitted(prepare(request), tokens) == tokens.size();
  }

  Tokenizer tokenizer;
  ChatModel model;
};

inline Json tool(const std::string& name, const std::string& schema, bool strict = false) {
  Json function = {{"name", name}, {"description", "Does " + name}, {"parameters", Json::parse(schema)}};
  if (strict) function["strict"] = true;
  return {{"type", "function"}, {"function", function}};
}

inline Json with_tools(const std::vector<Json>& tools, const std::string& more = "{}") {
  Json request = Json::parse(more);
  request["tools"] = tools;
  return request;
}

inline Json weather_tool() {
  return tool("weather", R"({"type": "object", "required": ["city"], "properties": {
      "city": {"type": "string"}, "days": {"type": "integer", "minimum": 1, "maximum": 9}}})");
}

}  // namespace ridge::text
