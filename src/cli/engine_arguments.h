#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "engine/runtime.h"

namespace ridge::cli {

class ModelArgument;

// The flags of every command that runs a model: where it runs, its context and cache, and the levers.
class EngineArguments {
 public:
  void declare(Arguments& arguments, const std::string& context_help);
  // Throws UsageError under a launcher, except within across_ranks().
  engine::LoadOptions options() const;
  // Runs `command`, and returns its exit status. Under a launcher only rank 0 does, and the others hold their shares of
  // `model` for it.
  int across_ranks(const ModelArgument& model, const std::function<int()>& command);

 private:
  engine::LoadOptions own_options() const;

  engine::LoadOptions options_;
  std::vector<std::string> disabled_;
  bool cpu_moe_ = false;
  std::string gpu_memory_;
  std::vector<std::string> cache_types_;
  std::string split_ = "auto";
  std::string rank_timeout_ = "5s";
  std::weak_ptr<engine::Ranks> ranks_;
};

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

// Throws UsageError for an unknown one.
graph::CacheType parse_cache_type(const std::string& name);

// The same for --split.
engine::Split parse_split(const std::string& name);

void declare_instruction_set(Arguments& arguments, std::string& name);

std::string lower_case(std::string text);

// Tells standard error where the model runs and with what context.
void print_placement(engine::Runtime& runtime);

// Writes to standard output at once. Throws IoError if that fails, as it does when a pipe has closed.
void write_output(std::string_view text);

}  // namespace ridge::cli
