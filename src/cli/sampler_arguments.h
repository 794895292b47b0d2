#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "engine/sampler_settings.h"
#include "format/model_file.h"

namespace ridge::cli {

// --temp, --top-k, --top-p and --min-p.
class SamplingArguments {
 public:
  void declare(Arguments& arguments);
  // The model's defaults fill in for absent flags. Throws UsageError for a value out of range.
  backends::Sampling resolve(const format::ModelFile& file) const;

 private:
  std::optional<float> temperature_;
  std::optional<int> top_k_;
  std::optional<float> top_p_;
  std::optional<float> min_p_;
};

// The other flags of docs/sampling.md.
class SamplerArguments {
 public:
  void declare(Arguments& arguments);
  // Whether a flag names a sampler.
  bool is_given() const;
  // Throws UsageError for a value that is malformed or out of range.
  engine::SamplerSettings settings() const;

 private:
  engine::SamplerSettings settings_;
  std::vector<std::string> breakers_;
  std::vector<std::string> biases_;
};

}  // namespace ridge::cli
