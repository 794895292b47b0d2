#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/scratch_folder.h"

namespace ridge::vgpu::tools {

using ridge::ScratchFolder;

struct ProgramResult {
  bool succeeded = false;
  std::string output;  // standard output and standard error together
};

// Runs the program at command[0] in `folder`, with no shell and no input. Throws IoError if it cannot start, and
// Interrupted if Ctrl-C ends it.
ProgramResult run_program(const std::vector<std::string>& command, const std::filesystem::path& folder);

}  // namespace ridge::vgpu::tools
