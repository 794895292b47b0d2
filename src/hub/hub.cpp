#include "hub/hub.h"

#include <algorithm>

#include "hub/blob.h"
#include "hub/lm_studio.h"
#include "hub/ollama.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kLocalAdvice = "To use a model on this machine, give the path of its GGUF file or folder";

enum class Wanted { kModel, kAdapter };

class Download {
 public:
  Download(const Settings& settings, ModelName name, const Observer& observer)
      : settings_(settings),
        name_(std::move(name)),
        observer_(observer),
        cache_(settings.cache, name_.repository),
        http_(settings),
        listing_(fetch_listing(http_, name_.repository, [this] { report(name_.text(), 0, 0); })) {
    for (const RemoteFile& file : listing_.files) paths_.push_back(file.path);
  }

  CachedModel run(Wanted kind) {
    const bool is_adapter =
        name_.variant.empty() && is_peft_adapter(paths_) &&
        (kind == Wanted::kAdapter || (!is_safetensors_model(paths_) && gguf_models(paths_).empty()));
    const bool is_folder =
        is_adapter || (kind == Wanted::kModel && name_.variant.empty() && is_safetensors_model(paths_));
    if (kind == Wanted::kAdapter && !is_adapter && gguf_models(paths_).empty()) {
      throw InputError("it holds neither a GGUF file nor {} with {}", kAdapterConfig, kAdapterWeights);
    }
    const Paths wanted = is_adapter  ? Paths{kAdapterConfig, kAdapterWeights}
                         : is_folder ? safetensors_files()
                                     : gguf_files();
    announce(wanted);
    uint64_t bytes = 0;
    for (const std::string& path : wanted) bytes += fetch(path).size;
    // Links come after all blobs, and those of weights last: a snapshot that has its weights has everything.
    for (const std::string& path : wanted) cache_.link(listing_.commit, path, file(path).hash);
    cache_.set_main(listing_.commit, paths_);
    const fs::path snapshot = cache_.snapshot(listing_.commit);
    return {name_, is_folder ? snapshot : snapshot / wanted[0], bytes};
  }

 private:
  Paths safetensors_files() {
    Paths files = support_files(paths_);
    if (has_path(paths_, kSingleWeights)) {
      files.emplace_back(kSingleWeights);
    } else {
      files.emplace_back(kWeightIndex);
      std::ranges::copy(indexed_shards(cache_.blob(fetch(kWeightIndex).hash)), std::back_inserter(files));
    }
    return files;
  }

  Paths gguf_files() {
    GgufModel model = choose_gguf(paths_, name_.variant);
    name_.variant = model.variant;
    return std::move(model.files);
  }

  const RemoteFile& file(const std::string& path) const {
    const RemoteFile& found = listing_.file(path);
    if (found.hash.empty()) {
      throw IoError("the hub gives no valid hash for {}; a gated model needs its terms accepted and HF_TOKEN", path);
    }
    return found;
  }

  void announce(const Paths& wanted) const {
    uint64_t bytes = 0;
    for (const std::string& path : wanted) bytes += missing_bytes(cache_.place(file(path).hash), file(path));
    if (bytes == 0) return;
    require_space(settings_.cache, bytes, "HF_HOME");
    if (observer_.downloading) observer_.downloading(name_, bytes);
  }

  const RemoteFile& fetch(const std::string& path) {
    const RemoteFile& remote = file(path);
    const std::string url = fmt::format("/{}/resolve/{}/{}", name_.repository, listing_.commit, escape_path(path));
    try {
      fetch_blob(http_, url, cache_.place(remote.hash), remote,
                 [&](uint64_t done) { report(path, done, remote.size); });
    } catch (const NetworkError& error) {
      throw NetworkError("{}: {}. The same command resumes the download", path, error.what());
    } catch (const IoError& error) {
      throw IoError("{}: {}", path, error.what());
    }
    report(path, remote.size, remote.size);
    return remote;
  }

  void report(std::string_view task, uint64_t done, uint64_t total) const {
    if (observer_.progress) observer_.progress(task, done, total);
  }

  const Settings& settings_;
  ModelName name_;
  const Observer& observer_;
  RepositoryCache cache_;
  HttpClient http_;
  Listing listing_;
  Paths paths_;
};

// A mistyped path should not be sent to the hub as OWNER/REPO.
bool looks_like_path(const fs::path& path, const ModelName& name) {
  std::error_code ignored;
  const fs::path repository = name.repository;
  return has_path({".gguf", ".safetensors", ".json", ".jinja", ".bin"}, repository.extension().string()) ||
         fs::exists(*path.begin(), ignored);
}

