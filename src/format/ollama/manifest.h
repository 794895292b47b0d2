#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// An Ollama store holds manifests/HOST/NAMESPACE/MODEL/TAG, each a list of layers, and blobs/sha256-HASH for each
// layer.
namespace ridge::format::ollama {

inline constexpr int64_t kMaxManifestBytes = 1 << 20;

struct Layer {
  std::string kind;  // "model", "template", "system", "params", "adapter", "projector", ...
  std::string hash;  // 64 hex digits, so safe in a path
  uint64_t size = 0;

  std::filesystem::path blob(const std::filesystem::path& store) const { return store / "blobs" / ("sha256-" + hash); }
};

// The layers that Ridge reads; exactly one is the model. Throws InputError, citing `origin`.
std::vector<Layer> parse_manifest(std::string_view text, const std::string& origin);
std::vector<Layer> read_manifest(const std::filesystem::path& path);

// The store that the path is a manifest of, or else an empty path.
std::filesystem::path store_of(const std::filesystem::path& manifest);

}  // namespace ridge::format::ollama
