#pragma once

#include <string>
#include <vector>

#include "hub/cache.h"
#include "server/loaded_model.h"

// The models of the hub's cache, as clients name them.
namespace ridge::server {

// Without the tag that Ollama's clients add to a name that has none.
std::string_view without_latest(std::string_view name);

// The one model that `name` means, in any letter case. It may leave out hf:, the owner, or the quantization, or be
// empty, as long as only one model fits. Throws http::Refusal with status 404 otherwise.
hub::CachedModel choose_model(const std::vector<hub::CachedModel>& models, std::string_view name);

// A name without an owner is one of Ollama's library. Throws InputError for one that names a host of its own, since a
// client may not choose where the server connects.
hub::ModelName name_to_pull(std::string_view name);

// Only the name and the size, if Ridge cannot read the model.
ModelFacts facts_of(const hub::CachedModel& model);

}  // namespace ridge::server
