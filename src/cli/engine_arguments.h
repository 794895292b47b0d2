#pragma once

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

// Throws UsageError for an unknown one.
graph::CacheType parse_cache_type(const std::string& name);

// The same for --split.
engine::Split parse_split(const std::string& name);

void declare_instruction_set(Arguments& arguments, std::string& name);

// Tells standard error where the model runs and with what context.
void print_placement(engine::Runtime& runtime);

}  // namespace ridge::cli
