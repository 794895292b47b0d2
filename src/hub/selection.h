#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

// Which of a repository's files make a model. The same rules serve the hub's listing and a snapshot in the cache.
namespace ridge::hub {

using Paths = std::vector<std::string>;

inline constexpr std::string_view kDefaultQuant = "Q4_K_M";
inline constexpr const char* kSingleWeights = "model.safetensors";
inline constexpr const char* kWeightIndex = "model.safetensors.index.json";

inline constexpr const char* kAdapterConfig = "adapter_config.json";
inline constexpr const char* kAdapterWeights = "adapter_model.safetensors";

// A GGUF file, or the shards of a split one.
struct GgufModel {
  std::string stem;     // the path without its shard numbers and extension
  std::string variant;  // the shortest name that selects it
  Paths files;          // in order
  size_t shards = 1;

  bool is_whole() const { return files.size() == shards; }
};

// Leaves out vision projectors and importance matrices, which are GGUF files too.
std::vector<GgufModel> gguf_models(const Paths& paths);

// The model whose type or file name is `variant`, in any letter case; null if there is none.
const GgufModel* find_variant(const std::vector<GgufModel>& models, std::string_view variant);
// Q4_K_M, else the nearest common type, else the only model; null if there is none.
const GgufModel* default_variant(const std::vector<GgufModel>& models);

// The one that `variant` selects, or the default if that is empty. Throws InputError that says what there is instead.
GgufModel choose_gguf(const Paths& paths, const std::string& variant);

bool has_path(const Paths& paths, std::string_view path);
bool is_safetensors_model(const Paths& paths);
bool is_peft_adapter(const Paths& paths);
// The configuration, tokenizer and chat templates among `paths`.
Paths support_files(const Paths& paths);
// The shards that a weight index names. Throws InputError if it is malformed.
Paths indexed_shards(const std::filesystem::path& index);

}  // namespace ridge::hub
