#pragma once

#include <string>
#include <vector>

#include "cli/command.h"
#include "engine/sampler_settings.h"

namespace ridge::cli {

// The flags of docs/sampling.md, but for those of SamplingArguments.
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
