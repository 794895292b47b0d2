#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "backends/common/step.h"

namespace ridge::engine {

using Token = int32_t;
using SequenceId = int64_t;

inline constexpr int kMaxPenaltyWindow = 8192;
inline constexpr int kMaxBiases = 1024;

// As llama.cpp defines them, over the last `window` tokens of the prompt and the reply. -1, or any longer window, takes
// kMaxPenaltyWindow.
struct Penalties {
  float repeat = 1;     // divides a repeated token's logit if that is positive, and else multiplies it
  float presence = 0;   // is subtracted once
  float frequency = 0;  // is subtracted for each occurrence
  int window = 64;
  bool reply_only = false;  // as OpenAI counts: the prompt's tokens are left out
};

struct LogitBias {
  Token token = 0;
  float bias = 0;  // -infinity bans the token
};

class Breakers;

// "Don't repeat yourself": a token that would extend a repetition of n >= allowed_length tokens loses
// multiplier * base ^ (n - allowed_length). The window is as that of Penalties.
struct Dry {
  float multiplier = 0;
  float base = 1.75F;
  int allowed_length = 2;
  int window = 64;
  std::shared_ptr<const Breakers> breakers;  // no repetition reaches back past one; may be null
};

// The samplers beyond backends::Sampling, as docs/sampling.md defines them. Each is off by default.
struct Shaping {
  float top_n_sigma = -1;
  float typical_p = 1;
  float xtc_probability = 0;
  float xtc_threshold = 0.1F;
  int mirostat = 0;  // 1 or 2 takes the place of every filter and penalty
  float mirostat_tau = 5;
  float mirostat_eta = 0.1F;
};

// Work on a sequence: append a prompt, then generate.
struct Request {
  std::vector<Token> prompt;
  int max_tokens = 0;  // 0 only reads the prompt
  backends::Sampling sampling;
  uint64_t seed = 0;
  std::vector<Token> end_tokens;
  // Gives the mask (see backends::Output) for the token after `history`, which is the prompt and the reply so far. It
  // stays valid until the next call, whose history only extends this one. It may run on the engine's thread, while a
  // GPU computes the logits. Drafts are tried on a copy of it, which must go on independently.
  std::function<std::span<const uint32_t>(std::span<const Token> history)> mask;

  // The positions, ascending, whose rows are wanted as Event::kRow.
  std::vector<int> report;
  // What comes with every row and token.
  bool want_logits = false;
  bool want_hidden = false;

  Penalties penalties;
  std::vector<LogitBias> biases;
  Dry dry;
  Shaping shaping;
  // Verifies this many drafts in each step, whether or not they pay. By default the engine chooses.
  std::optional<int> draft_tokens;
};

// What speculation did for a reply.
struct DraftStats {
  int64_t steps = 0;  // that verified drafts
  int64_t drafted = 0;
  int64_t accepted = 0;
  double saved_seconds = 0;  // beside plain steps as they were last timed; negative for a loss

  DraftStats& operator+=(const DraftStats& other);
};

enum class Finish {
  kEndToken,
  kLength,   // max_tokens
  kContext,  // the sequence fills the context
  kFailed,   // the logits were NaN or infinite, or the mask allowed nothing
};

struct Event {
  enum class Kind { kRow, kToken, kFinished };

  Kind kind = Kind::kToken;
  SequenceId sequence = 0;
  int position = 0;  // of the row, which predicts the token at position + 1
  Token token = 0;   // kToken only; an end token arrives like any other
  float logprob = 0;
  std::span<const float> logits;
  std::span<const float> hidden;
  Finish finish = Finish::kLength;  // kFinished only
};

// A number in [0, 1) that depends on nothing else, so that a reply is the same however its steps were batched.
float draw_for(uint64_t seed, int position);

}  // namespace ridge::engine
