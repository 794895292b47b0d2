#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "hub/name.h"
#include "hub/selection.h"

namespace ridge::hub {

// A model whose weights are all in the cache.
struct CachedModel {
  ModelName name;
  std::filesystem::path path;  // the snapshot, or the GGUF's first shard
  uint64_t bytes = 0;
  // Whether a download could not give a better match: no tokenizer file may be missing, and no other GGUF be meant.
  bool certain = true;
};

// Where a downloaded file is kept.
struct BlobPlace {
  std::filesystem::path path;
  std::filesystem::path lock;
  std::string_view variable;  // that moves it to another disk
};

// One repository's folder in huggingface_hub's cache layout:
//   blobs/HASH, snapshots/COMMIT/PATH -> blob, refs/main, .no_exist/COMMIT/PATH, and ../.locks/FOLDER/HASH.lock
class RepositoryCache {
 public:
  // Takes over the letter case of a folder that is there already, since the hub ignores case.
  RepositoryCache(const std::filesystem::path& root, const std::string& repository);

  std::filesystem::path blob(const std::string& hash) const { return folder_ / "blobs" / hash; }
  BlobPlace place(const std::string& hash) const { return {blob(hash), locks() / (hash + ".lock"), "HF_HOME"}; }
  std::filesystem::path snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

  // Shows a whole blob in a snapshot.
  void link(const std::string& commit, const std::string& path, const std::string& hash) const;
  // Makes the commit the main one. `published` is all its files, so that those it lacks are not asked for again.
  void set_main(const std::string& commit, const Paths& published) const;

  // The main snapshot's models come first, then those of older snapshots that have other names.
  std::vector<CachedModel> models() const;
  std::optional<CachedModel> find(const std::string& variant) const;
  // The snapshot that holds a whole PEFT adapter.
  std::optional<std::filesystem::path> find_adapter() const;

  // Removes one GGUF model, or with an empty `variant` everything. Returns the bytes freed, or nothing if it is absent.
  std::optional<uint64_t> remove(const std::string& variant) const;

 private:
  std::filesystem::path locks() const { return folder_.parent_path() / ".locks" / folder_.filename(); }
  std::vector<std::filesystem::path> snapshots() const;
  std::filesystem::path absence_marker(const std::string& commit, const std::string& path) const;
  std::optional<CachedModel> safetensors_model(const std::filesystem::path& snapshot, const Paths& paths) const;
  CachedModel gguf_model(const std::filesystem::path& snapshot, const GgufModel& model) const;
  bool remove_gguf(const std::string& variant) const;

  std::string repository_;
  std::filesystem::path folder_;
};

// Every model in the cache, by name.
std::vector<CachedModel> list_models(const std::filesystem::path& root);

// In any letter case.
std::optional<CachedModel> find_named(const std::vector<CachedModel>& models, const ModelName& name);

// Sorted. These two give nothing for a folder that cannot be read.
std::vector<std::filesystem::path> children(const std::filesystem::path& folder);
// Relative paths. A link whose blob is gone is no file.
Paths files_below(const std::filesystem::path& folder);
uint64_t total_size(const std::filesystem::path& folder, const Paths& paths);

}  // namespace ridge::hub
