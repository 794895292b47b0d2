#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/sampler_settings.h"
#include "server/models.h"
#include "text/chat/infill.h"

namespace ridge::server {

inline constexpr int kMaxReplies = 128;  // to all the prompts of a request
inline constexpr int kMaxAlternatives = 20;

// The messages are in CompletionRequest::text_fields.
struct ChatPrompt {
  std::vector<engine::Token> earlier;  // an earlier prompt and its reply, which go before the messages
};

// A text, which may spell control tokens, or its ids.
using RawPrompt = std::variant<std::string, std::vector<engine::Token>>;

// What is absent is taken from the model.
struct SamplingWish {
  std::optional<float> temperature;
  std::optional<int32_t> top_k;
  std::optional<float> top_p;
  std::optional<float> min_p;
  std::optional<uint64_t> seed;
  engine::Penalties penalties;
  std::vector<engine::LogitBias> biases;
  engine::SamplerSettings samplers;  // what is absent here is taken from the server's flags
};

// Sees an answer before each piece of it goes out. Gives how much of the piece to keep if the reply is to end there.
using Cutoff = std::function<std::optional<size_t>(std::string_view piece)>;

// What every dialect translates its request to.
struct CompletionRequest {
  ModelWish model;
  std::variant<ChatPrompt, std::vector<RawPrompt>, text::Infill> prompt;
  // The JSON object that text::ChatModel reads: messages, tools, constraints and stop strings.
  std::string text_fields = "{}";
  SamplingWish sampling;
  std::optional<int> max_tokens;  // the room in the context always limits a reply
  int replies = 1;                // to each prompt
  bool ignore_end = false;
  std::optional<int> alternatives;  // asks for log-probabilities, with so many alternatives to each token
  bool score_prompt = false;        // with `alternatives`: for the prompt's tokens too
  Cutoff cutoff;                    // copied for each reply; may be empty
  // What the dialect accepted and cannot enforce, for the header Ridge-Unenforced.
  std::vector<std::string> unenforced;
};

}  // namespace ridge::server
