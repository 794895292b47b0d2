#include "text/chat/chat_template.h"

#include <mutex>
#include <optional>

#include "base/error.h"
#include "format/model_file.h"
#include "text/chat/concessions.h"
#include "text/chat/fitting.h"
#include "text/chat/json_value.h"
#include "text/chat/layout.h"
#include "text/chat/tool_history.h"
#include "text/jinja/unicode.h"

namespace ridge::text {
namespace {

using jinja::Dict;
using jinja::Text;
using jinja::Value;

constexpr std::string_view kChatMl =
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}";

// Ends the message that is to be continued. Its last blank shows whether the template trims messages.
constexpr std::string_view kContinueHere = "4061938572406193 ";

void use_words_of(const Layout& layout, std::vector<Dict>& messages) {
  if (!layout.quotes("developer")) {
    for (Dict& message : messages) {
      if (is_system(message)) message.set("role", Value::string("system"));
    }
  }
  for (const char* key : {"thinking", "reasoning"}) {
    if (!layout.reads(key)) continue;
    for (Dict& message : messages) {
      const Value reasoning = field(message, "reasoning_content");
      if (!reasoning.is_undefined() && message.find(key) == nullptr) message.set(key, reasoning);
    }
  }
}

// What chat_template_kwargs has set stays as it is.
void set_default(Dict& variables, std::string_view key, Value value) {
  if (variables.find(key) == nullptr) variables.set(key, std::move(value));
}

void ask_for_reasoning(const Layout& layout, Conversation& conversation) {
  const ReasoningRequest& request = conversation.reasoning;
  if (!request.enabled) return;
  set_default(conversation.variables, "enable_thinking", Value::boolean(*request.enabled));
  set_default(conversation.variables, "thinking", Value::boolean(*request.enabled));
  if (request.effort.empty()) return;
  if (const std::string level = layout.nearest_effort(request.effort); !level.empty()) {
    set_default(conversation.variables, "reasoning_effort", Value::string(level));
  }
}

Text render_continued(const Layout& layout, Conversation conversation) {
  Dict& last = conversation.messages.back();
  last.set("content", Value::string(content_text(last).append(kContinueHere)));
  const Text text = render_fitted(layout.parsed(), conversation);
  const std::string_view bytes = text.bytes();
  const size_t end = bytes.rfind(kContinueHere.substr(0, kContinueHere.size() - 1));
  if (end == std::string_view::npos) throw InputError("the template leaves out the message that is to be continued");
  const bool trims = !bytes.substr(end).starts_with(kContinueHere);
  return text.slice(0, trims ? jinja::trailing_spaces_begin(bytes.substr(0, end)) : end);
}

Text render_text(const Layout& layout, Conversation& conversation) {
  const auto render = [&] {
    return conversation.continue_final_message ? render_continued(layout, conversation)
                                               : render_fitted(layout.parsed(), conversation);
  };
  try {
    return render();
  } catch (const InputError&) {
    if (!set_failing_tools_aside(layout, conversation)) throw;
  }
  return render();
}

std::string token_text(const Tokenizer& tokenizer, std::optional<Token> token) {
  return std::string(token ? tokenizer.bytes(*token) : "");
}

}  // namespace

struct ChatTemplate::State {
  State(std::string_view source, std::string bos, std::string eos)
      : plain(source), bos(std::move(bos)), eos(std::move(eos)) {}

  Layout plain;
  std::string bos;
  std::string eos;
  bool is_fallback = false;
  std::string system_prompt;    // for a conversation that starts with none
  std::string tool_use_source;  // parsed only when tools are sent, so that a fault in it cannot stop plain chat
  mutable std::mutex mutex;
  mutable std::optional<Layout> tool_use;
};

const Layout& ChatTemplate::layout(bool with_tools) const {
  if (!with_tools || state_->tool_use_source.empty()) return state_->plain;
  const std::lock_guard lock(state_->mutex);
  if (!state_->tool_use) state_->tool_use.emplace(state_->tool_use_source);
  return *state_->tool_use;
}

Prompt ChatTemplate::render(Conversation conversation) const {
  set_default(conversation.variables, "bos_token", Value::string(state_->bos));
  set_default(conversation.variables, "eos_token", Value::string(state_->eos));
  if (!state_->system_prompt.empty() && !conversation.messages.empty() && !is_system(conversation.messages.front())) {
    Dict& message = *conversation.messages.emplace(conversation.messages.begin());
    message.set("role", Value::string("system"));
    message.set("content", Value::string(Text(state_->system_prompt, true)));
  }
  const Layout& chosen = layout(field(conversation.variables, "tools").truthy());
  ask_for_reasoning(chosen, conversation);
  fit_tools(chosen, conversation);
  use_words_of(chosen, conversation.messages);
  const Text text = render_text(chosen, conversation);
  Prompt prompt{.text = text.bytes()};
  for (const auto& [begin, end] : text.literal_ranges()) prompt.literal.push_back({begin, end});
  return prompt;
}

ChatTemplate::ChatTemplate(std::shared_ptr<const State> state) : state_(std::move(state)) {}

ChatTemplate::ChatTemplate(const std::string& source, const std::string& bos, const std::string& eos)
    : state_(std::make_shared<State>(source, bos, eos)) {}

ChatTemplate ChatTemplate::from_model(const format::ModelFile& model, const Tokenizer& tokenizer,
                                      const std::string& source) {
  const std::string bos = token_text(tokenizer, tokenizer.bos());
  const std::string eos = token_text(tokenizer, tokenizer.eos());
  const std::string_view own =
      source.empty() ? model.metadata().find_string("tokenizer.chat_template").value_or("") : source;
  const std::string_view tool_use = model.metadata().find_string("tokenizer.chat_template.tool_use").value_or("");
  const auto state = std::make_shared<State>(own.empty() ? kChatMl : own, bos, eos);
  state->is_fallback = own.empty();
  if (source.empty()) state->tool_use_source = tool_use;
  state->system_prompt = model.metadata().find_string("general.system_prompt").value_or("");
  return ChatTemplate(state);
}

const std::string& ChatTemplate::source() const { return state_->plain.source(); }

bool ChatTemplate::is_fallback() const { return state_->is_fallback; }

Prompt ChatTemplate::render(std::span<const Message> messages) const {
  jinja::List turns;
  for (const Message& message : messages) {
    Dict turn;
    turn.set("role", Value::string(Text(message.role, true)));
    turn.set("content", Value::string(Text(message.content, true)));
    turns.push_back(Value::dict(std::move(turn)));
  }
  Dict request;
  request.set("messages", Value::list(std::move(turns)));
  return render(read_conversation(Value::dict(std::move(request))));
}

Prompt ChatTemplate::render_request(std::string_view body) const {
  return render(read_conversation(parse_request(body)));
}

std::vector<Token> ChatTemplate::encode(const Tokenizer& tokenizer, std::span<const Message> messages) const {
  return encode_prompt(tokenizer, render(messages));
}

}  // namespace ridge::text
