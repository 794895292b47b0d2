#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::engine {

struct Reply {
  std::string text;           // without the end token
  std::vector<Token> tokens;  // with it
  std::vector<float> logprobs;
  std::optional<Finish> finish;  // none if it was cancelled
  int reused_tokens = 0;         // of the prompt, which were already in the cache
  double prefill_seconds = 0;    // up to the first token
  double decode_seconds = 0;     // from the first token to the last
  DraftStats drafts;
};

struct ReplyOptions {
  text::DecodeOptions decode;
  std::function<void(std::string_view)> on_text;  // each piece is valid UTF-8
  std::function<bool()> cancelled;                // asked after each step
  std::function<void(Token)> on_token;            // an end token too
};

// Generates text until any of the tokenizer's end tokens, on an engine that has nothing else to do. request.prompt is
// the whole prompt: whatever start of it the sequence already holds is kept, and the rest of the sequence is dropped.
Reply generate_reply(Engine& engine, SequenceId sequence, const text::Tokenizer& tokenizer, Request request,
                     const ReplyOptions& options);

// The same for a request that has just been started on the sequence.
Reply await_reply(Engine& engine, SequenceId sequence, const text::Tokenizer& tokenizer, const ReplyOptions& options);

}  // namespace ridge::engine
