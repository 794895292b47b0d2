#pragma once

#include <map>
#include <span>
#include <vector>

#include "engine/request.h"

namespace ridge::engine {

// The tokens that a window of Penalties or Dry covers.
inline int window_tokens(int window) { return window < 0 || window > kMaxPenaltyWindow ? kMaxPenaltyWindow : window; }

// Whether a HostSampler picks the request's tokens from their logits, on a program that takes no MoreSamplers.
bool samples_on_host(const Request& request);

// Whether picking a token needs the host's work on the one before: a mask, adjustments, or Mirostat's limit.
bool is_steered(const Request& request);

// Throws InputError for a sampler's setting out of range.
void check_steering(const Request& request, int vocabulary);

// Turns one request's penalties, DRY and biases into adjustments, as its history grows.
class Adjuster {
 public:
  // The result lasts until the next call, whose history only extends this one.
  std::span<const backends::Adjustment> after(const Request& request, std::span<const Token> history,
                                              int prompt_length);

 private:
  std::map<Token, int> counts_;  // in history[begin_, end_)
  int begin_ = 0;
  int end_ = 0;
  std::vector<backends::Adjustment> adjustments_;
};

// Owns the masks and adjustments of a step's drafted rows.
class DraftSteering {
 public:
  // Fills in outputs[i] for the token after `history` and drafts 0 to i. It works on a copy of the request's mask.
  void steer(const Request& request, Adjuster adjuster, std::vector<Token> history, int prompt_length,
             std::span<const Token> drafts, std::span<backends::Output> outputs);

 private:
  std::vector<std::vector<uint32_t>> masks_;
  std::vector<std::vector<backends::Adjustment>> adjustments_;
};

}  // namespace ridge::engine
