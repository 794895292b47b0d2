#include "base/scratch_folder.h"

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"

namespace ridge {

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::absolute(std::filesystem::temp_directory_path()) / "ridge-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw IoError("cannot make the folder {}: {}", name, std::strerror(errno));
  path_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace ridge
