#include "format/outline.h"

#include "format/readers.h"

namespace ridge::format {

ModelFile open_outline(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_directory(path, error)) return ModelFile::open(path);
  return ModelFile(read_hugging_face(path, Scope::kHeader));
}

}  // namespace ridge::format
