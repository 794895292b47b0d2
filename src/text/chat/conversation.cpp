#include "text/chat/conversation.h"

#include <algorithm>

#include "text/chat/json_value.h"
#include "text/jinja/limits.h"
#include "text/jinja/strings.h"
#include "text/jinja/unicode.h"

namespace ridge::text {
namespace {

using jinja::Dict;
using jinja::List;
using jinja::Value;
using Type = Value::Type;

bool is_given(const Value& value) { return !value.is_undefined() && !value.is_none(); }

// Templates build control tokens from roles, as in '<|' + role + '|>', so the usual ones cannot be literal.
Value read_role(const Value& role) {
  // Shared, so that a loop over a long history finds them in the cache.
  static const Value kRoles = [] {
    List roles;
    for (const char* name :
         {"system", "developer", "user", "assistant", "tool", "function", "ipython", "model", "observation"}) {
      roles.push_back(Value::string(name));
    }
    return Value::list(std::move(roles));
  }();
  const jinja::Text plain = to_lower(strip(role.text(), Value::none(), jinja::Side::kBoth));
  const auto usual = std::ranges::find(kRoles.items(), plain.bytes(), &Value::bytes);
  return usual != kRoles.items().end() ? *usual : role;
}

Value read_part(const Value& part) {
  Dict result = part.is_string() ? Dict() : require(part, Type::kDict, "a content part").entries();
  if (part.is_string()) result.set("text", part);
  const std::string type = optional_field(result, "type", Type::kString, Value::string("text")).bytes();
  if (type == "refusal") {
    result.set("text", field(result, "refusal"));
  } else if (type != "text" && type != "input_text" && type != "output_text") {
    throw InputError("content of type '{:.40}' is not supported; only text is", type);
  }
  require(field(result, "text"), Type::kString, "a content part's text");
  result.set("type", Value::string("text"));
  return Value::dict(std::move(result));
}

Value read_content(const Value& content) {
  if (content.is_none() || content.is_string()) return content;
  if (!content.has_items()) throw InputError("content must be a string or a list, not {}", content.type_name());
  List parts;
  for (const Value& part : content.items()) parts.push_back(read_part(part));
  return Value::list(std::move(parts));
}

// Some clients send an earlier turn's reasoning as parts of its content.
Dict with_reasoning_apart(Dict message) {
  const Value content = field(message, "content");
  if (!content.has_items()) return message;
  List others;
  jinja::Text reasoning;
  for (const Value& part : content.items()) {
    const Value type = part.is_dict() ? field(part.entries(), "type") : Value();
    if (!type.is_string() || (type.bytes() != "thinking" && type.bytes() != "reasoning")) {
      others.push_back(part);
      continue;
    }
    const Value text = field(part.entries(), type.bytes() == "thinking" ? "thinking" : "text");
    Dict thought;
    thought.set("content", read_content(text.is_undefined() ? Value::none() : text));
    reasoning.append(content_text(thought));
  }
  if (others.size() == content.items().size()) return message;
  message.set("content", Value::list(std::move(others)));
  if (!field(message, "reasoning_content").truthy()) message.set("reasoning_content", Value::string(reasoning));
  return message;
}

// A call that was cut off by the token limit stays a string.
Value read_arguments(const Value& arguments) {
  if (!is_given(arguments)) return Value::dict({});
  if (!arguments.is_string()) return arguments;
  if (jinja::trailing_spaces_begin(arguments.bytes()) == 0) return Value::dict({});
  try {
    const Value parsed = parse_json_value(arguments.bytes());
    return parsed.is_dict() ? parsed : arguments;
  } catch (const InputError&) {
    return arguments;
  }
}

Dict read_message(const Value& given) {
  const Dict entries = with_reasoning_apart(require(given, Type::kDict, "a message").entries());
  Dict message;
  for (const auto& [key, value] : entries) {
    if (key.bytes() == "content") {
      message.set(key, read_content(value));
    } else if (!value.is_none() && (key.bytes() != "tool_calls" || value.truthy())) {
      message.set(key, value);
    }
  }
  message.set("role", read_role(require(field(message, "role"), Type::kString, "role")));
  for (const char* key : {"reasoning_content", "thinking", "reasoning"}) {
    if (message.find(key) == nullptr) continue;
    message.set("reasoning_content", field(message, key));
    break;
  }
  rewrite_arguments(message, read_arguments);
  return message;
}

ReasoningRequest read_reasoning(const Dict& body, const Dict& template_variables) {
  ReasoningRequest request;
  if (const Value effort = optional_field(body, "reasoning_effort", Type::kString, {}); effort.truthy()) {
    request.effort = to_lower(strip(effort.text(), Value::none(), jinja::Side::kBoth)).bytes();
    request.enabled = request.effort != "none";
  }
  request.budget = optional_field(body, "reasoning_budget", Type::kInteger, Value::integer(-1)).as_index();
  if (request.budget >= 0) request.enabled = request.budget > 0 && request.enabled.value_or(true);
  for (const Value& given : {optional_field(body, "enable_thinking", Type::kBool, {}),
                             field(template_variables, "thinking"), field(template_variables, "enable_thinking")}) {
    if (given.type() == Type::kBool) request.enabled = given.truthy();
  }
  return request;
}

}  // namespace

Value require(const Value& value, Type type, std::string_view name) {
  if (value.type() == type) return value;
  if (value.is_undefined()) throw InputError("{} is missing", name);
  const char* wanted = type == Type::kDict      ? "an object"
                       : type == Type::kList    ? "a list"
                       : type == Type::kBool    ? "true or false"
                       : type == Type::kInteger ? "a whole number"
                                                : "a string";
  throw InputError("{} must be {}, not {}", name, wanted, value.type_name());
}

Value optional_field(const Dict& dict, std::string_view key, Type type, const Value& fallback) {
  const Value value = field(dict, key);
  return is_given(value) ? require(value, type, key) : fallback;
}

Value field(const Dict& dict, std::string_view key) {
  const Value* value = dict.find(key);
  return value != nullptr ? *value : Value();
}

Dict without(const Dict& dict, std::string_view key) {
  Dict rest;
  for (const auto& [name, value] : dict) {
    if (name.bytes() != key) rest.set(name, value);
  }
  return rest;
}

jinja::Text content_text(const Dict& message) {
  const Value content = field(message, "content");
  if (!content.has_items()) return content.is_string() ? content.text() : jinja::Text();
  jinja::Text joined;
  for (const Value& part : content.items()) {
    if (&part != content.items().data()) joined.append("\n", true);
    joined.append(field(part.entries(), "text").text());
  }
  return joined;
}

void rewrite_arguments(Dict& message, const std::function<Value(const Value&)>& rewrite) {
  const Value given = field(message, "tool_calls");
  if (given.is_undefined()) return;
  require(given, Type::kList, "tool_calls");
  List calls;
  for (const Value& item : given.items()) {
    Dict call = require(item, Type::kDict, "a tool call").entries();
    if (const Value* nested = call.find("function")) {
      Dict function = require(*nested, Type::kDict, "a tool call's function").entries();
      function.set("arguments", rewrite(field(function, "arguments")));
      call.set("function", Value::dict(std::move(function)));
    } else if (const Value* arguments = call.find("arguments")) {
      call.set("arguments", rewrite(*arguments));
    }
    calls.push_back(Value::dict(std::move(call)));
  }
  message.set("tool_calls", Value::list(std::move(calls)));
}

Conversation read_conversation(const Value& request) {
  const Dict body = require(request, Type::kDict, "the request").entries();
  Conversation conversation;
  const Value messages = require(field(body, "messages"), Type::kList, "'messages'");
  for (const Value& message : messages.items()) {
    try {
      conversation.messages.push_back(read_message(message));
    } catch (const InputError& error) {
      throw InputError("messages[{}]: {}", conversation.messages.size(), error.what());
    }
  }
  const bool continues = optional_field(body, "continue_final_message", Type::kBool, {}).truthy();
  if (continues && !messages.truthy()) throw InputError("continue_final_message needs a message");
  conversation.continue_final_message = continues;

  Dict& variables = conversation.variables;
  for (const char* key : {"tools", "documents"}) {
    const Value list = optional_field(body, key, Type::kList, {});
    variables.set(key, list.truthy() ? list : Value::none());
  }
  variables.set("add_generation_prompt",
                optional_field(body, "add_generation_prompt", Type::kBool, Value::boolean(!continues)));
  const Value extra = optional_field(body, "chat_template_kwargs", Type::kDict, Value::dict({}));
  for (const auto& [key, value] : extra.entries()) variables.set(key, value);
  conversation.reasoning = read_reasoning(body, extra.entries());
  return conversation;
}

}  // namespace ridge::text
