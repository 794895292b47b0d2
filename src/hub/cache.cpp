#include "hub/cache.h"

#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "base/error.h"
#include "base/text_file.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";
// Other programs download single files, so a snapshot may have weights and yet lack these.
constexpr const char* kTokenizerFiles[] = {"tokenizer.json", "tokenizer_config.json"};

uint64_t stored_size(const fs::path& folder) {
  Paths paths = files_below(folder);
  std::erase_if(paths, [&](const std::string& path) { return fs::is_symlink(folder / path); });
  return total_size(folder, paths);
}

// The repository whose folder this is, or nothing.
std::string repository_of(const fs::path& folder) {
  std::string name = folder.filename();
  if (!name.starts_with(kFolderPrefix)) return "";
  name.erase(0, kFolderPrefix.size());
  if (const size_t joint = name.find("--"); joint != std::string::npos) name.replace(joint, 2, "/");
  return is_repository_name(name) ? name : "";
}

}  // namespace

std::vector<fs::path> children(const fs::path& folder) {
  std::error_code absent;
  std::vector<fs::path> paths(fs::directory_iterator(folder, absent), {});
  std::ranges::sort(paths);
  return paths;
}

Paths files_below(const fs::path& folder) {
  std::error_code ignored;
  Paths paths;
  for (const auto& entry :
       fs::recursive_directory_iterator(folder, fs::directory_options::skip_permission_denied, ignored)) {
    if (entry.is_regular_file(ignored)) paths.push_back(entry.path().lexically_relative(folder));
  }
  return paths;
}

uint64_t total_size(const fs::path& folder, const Paths& paths) {
  uint64_t bytes = 0;
  for (const std::string& path : paths) bytes += fs::file_size(folder / path);
  return bytes;
}

std::optional<CachedModel> find_named(const std::vector<CachedModel>& models, const ModelName& name) {
  for (const CachedModel& model : models) {
    if (equal_ignoring_case(model.name.text(), name.text())) return model;
  }
  return std::nullopt;
}

RepositoryCache::RepositoryCache(const fs::path& root, const std::string& repository) : repository_(repository) {
  std::string name = repository;
  if (const size_t slash = name.find('/'); slash != std::string::npos) name.replace(slash, 1, "--");
  folder_ = root / (std::string(kFolderPrefix) + name);
  if (std::error_code ignored; fs::exists(folder_, ignored)) return;
  for (const fs::path& folder : children(root)) {
    if (!equal_ignoring_case(repository_of(folder), repository)) continue;
    repository_ = repository_of(folder);
    folder_ = folder;
  }
}

void RepositoryCache::link(const std::string& commit, const std::string& path, const std::string& hash) const {
  const fs::path name = snapshot(commit) / path;
  const fs::path temporary = fmt::format("{}.{}.link", name.string(), gettid());
  fs::create_directories(name.parent_path());
  fs::remove(temporary);
  fs::create_symlink(blob(hash).lexically_relative(name.parent_path()), temporary);
  fs::rename(temporary, name);
}

fs::path RepositoryCache::absence_marker(const std::string& commit, const std::string& path) const {
  return folder_ / ".no_exist" / commit / path;
}

void RepositoryCache::set_main(const std::string& commit, const Paths& published) const {
  for (const char* path : kTokenizerFiles) {
    if (has_path(published, path) || !is_safetensors_model(published)) continue;
    fs::create_directories(absence_marker(commit, path).parent_path());
    write_file_atomically(absence_marker(commit, path), "");
  }
  fs::create_directories(folder_ / "refs");
  write_file_atomically(folder_ / "refs" / "main", commit);
}

std::vector<fs::path> RepositoryCache::snapshots() const {
  constexpr int64_t kMaxRefBytes = 4096;
  const fs::path ref = folder_ / "refs" / "main";
  const std::string main = access(ref.c_str(), R_OK) == 0 ? read_file(ref, kMaxRefBytes) : "";
  std::vector<fs::path> folders = children(folder_ / "snapshots");
  std::ranges::sort(folders, std::greater(), [&](const fs::path& folder) {
    std::error_code ignored;
    return std::pair(main.starts_with(folder.filename().string()), fs::last_write_time(folder, ignored));
  });
  return folders;
}

