#pragma once

#include "hub/cache.h"

// LM Studio keeps PUBLISHER/REPOSITORY/FILE.gguf below one folder, which Ridge only reads.
namespace ridge::hub {

// Where LM Studio's own settings below `home` put its models.
std::filesystem::path lm_studio_folder(const std::filesystem::path& home);

std::vector<CachedModel> lm_studio_models(const std::filesystem::path& folder);

// The variant selects a file as it does on the hub. Throws InputError if there is none.
CachedModel find_lm_studio_model(const std::filesystem::path& folder, const ModelName& name);

}  // namespace ridge::hub
