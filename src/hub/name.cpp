#include "hub/name.h"

#include <algorithm>
#include <cctype>

#include "base/ascii.h"
#include "base/error.h"
#include "hub/ollama.h"

namespace ridge::hub {
namespace {

constexpr std::string_view kOllamaPrefix = "ollama:";
constexpr std::string_view kLmStudioPrefix = "lmstudio:";

bool has_prefix(std::string_view text, std::string_view prefix) {
  return equal_ignoring_case(text.substr(0, prefix.size()), prefix);
}

size_t hub_prefix_size(std::string_view text) {
  for (const std::string_view prefix :
       {"hf://", "hf:", "https://huggingface.co/", "huggingface.co/", "https://hf.co/", "hf.co/"}) {
    if (has_prefix(text, prefix)) return prefix.size();
  }
  return 0;
}

// The hub's rule for an owner or a repository. "--" is what joins the two in the cache.
bool is_name_part(std::string_view part) {
  constexpr size_t kMaxSize = 96;
  const auto is_word = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !part.empty() && part.size() <= kMaxSize && is_word(part.front()) && is_word(part.back()) &&
         std::ranges::all_of(part, [&](char c) { return is_word(c) || c == '-' || c == '.'; }) &&
         part.find("--") == std::string_view::npos && part.find("..") == std::string_view::npos;
}

}  // namespace

std::string ModelName::text() const {
  const std::string_view prefix = origin == Origin::kOllama     ? kOllamaPrefix
                                  : origin == Origin::kLmStudio ? kLmStudioPrefix
                                                                : "hf:";
  return std::string(prefix) + repository + (variant.empty() ? "" : ":" + variant);
}

bool has_name_prefix(std::string_view text) {
  return hub_prefix_size(text) != 0 || has_prefix(text, kOllamaPrefix) || has_prefix(text, kLmStudioPrefix);
}

bool is_repository_name(std::string_view text) {
  const size_t slash = text.find('/');
  return is_name_part(text.substr(0, slash)) &&
         (slash == std::string_view::npos || is_name_part(text.substr(slash + 1)));
}

std::optional<ModelName> parse_name(std::string_view text) {
  if (has_prefix(text, kOllamaPrefix)) {
    if (std::optional<ModelName> name = parse_ollama_name(text.substr(kOllamaPrefix.size()))) return name;
    throw UsageError("'{}' is no model name; write ollama:NAME or ollama:NAME:TAG", text);
  }
  const bool is_lm_studio = has_prefix(text, kLmStudioPrefix);
  const size_t prefix = is_lm_studio ? kLmStudioPrefix.size() : hub_prefix_size(text);
  std::string_view rest = text.substr(prefix);
  if (prefix != 0 && rest.ends_with('/')) rest.remove_suffix(1);
  const size_t colon = rest.find(':');
  ModelName name{std::string(rest.substr(0, colon)),
                 std::string(colon == std::string_view::npos ? "" : rest.substr(colon + 1)),
                 is_lm_studio ? Origin::kLmStudio : Origin::kHuggingFace};
  // A few old repositories, such as gpt2, have no owner.
  const bool has_owner = name.repository.find('/') != std::string::npos;
  if (is_repository_name(name.repository) && !rest.ends_with(':') && (prefix != 0 || has_owner)) return name;
  if (prefix == 0) return std::nullopt;
  throw UsageError("'{}' is no model name; write hf:OWNER/REPO or hf:OWNER/REPO:QUANT", text);
}

}  // namespace ridge::hub
