#include "format/hugging_face/folder.h"

#include <algorithm>

#include "base/ascii.h"

namespace ridge::format {
namespace {

namespace fs = std::filesystem;

// Nothing for a folder that cannot be listed.
std::vector<fs::path> sorted_entries(const fs::path& folder) {
  std::vector<fs::path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::sort(paths.begin(), paths.end());
  return paths;
}

}  // namespace

bool is_plain_name(std::string_view name) {
  return name != ".." && name.find('/') == std::string_view::npos && name.find('\0') == std::string_view::npos;
}

std::optional<fs::path> find_in_folder(const fs::path& folder, std::string_view name) {
  std::error_code error;
  if (fs::exists(folder / name, error)) return folder / name;
  for (const fs::path& path : sorted_entries(folder)) {
    if (equal_ignoring_case(path.filename().string(), name)) return path;
  }
  return std::nullopt;
}

std::vector<fs::path> files_with_extension(const fs::path& folder, std::string_view extension) {
  std::vector<fs::path> paths = sorted_entries(folder);
  std::erase_if(paths, [extension](const fs::path& path) {
    return path.filename().string().starts_with('.') || !equal_ignoring_case(path.extension().string(), extension);
  });
  return paths;
}

}  // namespace ridge::format