std::optional<CachedModel> RepositoryCache::safetensors_model(const fs::path& snapshot, const Paths& paths) const {
  if (!is_safetensors_model(paths)) return std::nullopt;
  Paths files = {kSingleWeights};
  try {
    if (!has_path(paths, kSingleWeights)) files = indexed_shards(snapshot / kWeightIndex);
  } catch (const InputError&) {
    return std::nullopt;
  }
  if (!std::ranges::all_of(files, [&](const std::string& file) { return has_path(paths, file); })) return std::nullopt;
  const bool certain = std::ranges::all_of(kTokenizerFiles, [&](const char* path) {
    return has_path(paths, path) || fs::exists(absence_marker(snapshot.filename(), path));
  });
  return CachedModel{
      {repository_}, snapshot, total_size(snapshot, files) + total_size(snapshot, support_files(paths)), certain};
}

CachedModel RepositoryCache::gguf_model(const fs::path& snapshot, const GgufModel& model) const {
  return {{repository_, model.variant}, snapshot / model.files[0], total_size(snapshot, model.files)};
}

std::vector<CachedModel> RepositoryCache::models() const {
  std::vector<CachedModel> found;
  const auto add = [&](const CachedModel& model) {
    const auto same_name = [&](const CachedModel& other) { return other.name.variant == model.name.variant; };
    if (std::ranges::none_of(found, same_name)) found.push_back(model);
  };
  for (const fs::path& snapshot : snapshots()) {
    const Paths paths = files_below(snapshot);
    if (const auto model = safetensors_model(snapshot, paths)) add(*model);
    for (const GgufModel& model : gguf_models(paths)) {
      if (model.is_whole()) add(gguf_model(snapshot, model));
    }
  }
  return found;
}

std::optional<CachedModel> RepositoryCache::find(const std::string& variant) const {
  std::optional<CachedModel> fallback;
  for (const fs::path& snapshot : snapshots()) {
    const Paths paths = files_below(snapshot);
    std::optional<CachedModel> model = variant.empty() ? safetensors_model(snapshot, paths) : std::nullopt;
    const std::vector<GgufModel> ggufs = gguf_models(paths);
    const GgufModel* gguf = variant.empty() ? default_variant(ggufs) : find_variant(ggufs, variant);
    if (!model && gguf != nullptr && gguf->is_whole()) {
      model = gguf_model(snapshot, *gguf);
      model->certain = !variant.empty() || gguf == find_variant(ggufs, kDefaultQuant);
    }
    if (model && model->certain) return model;
    if (!fallback) fallback = model;
  }
  return fallback;
}

std::optional<fs::path> RepositoryCache::find_adapter() const {
  for (const fs::path& snapshot : snapshots()) {
    if (is_peft_adapter(files_below(snapshot))) return snapshot;
  }
  return std::nullopt;
}

bool RepositoryCache::remove_gguf(const std::string& variant) const {
  Paths everywhere;
  for (const fs::path& snapshot : snapshots()) std::ranges::copy(files_below(snapshot), std::back_inserter(everywhere));
  const std::vector<GgufModel> models = gguf_models(everywhere);
  const GgufModel* model = find_variant(models, variant);
  if (model == nullptr) return false;
  std::set<fs::path> released;
  std::set<fs::path> kept;
  for (const fs::path& snapshot : snapshots()) {
    for (const std::string& path : files_below(snapshot)) {
      const bool removed = has_path(model->files, path);
      if (fs::is_symlink(snapshot / path))
        (removed ? released : kept).insert(fs::read_symlink(snapshot / path).filename());
      if (removed) fs::remove(snapshot / path);
    }
  }
  for (const fs::path& hash : released) {
    if (!kept.contains(hash)) fs::remove(blob(hash));
  }
  return true;
}

std::optional<uint64_t> RepositoryCache::remove(const std::string& variant) const {
  if (!fs::exists(folder_)) return std::nullopt;
  const uint64_t before = stored_size(folder_);
  if (!variant.empty() && !remove_gguf(variant)) return std::nullopt;
  if (variant.empty() || (files_below(folder_ / "snapshots").empty() && children(folder_ / "blobs").empty())) {
    fs::remove_all(folder_ / "snapshots");  // first, so that a removal that is cut short leaves no model
    fs::remove_all(folder_);
  }
  return before - std::min(before, stored_size(folder_));
}

std::vector<CachedModel> list_models(const fs::path& root) {
  std::vector<CachedModel> models;
  for (const fs::path& folder : children(root)) {
    const std::string repository = repository_of(folder);
    if (!repository.empty()) std::ranges::copy(RepositoryCache(root, repository).models(), std::back_inserter(models));
  }
  return models;
}

}  // namespace ridge::hub
