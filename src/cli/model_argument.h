#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/command.h"
#include "models/adapter.h"

namespace ridge::cli {

// The MODEL argument that commands share: positional or -m, with --quant.
class ModelArgument {
 public:
  // Call this before declaring any other positional argument.
  void declare(Arguments& arguments);
  // --lora, for a command that runs the model.
  void declare_adapters(Arguments& arguments);
  // --pooling, for a command that embeds.
  void declare_pooling(Arguments& arguments);

  // After -m, the first positional argument is not the model but the command's next one, such as PROMPT. A command
  // that has one calls this first, to move it there.
  void shift_positional(std::optional<std::string>& next);

  bool is_given() const { return positional_ || flagged_; }
  // The model as the user typed it. Throws UsageError unless exactly one was given.
  const std::string& name() const;
  // The value of --quant, or empty.
  const std::string& quant() const { return quant_; }

  // A file or folder for format::ModelFile, downloaded and quantized first if need be.
  std::filesystem::path resolve() const;
  bool has_adapters() const { return !adapters_.empty(); }
  // Downloaded first if need be.
  std::vector<models::AdapterChoice> adapters() const;
  std::optional<models::Pooling> pooling() const;
  // The model's graph, with its adapters. load() refuses one that generates no text.
  models::Model load() const;
  models::Model load_any() const;

 private:
  std::optional<std::string> positional_;
  std::optional<std::string> flagged_;
  std::string quant_;
  std::vector<std::string> adapters_;
  std::optional<std::string> pooling_;
};

// The same for a second model, such as the one after --against. `quant` is a type's name, or empty.
std::filesystem::path resolve_model(const std::string& name, const std::string& quant = "");

}  // namespace ridge::cli
