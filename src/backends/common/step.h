#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace ridge::backends {

// Consecutive tokens of one sequence. The spans of a step take its rows in order, and none reads a page that another
// writes.
struct Span {
  int32_t position = 0;  // of the first row
  int32_t rows = 0;
  // pages[cache][p / kPageTokens] holds position p, for every p below position + rows. A page that has left the
  // sliding window of every row is -1. A page's slots from position + rows on may hold anything, NaN too.
  // A recurrent cache has one page, at index 0.
  std::vector<std::vector<int32_t>> pages;
  int32_t second_segment = INT32_MAX;  // the position at which the second text of an encoder's pair starts
};

// Changes one token's logit before the filters: adds `bias`, divides by `repeat` if the sum is positive and else
// multiplies by it, and subtracts `penalty`.
struct Adjustment {
  int32_t token = 0;
  float bias = 0;  // -infinity bans the token
  float repeat = 1;
  float penalty = 0;
};

inline constexpr int kMaxAdjustments = 9216;  // of one output

// Filters apply in llama.cpp's order, at temperature 1: mask, top-k, top-p, min-p. Each keeps the tokens whose logit
// is at least a threshold, so ties stay together. The temperature then reshapes what is left.
struct Sampling {
  float temperature = 0;  // 0 takes the largest logit, and among equals the lowest id
  int32_t top_k = 0;      // 0 keeps all
  float top_p = 1;
  float min_p = 0;
};

struct MoreSamplers;

// A row whose result is wanted.
struct Output {
  int32_t row = 0;
  Sampling sampling;
  // In [0, 1). Picks the first kept token, in id order, at which the running sum of probabilities exceeds it.
  float draw = 0;
  // Bit t % 32 of word t / 32 allows token t. Empty allows all. It need only live until submit() returns.
  std::span<const uint32_t> mask;
  std::span<const Adjustment> adjustments;  // of distinct tokens; they live as long as the mask
  const MoreSamplers* more = nullptr;       // those beyond `sampling`, if any; they live as long as the mask
};

// Stands in Step::tokens for the token that output `index` of the step before sampled, which the host may not have
// seen yet. Only for a program that both embeds and samples.
constexpr int32_t sampled_token(int32_t index) { return -1 - index; }

// One pass of the graph over a ragged batch.
struct Step {
  std::vector<int32_t> tokens;  // one for each row
  std::vector<Span> spans;
  std::vector<Output> outputs;  // may be empty: then nodes over output rows do not run
  bool want_logits = false;
  bool want_hidden = false;
  std::vector<float> carry;  // [rows][width], for a graph that starts with Receive
  // The step stops before it samples, and Program::sample() brings the masks and adjustments.
  bool sample_later = false;
  // Every row holds a token that the model generated, or a draft of one. See Traits::generated_rows_differ.
  bool generated = false;
};

// Stands in StepResult::tokens where the logits held a NaN or +infinity, or no allowed token had a finite logit.
inline constexpr int32_t kNoToken = -1;

struct StepResult {
  std::vector<int32_t> tokens;  // [outputs]
  std::vector<float> logprobs;  // [outputs], of that token, before the mask, the adjustments and any sampler
  std::vector<float> logits;    // [outputs][vocabulary], if wanted
  std::vector<float> hidden;    // [outputs][width], if wanted
  std::vector<float> carry;     // [rows][width], for a graph with a carry
  // [outputs], if any had Output::more: the probability that the token had when it was drawn.
  std::vector<float> drawn_probabilities;
};

}  // namespace ridge::backends
