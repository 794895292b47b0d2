#pragma once

#include "base/progress.h"
#include "hub/cache.h"
#include "hub/settings.h"

namespace ridge::hub {

struct Observer {
  Progress progress;
  // Called before a download starts, with the bytes that it still needs. It may be empty.
  std::function<void(const ModelName& name, uint64_t bytes)> downloading;
};

// Brings the hub's newest version of the model into the cache. When it throws, no model has become visible.
CachedModel pull(const Settings& settings, const ModelName& name, const Observer& observer = {});

// The model, if it is on this machine. Throws InputError for one of LM Studio's that is not.
std::optional<CachedModel> find_held(const Settings& settings, const ModelName& name);

// The model from the cache, without asking the network if it is there; otherwise pull().
CachedModel obtain(const Settings& settings, const ModelName& name, const Observer& observer = {});

// The name on the hub that a user means by `model`; nothing if they mean a path.
std::optional<ModelName> hub_name(const std::string& model);

// The file or folder that a user means by `model`: a path, or else a name to obtain().
std::filesystem::path resolve(const std::string& model, const Observer& observer = {});

// The same for a LoRA adapter, which a repository may hold as a PEFT folder, even beside a model.
std::filesystem::path resolve_adapter(const std::string& adapter, const Observer& observer = {});

// What Hugging Face's cache, Ollama, LM Studio and Ridge hold.
std::vector<CachedModel> list_models(const Settings& settings);

// "271 MB", in decimal units.
std::string size_text(uint64_t bytes);

}  // namespace ridge::hub
