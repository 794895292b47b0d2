#include "hub/ollama.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "base/ascii.h"
#include "base/atomic_file.h"
#include "format/ollama/manifest.h"
#include "hub/blob.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;
using format::ollama::Layer;

constexpr std::string_view kRegistry = "registry.ollama.ai";
constexpr std::string_view kLibrary = "library";

// Ollama's rule. A part starts with neither a dot nor a dash, and has no slash, so it stays inside its folder.
bool is_ollama_part(std::string_view part, std::string_view punctuation, size_t longest = 80) {
  const auto is_word = [](unsigned char c) { return (c < 0x80 && std::isalnum(c) != 0) || c == '_'; };
  return !part.empty() && part.size() <= longest && is_word(part.front()) &&
         std::ranges::all_of(part, [&](char c) { return is_word(c) || punctuation.find(c) != punctuation.npos; });
}

struct Address {
  explicit Address(std::string_view repository) {
    for (std::string_view* part : {&model, &space}) {
      const size_t slash = repository.rfind('/');
      *part = repository.substr(slash + 1);
      if (slash == std::string_view::npos) return;
      repository = repository.substr(0, slash);
    }
    host = repository;
  }

  fs::path manifest(const fs::path& store, const std::string& tag) const {
    return store / "manifests" / host / space / model / tag;
  }

  std::string_view host = kRegistry;
  std::string_view space = kLibrary;
  std::string_view model;
};

bool is_whole(const fs::path& store, const std::vector<Layer>& layers) {
  return std::ranges::all_of(layers, [&](const Layer& layer) {
    std::error_code absent;
    return fs::file_size(layer.blob(store), absent) == layer.size && !absent;
  });
}

uint64_t layer_bytes(const std::vector<Layer>& layers) {
  uint64_t bytes = 0;
  for (const Layer& layer : layers) bytes += layer.size;
  return bytes;
}

// Nothing for a file that is no manifest of a GGUF.
std::vector<Layer> layers_of(const fs::path& manifest) {
  try {
    return format::ollama::read_manifest(manifest);
  } catch (const Error&) {
    return {};
  }
}

std::vector<CachedModel> models_in(const fs::path& store) {
  std::vector<CachedModel> models;
  for (const std::string& path : files_below(store / "manifests")) {
    if (std::ranges::count(path, '/') != 3) continue;
    std::string text = path;
    text[text.rfind('/')] = ':';
    const std::optional<ModelName> name = parse_ollama_name(text);
    const fs::path manifest = store / "manifests" / path;
    const std::vector<Layer> layers = layers_of(manifest);
    if (name && !layers.empty() && is_whole(store, layers)) models.push_back({*name, manifest, layer_bytes(layers)});
  }
  return models;
}

std::string fetch_manifest(HttpClient& http, const std::string& path, const std::function<void()>& tick) {
  std::string text;
  const auto receive = [&](uint64_t /*offset*/, std::string_view piece) {
    if (std::ssize(text.append(piece)) > format::ollama::kMaxManifestBytes) {
      throw IoError("the manifest is longer than the limit of {} bytes", format::ollama::kMaxManifestBytes);
    }
  };
  const auto attempt = [&] {
    text.clear();
    http.get({.path = path,
              .receive = receive,
              .tick = tick,
              .accept = "application/vnd.docker.distribution.manifest.v2+json"});
  };
  with_retries(attempt, [] { return 0; }, tick);
  return text;
}

Settings registry_settings(Settings settings, const Address& address) {
  const bool mirrored = address.host == kRegistry && !settings.ollama_registry.empty();
  settings.endpoint = mirrored ? settings.ollama_registry : fmt::format("https://{}", address.host);
  settings.token.clear();
  settings.access_advice = "Ridge does not sign in to a registry; after 'ollama pull', it runs the model";
  return settings;
}

BlobPlace place_of(const fs::path& store, const Layer& layer) {
  return {layer.blob(store), store / "locks" / layer.hash, "RIDGE_OLLAMA_CACHE"};
}

// Removes those of the layers that no manifest lists any more, and returns their bytes.
uint64_t release(const fs::path& store, const std::vector<Layer>& layers) {
  std::set<std::string> kept;
  for (const std::string& path : files_below(store / "manifests")) {
    for (const Layer& layer : layers_of(store / "manifests" / path)) kept.insert(layer.hash);
  }
  uint64_t freed = 0;
  for (const Layer& layer : layers)
    freed += !kept.contains(layer.hash) && fs::remove(layer.blob(store)) ? layer.size : 0;
  return freed;
}

}  // namespace

