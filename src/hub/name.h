#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace ridge::hub {

enum class Origin { kHuggingFace, kOllama, kLmStudio };

struct ModelName {
  std::string repository;  // OWNER/REPO, or Ollama's name without its tag
  std::string variant;     // a GGUF's type, such as Q4_K_M, or its file name, or Ollama's tag; empty for the default
  Origin origin = Origin::kHuggingFace;

  // hf:OWNER/REPO[:VARIANT], ollama:NAME:TAG or lmstudio:OWNER/REPO[:VARIANT]
  std::string text() const;
};

// Whether the text starts as only a name does: with hf:, ollama:, lmstudio:, or the hub's address.
bool has_name_prefix(std::string_view text);

// Reads what text() writes, OWNER/REPO[:VARIANT], or a repository's address. Gives nothing for a text that has no
// prefix and is no name; one with a prefix is a UsageError.
std::optional<ModelName> parse_name(std::string_view text);

bool is_repository_name(std::string_view text);

}  // namespace ridge::hub
