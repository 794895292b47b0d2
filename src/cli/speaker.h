#pragma once

#include <optional>
#include <vector>

#include "engine/reply.h"
#include "engine/runtime.h"
#include "text/chat/chat_template.h"
#include "text/grammar/grammar.h"

namespace ridge::cli {

// A loaded model, and what `run` was asked to do with it.
struct Speaker {
  engine::Runtime& runtime;
  text::Tokenizer tokenizer;
  std::optional<text::ChatTemplate> chat;  // none with --raw
  std::optional<text::grammar::Grammar> grammar;
  engine::Request usual;  // the seed, the samplers and the length of every reply

  // Throws InputError if the prompt is longer than the context.
  engine::Request request_for(std::vector<engine::Token> prompt) const;
  // Tells standard error why a reply was cut off, and how fast it was.
  void print_statistics(const engine::Reply& reply, int prompt_tokens) const;
};

}  // namespace ridge::cli
