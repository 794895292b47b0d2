#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/request.h"

namespace ridge::text {
class Tokenizer;
}

namespace ridge::engine {

inline constexpr int kMaxBreakers = 64;
inline constexpr int kMaxBreakerBytes = 40;

// The samplers beyond backends::Sampling as a user names them, in flags or in a request.
struct SamplerSettings {
  std::optional<float> repeat_penalty, presence_penalty, frequency_penalty;
  std::optional<int> repeat_last_n;
  std::optional<float> dry_multiplier, dry_base;
  std::optional<int> dry_allowed_length, dry_penalty_last_n;
  std::optional<std::vector<std::string>> dry_sequence_breakers;
  std::optional<float> top_n_sigma, typical_p, xtc_probability, xtc_threshold;
  std::optional<int> mirostat;
  std::optional<float> mirostat_tau, mirostat_eta;
  std::vector<LogitBias> biases;

  // With what is absent here taken from `usual`.
  SamplerSettings over(const SamplerSettings& usual) const;
  // Throws InputError for a value out of range.
  void check() const;
  // Sets what is present, and adds the biases. With DRY on, it reads the whole vocabulary.
  void apply(Request& request, const text::Tokenizer& tokenizer) const;
};

}  // namespace ridge::engine
