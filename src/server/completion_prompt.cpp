#include "server/completion_prompt.h"

#include <algorithm>

#include "base/error.h"

namespace ridge::server {
namespace {

using engine::Token;

std::shared_ptr<text::ChatModel> chat_model(const LoadedModel& model) {
  return model.shared<text::ChatModel>([&] {
    return std::make_shared<text::ChatModel>(model.chat(), model.tokenizer(), model.vocabulary(),
                                             text::InfillTokens::find(model.file().metadata(), model.tokenizer()));
  });
}

std::vector<Token> tokens_of(const LoadedModel& model, const RawPrompt& prompt) {
  if (const auto* text = std::get_if<std::string>(&prompt)) return model.tokenizer().encode(*text);
  const auto& tokens = std::get<std::vector<Token>>(prompt);
  for (const Token token : tokens) check_token(model, token);
  return tokens;
}

// The mask goes on seeing only the prompt that it was made for.
void put_before(text::PreparedPrompt& prompt, const std::vector<Token>& earlier, const LoadedModel& model) {
  for (const Token token : earlier) check_token(model, token);
  const bool has_bos = !prompt.tokens.empty() && prompt.tokens.front() == earlier.front() &&
                       model.tokenizer().bos() == earlier.front() && model.tokenizer().encode("").size() == 1;
  const size_t added = earlier.size() - (has_bos ? 1 : 0);
  prompt.tokens.insert(prompt.tokens.begin() + (has_bos ? 1 : 0), earlier.end() - added, earlier.end());
  for (int& boundary : prompt.boundaries) boundary += static_cast<int>(added);
  prompt.make_mask = [make = std::move(prompt.make_mask), added]() -> text::MaskFunction {
    text::MaskFunction mask = make();
    if (!mask) return mask;
    return [mask = std::move(mask), added](std::span<const Token> history) { return mask(history.subspan(added)); };
  };
}

// The reply keeps what it asks for, up to a quarter of the context.
text::Infill fitted(text::Infill infill, int context, std::optional<int> max_tokens) {
  infill.max_tokens = context - std::max(1, std::min(max_tokens.value_or(context), context / 4));
  return infill;
}

}  // namespace

std::vector<text::PreparedPrompt> prepare_prompts(const Lease& lease, const CompletionRequest& request) {
  lease->require_generation();
  const std::shared_ptr<text::ChatModel> chat = chat_model(*lease);
  std::vector<text::PreparedPrompt> prompts;
  if (const auto* conversation = std::get_if<ChatPrompt>(&request.prompt)) {
    prompts.push_back(chat->prepare_chat(request.text_fields));
    if (!conversation->earlier.empty()) put_before(prompts.back(), conversation->earlier, *lease);
  } else if (const auto* infill = std::get_if<text::Infill>(&request.prompt)) {
    prompts.push_back(chat->prepare_infill(fitted(*infill, lease.context, request.max_tokens), request.text_fields));
  } else {
    for (const RawPrompt& prompt : std::get<std::vector<RawPrompt>>(request.prompt)) {
      prompts.push_back(chat->prepare_completion(tokens_of(*lease, prompt), request.text_fields));
    }
  }
  return prompts;
}

text::Capabilities find_capabilities(Models& models, const ModelFacts& facts) {
  if (models.pinned()) return chat_model(*models.acquire({}))->capabilities();
  const format::ModelFile file = format::ModelFile::open_metadata(facts.path);
  const text::Tokenizer tokenizer = text::Tokenizer::load(file);
  return text::ChatModel::from_model(file, tokenizer, tokenizer.size(), models.settings().chat_template).capabilities();
}

void check_token(const LoadedModel& model, Token token) {
  if (token < 0 || token >= model.vocabulary()) {
    throw InputError("there is no token {}; the model's vocabulary has {}", token, model.vocabulary());
  }
}

}  // namespace ridge::server