std::optional<ModelName> parse_ollama_name(std::string_view text) {
  const size_t colon = text.find(':', text.rfind('/') + 1);
  const std::string_view tag = colon == std::string_view::npos ? "latest" : text.substr(colon + 1);
  const Address address(text.substr(0, colon));
  if (!is_ollama_part(address.host, "-.:", 253) || !is_ollama_part(address.space, "-") ||
      !is_ollama_part(address.model, "-.") || !is_ollama_part(tag, "-.")) {
    return std::nullopt;
  }
  const bool usual = equal_ignoring_case(address.host, kRegistry) || equal_ignoring_case(address.host, "ollama.com");
  std::string repository = usual ? "" : fmt::format("{}/", address.host);
  if (!usual || !equal_ignoring_case(address.space, kLibrary)) repository += fmt::format("{}/", address.space);
  return ModelName{repository.append(address.model), std::string(tag), Origin::kOllama};
}

std::vector<CachedModel> ollama_models(const Settings& settings) {
  std::vector<CachedModel> models =
      settings.ollama_cache.empty() ? std::vector<CachedModel>() : models_in(settings.ollama_cache);
  for (const fs::path& store : settings.ollama_stores) {
    for (CachedModel& model : models_in(store)) {
      if (!find_named(models, model.name)) models.push_back(std::move(model));
    }
  }
  std::ranges::sort(models, {}, [](const CachedModel& model) { return model.name.text(); });
  return models;
}

CachedModel pull_ollama(const Settings& settings, const ModelName& name, const Observer& observer) {
  const auto report = [&](std::string_view task, uint64_t done, uint64_t total) {
    if (observer.progress) observer.progress(task, done, total);
  };
  const Address address(name.repository);
  const std::string route = fmt::format("/v2/{}/{}", address.space, address.model);
  HttpClient http(registry_settings(settings, address));
  const std::string text =
      fetch_manifest(http, route + "/manifests/" + name.variant, [&] { report(name.text(), 0, 0); });
  const std::vector<Layer> layers = format::ollama::parse_manifest(text, "its manifest");
  const std::optional<CachedModel> held = find_named(ollama_models(settings), name);
  if (held && std::ranges::equal(layers_of(held->path), layers, {}, &Layer::hash, &Layer::hash)) return *held;

  const fs::path& store = settings.ollama_cache;
  uint64_t missing = 0;
  for (const Layer& layer : layers) missing += missing_bytes(place_of(store, layer), {"", layer.size, layer.hash});
  if (missing != 0) require_space(store, missing, "RIDGE_OLLAMA_CACHE");
  if (missing != 0 && observer.downloading) observer.downloading(name, missing);
  for (const Layer& layer : layers) {
    fetch_blob(http, route + "/blobs/sha256:" + layer.hash, place_of(store, layer), {"", layer.size, layer.hash},
               [&](uint64_t done) { report(layer.kind, done, layer.size); });
    report(layer.kind, layer.size, layer.size);
  }
  const std::optional<CachedModel> older = find_named(models_in(store), name);  // in whatever letter case
  const fs::path manifest = older ? older->path : address.manifest(store, name.variant);
  const std::vector<Layer> replaced = layers_of(manifest);
  fs::create_directories(manifest.parent_path());
  write_file_atomically(manifest, text);
  release(store, replaced);
  return {name, manifest, layer_bytes(layers)};
}

std::optional<uint64_t> remove_ollama(const Settings& settings, const ModelName& name) {
  const fs::path& store = settings.ollama_cache;
  // OLLAMA_MODELS may name the same folder, which then is Ollama's.
  const auto is_store = [&](const fs::path& other) {
    std::error_code absent;
    return fs::equivalent(store, other, absent);
  };
  const std::optional<CachedModel> model = find_named(models_in(store), name);
  if (!model || std::ranges::any_of(settings.ollama_stores, is_store)) return std::nullopt;
  const std::vector<Layer> layers = layers_of(model->path);
  fs::remove(model->path);
  return release(store, layers);
}

}  // namespace ridge::hub
