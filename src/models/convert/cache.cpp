#include "models/convert/cache.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <thread>

#include "base/cache_folder.h"
#include "base/error.h"
#include "format/hugging_face/folder.h"
#include "format/outline.h"
#include "models/convert/quantize.h"

namespace ridge::models {
namespace {

namespace fs = std::filesystem;

// Raise this whenever the same input would be written differently.
constexpr int kOutputVersion = 1;

// Only saves work: writes are atomic, so a file system without locks is still safe.
class FileLock {
 public:
  explicit FileLock(const fs::path& path) : descriptor_(open(path.c_str(), O_CREAT | O_RDWR | O_CLOEXEC, 0666)) {}
  ~FileLock() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

  void acquire(const Progress& progress) const {
    while (flock(descriptor_, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
      if (progress) progress("Waiting for another run to quantize", 0, 0);
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
  }

 private:
  int descriptor_;
};

std::string digest(const std::string& text) { return fmt::format("{:016x}", std::hash<std::string>()(text)); }

std::string source_digest(const fs::path& source) { return digest(fs::canonical(source).string()); }

// What all versions of one source in one mix have in common.
std::string entry_prefix(const format::ModelFile& model, const Mix& mix) {
  constexpr size_t kMaxNameBytes = 64;
  std::string name(model.metadata().find_string("general.name").value_or("model").substr(0, kMaxNameBytes));
  std::ranges::replace_if(name, [](unsigned char c) { return std::isalnum(c) == 0 && c != '-'; }, '_');
  return fmt::format("{}-{}-{}", name, mix.name, source_digest(model.path()));
}

std::string source_state(const format::ModelFile& model) {
  std::string state = std::to_string(kOutputVersion);
  for (const fs::path& file : input_files(model)) {
    state += fmt::format("\n{} {} {}", fs::canonical(file).string(), fs::file_size(file),
                         fs::last_write_time(file).time_since_epoch().count());
  }
  return digest(state);
}

bool is_whole(const fs::path& entry) {
  try {
    format::ModelFile::open(entry);
    return true;
  } catch (const Error&) {
    return false;
  }
}

void remove_versions(const fs::path& folder, const std::string& prefix) {
  for (const fs::path& path : format::files_with_extension(folder, ".gguf")) {
    std::error_code ignored;
    if (path.filename().string().starts_with(prefix)) fs::remove(path, ignored);
  }
}

}  // namespace

fs::path quantized_cache_folder() {
  if (const fs::path cache = user_cache_folder(); !cache.empty()) return cache / "ridge/quantized";
  throw IoError("there is nowhere to keep a quantized model: set HOME or XDG_CACHE_HOME");
}

fs::path quantize_cached(const fs::path& source, std::string_view type, const Progress& progress,
                         const fs::path& folder) {
  const Mix& mix = find_mix(type);
  const format::ModelFile model = format::open_outline(source);
  if (declared_mix(model) == &mix) return source;
  const std::string prefix = entry_prefix(model, mix);
  fs::path entry = folder / fmt::format("{}-{}.gguf", prefix, source_state(model));
  if (is_whole(entry)) return entry;

  std::error_code error;
  fs::create_directories(folder, error);
  if (error) {
    throw IoError("cannot make the cache folder {}: {}. Set XDG_CACHE_HOME to a folder that you can write",
                  folder.string(), error.message());
  }
  const FileLock lock(folder / ("." + prefix + ".lock"));
  lock.acquire(progress);
  if (is_whole(entry)) return entry;
  remove_versions(folder, prefix);
  ThreadPool pool(default_thread_count());
  quantize(format::ModelFile::open(source), entry, mix, pool, progress);
  return entry;
}

std::vector<fs::path> quantized_copies() {
  try {
    return format::files_with_extension(quantized_cache_folder(), ".gguf");
  } catch (const IoError&) {
    return {};
  }
}

std::vector<fs::path> quantized_copies(const fs::path& source) {
  const std::string mark = fmt::format("-{}-", source_digest(source));
  std::vector<fs::path> copies = quantized_copies();
  std::erase_if(copies, [&](const fs::path& copy) { return copy.filename().string().find(mark) == std::string::npos; });
  return copies;
}

}  // namespace ridge::models
