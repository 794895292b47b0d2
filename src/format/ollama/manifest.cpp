#include "format/ollama/manifest.h"

#include <algorithm>
#include <array>
#include <fstream>

#include "base/error.h"
#include "base/text_file.h"
#include "format/hugging_face/json_object.h"

namespace ridge::format::ollama {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kMediaPrefix = "application/vnd.ollama.image.";
constexpr std::string_view kDigestPrefix = "sha256:";
constexpr size_t kHashDigits = 64;
constexpr size_t kMaxLayers = 64;  // of the kinds that are read
constexpr auto kKindsRead =
    std::to_array<std::string_view>({"model", "adapter", "template", "prompt", "system", "params", "messages"});

Layer read_layer(const JsonObject& entry, std::string kind) {
  const std::string digest = entry.string("digest").value_or("");
  if (!digest.starts_with(kDigestPrefix) || digest.size() != kDigestPrefix.size() + kHashDigits ||
      digest.find_first_not_of("0123456789abcdef", kDigestPrefix.size()) != std::string::npos) {
    entry.refuse("digest", "but must be sha256: and 64 hex digits");
  }
  const int64_t size = entry.integer("size").value_or(-1);
  if (size < 0) entry.refuse("size", "but must be a count of bytes");
  return {std::move(kind), digest.substr(kDigestPrefix.size()), static_cast<uint64_t>(size)};
}

}  // namespace

std::vector<Layer> parse_manifest(std::string_view text, const std::string& origin) {
  std::vector<Layer> layers;
  for (const JsonObject& entry : JsonObject::parse(text, origin).objects("layers")) {
    const std::string type = entry.string("mediaType").value_or("");
    const std::string kind = type.starts_with(kMediaPrefix) ? type.substr(kMediaPrefix.size()) : "";
    if (std::ranges::count(kKindsRead, kind) != 0) layers.push_back(read_layer(entry, kind));
  }
  if (layers.size() > kMaxLayers) throw InputError("{} lists more than the limit of {} layers", origin, kMaxLayers);
  if (const auto models = std::ranges::count(layers, "model", &Layer::kind); models != 1) {
    throw InputError("{} lists {} GGUF files, and Ridge needs one. Ollama's cloud and MLX models have none", origin,
                     models);
  }
  return layers;
}

std::vector<Layer> read_manifest(const fs::path& path) {
  return parse_manifest(read_text_file(path, kMaxManifestBytes), path.string());
}

fs::path store_of(const fs::path& manifest) {
  constexpr int kNameParts = 4;
  std::error_code error;
  fs::path folder = fs::absolute(manifest, error).lexically_normal();
  for (int part = 0; part < kNameParts; ++part) folder = folder.parent_path();
  if (folder.filename() != "manifests" || !fs::is_regular_file(manifest, error)) return {};
  return std::ifstream(manifest).peek() == 'G' ? fs::path() : folder.parent_path();  // a GGUF may lie anywhere
}

}  // namespace ridge::format::ollama
