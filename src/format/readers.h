#pragma once

#include <filesystem>
#include <memory>
#include <string_view>

#include "format/model_file.h"

// The readers behind ModelFile.

namespace ridge::format {

// kHeader lists the tensors. It does not look for the data of a GGUF in memory, or convert that of a folder.
enum class Scope { kMetadata, kHeader, kEverything };

// One GGUF, whose bytes `owner` keeps alive.
ModelFile::Contents parse_gguf(std::string_view bytes, const std::shared_ptr<const void>& owner, Scope scope);

// Whether the start of a GGUF has all of its header. Throws InputError if what is there is wrong.
bool holds_gguf_header(std::string_view start);

// A GGUF file, with the other shards if it is one of several.
ModelFile::Contents read_gguf(const std::filesystem::path& path, Scope scope);

ModelFile::Contents read_hugging_face(const std::filesystem::path& folder, Scope scope);

}  // namespace ridge::format
