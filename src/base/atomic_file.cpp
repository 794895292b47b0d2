#include "base/atomic_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string>

#include "base/error.h"

namespace ridge {
namespace {

namespace fs = std::filesystem;

fs::path replaceable_target(const fs::path& path) {
  std::error_code error;
  const fs::file_status status = fs::status(path, error);
  if (!path.has_filename() || (fs::exists(status) && !fs::is_regular_file(status))) {
    throw IoError("cannot write {}: it is not the name of a regular file", path.string());
  }
  const fs::path target = fs::is_symlink(path, error) ? fs::canonical(path, error) : fs::path();
  return target.empty() ? path : target;
}

}  // namespace

// create(name) returns whether it made the name, and fails with EEXIST on one that is taken.
template <class Create>
void AtomicFile::claim_temporary_name(const Create& create) {
  for (int attempt = 0; temporary_.empty(); ++attempt) {
    const std::string name = fmt::format("{}.{}-{}.partial", path_.string(), getpid(), attempt);
    if (create(name.c_str())) {
      temporary_ = name;
    } else if (errno != EEXIST) {
      fail();
    }
  }
}

AtomicFile::AtomicFile(const fs::path& path, Readers readers) : path_(replaceable_target(path)) {
  const mode_t permissions = readers == Readers::kOwner ? 0600 : 0666;
  if (access("/proc/self/fd", X_OK) == 0) {  // commit() names the file through this folder
    const fs::path folder = path_.has_parent_path() ? path_.parent_path() : ".";
    descriptor_ = open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, permissions);
    if (descriptor_ >= 0) return;
  }
  claim_temporary_name([this, permissions](const char* name) {
    descriptor_ = open(name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, permissions);
    return descriptor_ >= 0;
  });
}

AtomicFile::~AtomicFile() {
  close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::reserve(uint64_t bytes) {
  if (fallocate(descriptor_, FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(bytes)) == 0) return;
  if (errno != ENOSPC && errno != EDQUOT) return;  // some file systems cannot reserve; write() finds out
  throw IoError("cannot write {}: {}, and it needs {:.1f} MB. Free some space or write it elsewhere", path_.string(),
                std::strerror(errno), static_cast<double>(bytes) / 1e6);
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(descriptor_, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail();
    if (written > 0) bytes.remove_prefix(static_cast<size_t>(written));
  }
}

void AtomicFile::commit() {
  if (fsync(descriptor_) != 0) fail();
  const std::string self = fmt::format("/proc/self/fd/{}", descriptor_);
  claim_temporary_name(
      [&self](const char* name) { return linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0; });
  if (std::rename(temporary_.c_str(), path_.c_str()) != 0) fail();
  temporary_.clear();
}

void AtomicFile::fail() const {
  const int cause = errno;
  const bool full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  throw IoError("cannot write {}: {}{}", path_.string(), std::strerror(cause),
                full ? ". Free some space or write it elsewhere" : "");
}

void write_file_atomically(const fs::path& path, std::string_view bytes, AtomicFile::Readers readers) {
  AtomicFile file(path, readers);
  file.write(bytes);
  file.commit();
}

}  // namespace ridge
