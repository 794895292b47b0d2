#pragma once

#include "hub/hub.h"

// Models under Ollama's names. Ridge reads Ollama's stores, and writes only to its own, which has the same layout.
// A model's path is that of its manifest.
namespace ridge::hub {

// Reads [[HOST/]NAMESPACE/]MODEL[:TAG], and gives it as short as Ollama prints it. Nothing if it is malformed.
std::optional<ModelName> parse_ollama_name(std::string_view text);

// Whole models only. Of two with one name, the one in Ridge's store is given.
std::vector<CachedModel> ollama_models(const Settings& settings);

// Downloads the layers that Ridge's store lacks. If Ollama's has this very version, that is the result.
CachedModel pull_ollama(const Settings& settings, const ModelName& name, const Observer& observer);

// From Ridge's store only. Returns the bytes freed, or nothing if the model is not there.
std::optional<uint64_t> remove_ollama(const Settings& settings, const ModelName& name);

}  // namespace ridge::hub
