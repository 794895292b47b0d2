#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "fuzz/target.h"

namespace ridge::fuzz {

// An empty folder, which lasts until the next call of any function here that writes.
std::filesystem::path fresh_folder();
std::filesystem::path file_of(std::string_view bytes, std::string_view name);

// A folder as one input: each file's bytes follow a line "=== NAME". A file named X.header becomes X.safetensors, with
// that header and then zeros for the weights.
using Files = std::vector<std::pair<std::string, std::string>>;
std::string archive_of(const Files& files);
std::filesystem::path unpack(std::string_view archive);

// A file below tests.
std::string test_file(const std::string& path);
// Its lines, where "⏎" stands for a line end.
Seeds test_lines(const std::string& path);

}  // namespace ridge::fuzz
