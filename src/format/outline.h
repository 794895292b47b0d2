#pragma once

#include <filesystem>

#include "format/model_file.h"

namespace ridge::format {

// As ModelFile::open, for a caller that needs only names, types and shapes: where a folder's large tensors would have
// to be converted, they read as zeros instead.
ModelFile open_outline(const std::filesystem::path& path);

}  // namespace ridge::format
