#pragma once

#include <filesystem>
#include <optional>
#include <string_view>
#include <vector>

namespace ridge::format {

// Whether a name that a file gives can mean only an entry of the folder that it is looked for in.
bool is_plain_name(std::string_view name);

// The next two ignore letter case, since folders get copied through file systems that do.

// An exact match wins.
std::optional<std::filesystem::path> find_in_folder(const std::filesystem::path& folder, std::string_view name);

// Sorted, and without hidden files. `extension` includes the dot.
std::vector<std::filesystem::path> files_with_extension(const std::filesystem::path& folder,
                                                        std::string_view extension);

}  // namespace ridge::format
