#include "hub/blob.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <sys/file.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <thread>

#include "hub/hub.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

fs::path partial_path(const BlobPlace& place) { return place.path.string() + ".incomplete"; }

bool has_blob(const BlobPlace& place, const RemoteFile& file) {
  std::error_code absent;
  return fs::file_size(place.path, absent) == file.size && !absent;
}

class OpenFile {
 public:
  OpenFile(const fs::path& path, std::string_view variable) : path_(path), variable_(variable) {
    fs::create_directories(path.parent_path());
    descriptor_ = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0666);
    check(descriptor_ >= 0);
  }
  ~OpenFile() { close(descriptor_); }
  OpenFile(const OpenFile&) = delete;
  OpenFile& operator=(const OpenFile&) = delete;

  int descriptor() const { return descriptor_; }

  void check(bool succeeded) const {
    if (succeeded) return;
    const bool full = errno == ENOSPC || errno == EDQUOT || errno == EFBIG;
    throw IoError(
        "cannot write {}: {}{}", path_.string(), std::strerror(errno),
        full ? fmt::format(". Free some space, or set {} to a larger disk; the download will resume", variable_) : "");
  }

 private:
  fs::path path_;
  std::string_view variable_;
  int descriptor_ = -1;
};

// The hash that names a blob: SHA-256 of an LFS file, or SHA-1 of a Git object.
class BlobHash {
 public:
  explicit BlobHash(const RemoteFile& file) : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
    const bool is_git = is_commit_hash(file.hash);
    if (!context_ || EVP_DigestInit_ex(context_.get(), is_git ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
      throw IoError("libcrypto cannot compute {}", is_git ? "SHA-1" : "SHA-256");
    }
    if (is_git) add(fmt::format("blob {}{}", file.size, '\0'));
  }

  void add(std::string_view bytes) { EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()); }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned size = 0;
    EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
    std::string hex;
    for (unsigned i = 0; i < size; ++i) hex += fmt::format("{:02x}", digest[i]);
    return hex;
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

// The bytes so far, and their hash.
class PartialBlob {
 public:
  PartialBlob(const BlobPlace& place, const RemoteFile& file)
      : output_(partial_path(place), place.variable), file_(file), hash_(file) {}

  uint64_t size() const { return size_; }

  void read_existing(const std::function<void()>& tick) {
    std::string buffer(size_t{1} << 20, '\0');
    while (const ssize_t count = read(output_.descriptor(), buffer.data(), buffer.size())) {
      output_.check(count > 0);
      hash_.add({buffer.data(), static_cast<size_t>(count)});
      size_ += count;
      tick();
    }
  }

  void clear() {
    output_.check(ftruncate(output_.descriptor(), 0) == 0);
    hash_ = BlobHash(file_);
    size_ = 0;
  }

  void write(uint64_t offset, std::string_view bytes) {
    if (offset != size_) clear();  // the server ignored the range
    if (size_ + bytes.size() > file_.size) {
      clear();
      throw IoError("the server sends more than the {} bytes that it announced", file_.size);
    }
    while (!bytes.empty()) {
      const ssize_t count = pwrite(output_.descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(size_));
      output_.check(count > 0);
      hash_.add(bytes.substr(0, count));
      size_ += count;
      bytes.remove_prefix(count);
    }
  }

  // Flushes a blob that is right, and empties one that is wrong.
  bool verify() {
    const bool right = size_ == file_.size && hash_.finish() == file_.hash;
    right ? output_.check(fsync(output_.descriptor()) == 0) : clear();
    return right;
  }

 private:
  OpenFile output_;
  const RemoteFile& file_;
  BlobHash hash_;
  uint64_t size_ = 0;
};

}  // namespace

void require_space(const fs::path& folder, uint64_t bytes, std::string_view variable) {
  fs::create_directories(folder);
  const fs::space_info disk = fs::space(folder);
  if (disk.capacity == 0 || bytes <= disk.available) return;
  throw IoError("it needs {}, and {} has {} free. Free some space, or set {} to a larger disk", size_text(bytes),
                folder.string(), size_text(disk.available), variable);
}

uint64_t missing_bytes(const BlobPlace& place, const RemoteFile& file) {
  if (has_blob(place, file)) return 0;
  std::error_code absent;
  const uint64_t partial = fs::file_size(partial_path(place), absent);
  return absent || partial > file.size ? file.size : file.size - partial;
}

void fetch_blob(HttpClient& http, const std::string& url_path, const BlobPlace& place, const RemoteFile& file,
                const std::function<void(uint64_t)>& report) {
  if (has_blob(place, file)) return;
  const OpenFile lock(place.lock, place.variable);
  // A file system without locks fails with another error, and is used without them.
  while (flock(lock.descriptor(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    report(file.size - missing_bytes(place, file));
    std::this_thread::sleep_for(100ms);
  }
  if (has_blob(place, file)) return;

  PartialBlob partial(place, file);
  const auto tick = [&] { report(std::min(partial.size(), file.size)); };
  const auto receive = [&](uint64_t offset, std::string_view piece) { partial.write(offset, piece); };
  const auto attempt = [&] {
    if (partial.size() >= file.size) return;
    http.get({.path = url_path, .offset = partial.size(), .receive = receive, .tick = tick});
    if (partial.size() < file.size) {
      throw TransientError(fmt::format("the transfer ended after {} of {} bytes", partial.size(), file.size), 0s);
    }
  };
  partial.read_existing(tick);
  // What an earlier run left may be damaged, so a wrong hash after resuming gets one fresh start.
  for (bool resumed = partial.size() != 0;; resumed = false) {
    with_retries(attempt, [&] { return partial.size(); }, tick);
    if (partial.verify()) return fs::rename(partial_path(place), place.path);
    if (!resumed) break;
  }
  fs::remove(partial_path(place));
  throw IoError("it arrived damaged: its hash is not {}. It was discarded; try again", file.hash);
}

}  // namespace ridge::hub
