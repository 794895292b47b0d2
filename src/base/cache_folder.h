#pragma once

#include <cstdlib>
#include <filesystem>

namespace ridge {

// $XDG_CACHE_HOME, or else ~/.cache, or empty without either. The XDG specification has a relative path ignored.
inline std::filesystem::path user_cache_folder() {
  const char* cache = std::getenv("XDG_CACHE_HOME");
  if (cache != nullptr && *cache == '/') return cache;
  const char* home = std::getenv("HOME");
  return home != nullptr && *home != '\0' ? std::filesystem::path(home) / ".cache" : "";
}

}  // namespace ridge