CachedModel download(const Settings& settings, const ModelName& name, Wanted kind, const Observer& observer) {
  const bool is_ollamas = name.origin == Origin::kOllama;
  try {
    if (settings.offline) throw NetworkError("HF_HUB_OFFLINE is set");
    return is_ollamas ? pull_ollama(settings, name, observer) : Download(settings, name, observer).run(kind);
  } catch (const NetworkError& error) {
    throw NetworkError("cannot download {}: {}. {}", name.text(), error.what(), kLocalAdvice);
  } catch (const IoError& error) {
    throw IoError("cannot download {}: {}", name.text(), error.what());
  } catch (const InputError& error) {
    throw InputError("cannot download {}: {}", name.text(), error.what());
  } catch (const fs::filesystem_error& error) {
    throw IoError("cannot download {}: cannot write {}: {}. {} sets where models are kept", name.text(),
                  (error.path2().empty() ? error.path1() : error.path2()).string(), error.code().message(),
                  is_ollamas ? "RIDGE_OLLAMA_CACHE" : "HF_HOME");
  }
}

}  // namespace

CachedModel pull(const Settings& settings, const ModelName& name, const Observer& observer) {
  if (name.origin == Origin::kLmStudio) return find_lm_studio_model(settings.lm_studio, name);
  return download(settings, name, Wanted::kModel, observer);
}

std::optional<CachedModel> find_held(const Settings& settings, const ModelName& name) {
  if (name.origin == Origin::kLmStudio) return find_lm_studio_model(settings.lm_studio, name);
  if (name.origin == Origin::kOllama) return find_named(ollama_models(settings), name);
  return RepositoryCache(settings.cache, name.repository).find(name.variant);
}

CachedModel obtain(const Settings& settings, const ModelName& name, const Observer& observer) {
  const std::optional<CachedModel> cached = find_held(settings, name);
  if (cached && cached->certain) return *cached;
  try {
    return pull(settings, name, observer);
  } catch (const NetworkError&) {
    if (!cached) throw;
    return *cached;
  }
}

std::optional<ModelName> hub_name(const std::string& model) {
  if (std::error_code ignored; fs::exists(fs::symlink_status(model, ignored))) return std::nullopt;
  std::optional<ModelName> name = parse_name(model);
  if (!name || has_name_prefix(model) || !looks_like_path(model, *name)) return name;
  const bool cached =
      RepositoryCache(Settings::from_environment().cache, name->repository).find(name->variant).has_value();
  return cached ? name : std::nullopt;
}

fs::path resolve(const std::string& model, const Observer& observer) {
  const std::optional<ModelName> name = hub_name(model);
  if (!name) return model;
  try {
    return obtain(Settings::from_environment(), *name, observer).path;
  } catch (const IoError& error) {
    if (has_name_prefix(model)) throw;
    throw IoError("there is no file or folder {}, and {}", model, error.what());
  }
}

fs::path resolve_adapter(const std::string& adapter, const Observer& observer) {
  const std::optional<ModelName> name = hub_name(adapter);
  if (!name || name->origin != Origin::kHuggingFace || !name->variant.empty()) return resolve(adapter, observer);
  const Settings settings = Settings::from_environment();
  const RepositoryCache cache(settings.cache, name->repository);
  if (const std::optional<fs::path> folder = cache.find_adapter()) return *folder;
  const std::optional<CachedModel> held = cache.find("");
  return held && !held->name.variant.empty() ? held->path : download(settings, *name, Wanted::kAdapter, observer).path;
}

std::vector<CachedModel> list_models(const Settings& settings) {
  std::vector<CachedModel> models = list_models(settings.cache);
  std::ranges::copy(ollama_models(settings), std::back_inserter(models));
  std::ranges::copy(lm_studio_models(settings.lm_studio), std::back_inserter(models));
  return models;
}

std::string size_text(uint64_t bytes) {
  const auto size = static_cast<double>(bytes);
  if (size >= 999.5e6) return fmt::format("{:.1f} GB", size / 1e9);
  if (size >= 999.5e3) return fmt::format("{:.0f} MB", size / 1e6);
  return size >= 1e3 ? fmt::format("{:.0f} kB", size / 1e3) : fmt::format("{} B", bytes);
}

}  // namespace ridge::hub
