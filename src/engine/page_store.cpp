#include "engine/page_store.h"

#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "base/atomic_file.h"
#include "base/error.h"

namespace ridge::engine {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMostQueuedBytes = 256 << 20;
constexpr std::string_view kExtension = ".page";

// Little-endian, as every supported processor is.
struct Header {
  std::array<char, 8> magic{'R', 'I', 'D', 'G', 'E', 'K', 'V', '\n'};
  uint64_t version = 1;
  PageKey key{};
  uint64_t page_bytes = 0;
  uint64_t checksum = 0;

  bool operator==(const Header&) const = default;
};
static_assert(sizeof(Header) == 64);

Header header_of(const PageKey& key, std::span<const std::byte> page) {
  return {.key = key, .page_bytes = page.size(), .checksum = XXH3_64bits(page.data(), page.size())};
}

// A page, or what a killed writer left of one. Nothing else in the folder is counted or removed.
bool is_ours(const std::string& name) {
  constexpr size_t kDigits = 2 * sizeof(PageKey);
  if (name.find_first_not_of("0123456789abcdef") != kDigits) return false;
  const std::string_view rest = std::string_view(name).substr(kDigits);
  return rest == kExtension || (rest.starts_with(kExtension) && rest.ends_with(".partial"));
}

std::error_code make_folder(const fs::path& folder) {
  std::error_code error;
  // Pages give away their prompts.
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  return error;
}

}  // namespace

PageStore::PageStore(fs::path folder, uint64_t limit_bytes, Warn warn)
    : folder_(std::move(folder)), limit_bytes_(limit_bytes), warn_(std::move(warn)) {
  std::error_code error = make_folder(folder_);
  if (!error && access(folder_.c_str(), R_OK | W_OK | X_OK) != 0) error.assign(errno, std::generic_category());
  if (error) throw IoError("cannot keep the cache in {}: {}", folder_.string(), error.message());
  trim();
  writer_ = std::thread(&PageStore::write_queued, this);
}

PageStore::~PageStore() {
  {
    const std::lock_guard lock(mutex_);
    closing_ = true;
  }
  changed_.notify_all();
  writer_.join();
}

fs::path PageStore::path_of(const PageKey& key) const {
  std::string name;
  for (const uint8_t byte : key) name += fmt::format("{:02x}", byte);
  return folder_ / name.append(kExtension);
}

bool PageStore::touch(const PageKey& key, Stamp stamp) {
  {
    const std::lock_guard lock(mutex_);
    if (std::ranges::count(queue_, key, &Queued::key) != 0) return true;
  }
  std::error_code error;
  fs::last_write_time(path_of(key), stamp, error);
  return !error;
}

bool PageStore::read(const PageKey& key, std::span<std::byte> to) const {
  const fs::path path = path_of(key);
  std::error_code error;
  if (!fs::is_regular_file(path, error)) return false;
  std::ifstream file(path, std::ios::binary);
  if (!file) return false;
  Header header{.version = 0};
  file.read(reinterpret_cast<char*>(&header), sizeof header);
  file.read(reinterpret_cast<char*>(to.data()), std::ssize(to));
  if (file && header == header_of(key, to)) return true;
  fs::remove(path, error);
  if (warn_) warn_(fmt::format("{} was damaged, so its tokens are computed again", path.string()));
  return false;
}

bool PageStore::has_room() const {
  const std::lock_guard lock(mutex_);
  return queued_bytes_ < kMostQueuedBytes;
}

uint64_t PageStore::bytes() const {
  const std::lock_guard lock(mutex_);
  return bytes_;
}

void PageStore::write(const PageKey& key, Stamp stamp, std::vector<std::byte> page) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return queued_bytes_ < kMostQueuedBytes; });
  queued_bytes_ += page.size();
  queue_.push_back({key, stamp, std::move(page)});
  changed_.notify_all();
}

void PageStore::write_queued() {
  // Stamps change, and other processes write too.
  constexpr std::chrono::seconds kListingLife{2};
  std::chrono::steady_clock::time_point listed;
  const auto has_news = [this] { return closing_ || !queue_.empty(); };
  std::unique_lock lock(mutex_);
  while (true) {
    changed_.wait(lock, has_news);
    if (queue_.empty()) return;
    const Queued& next = queue_.front();
    lock.unlock();
    if (const auto now = std::chrono::steady_clock::now(); now - listed > kListingLife) {
      list_files();
      listed = now;
    }
    write_file(next);
    lock.lock();
    bytes_ = listed_bytes_;
    queued_bytes_ -= next.page.size();
    queue_.pop_front();
    changed_.notify_all();
    changed_.wait_for(lock, kListingLife, has_news);
    if (!queue_.empty()) continue;
    // Other processes may have filled the same room since the last listing.
    lock.unlock();
    trim();
    lock.lock();
  }
}

void PageStore::trim() {
  list_files();
  make_room(0, Stamp::max());
  const std::lock_guard lock(mutex_);
  bytes_ = listed_bytes_;
}

void PageStore::write_file(const Queued& queued) {
  const File file{path_of(queued.key), sizeof(Header) + queued.page.size()};
  if (!make_room(file.bytes, queued.stamp)) return;
  try {
    // Users delete the folder to empty the cache.
    if (const std::error_code error = make_folder(folder_)) {
      throw IoError("cannot keep the cache in {}: {}", folder_.string(), error.message());
    }
    const Header header = header_of(queued.key, queued.page);
    AtomicFile output(file.path, AtomicFile::Readers::kOwner);
    output.write({reinterpret_cast<const char*>(&header), sizeof header});
    output.write({reinterpret_cast<const char*>(queued.page.data()), queued.page.size()});
    output.commit();
    failing_ = false;
  } catch (const IoError& error) {
    if (!std::exchange(failing_, true) && warn_) warn_(error.what());
    return;
  }
  std::error_code ignored;
  fs::last_write_time(file.path, queued.stamp, ignored);
  files_.emplace(queued.stamp, file);
  listed_bytes_ += file.bytes;
}

void PageStore::list_files() {
  files_.clear();
  listed_bytes_ = 0;
  std::error_code error;
  for (fs::directory_iterator entry(folder_, error); entry != fs::directory_iterator(); entry.increment(error)) {
    if (!is_ours(entry->path().filename().string())) continue;
    const uint64_t bytes = entry->file_size(error);
    if (error) continue;
    files_.emplace(entry->last_write_time(error), File{entry->path(), bytes});
    listed_bytes_ += bytes;
  }
}

// Removes only files that are older than `stamp`, so a long prompt keeps its start and not its end.
bool PageStore::make_room(uint64_t wanted, Stamp stamp) {
  while (listed_bytes_ + wanted > limit_bytes_) {
    if (wanted > limit_bytes_ || files_.empty() || files_.begin()->first >= stamp) return false;
    auto oldest = files_.extract(files_.begin());
    std::error_code error;
    if (const Stamp now = fs::last_write_time(oldest.mapped().path, error); !error && now > oldest.key()) {
      oldest.key() = now;
      files_.insert(std::move(oldest));
      continue;
    }
    fs::remove(oldest.mapped().path, error);
    listed_bytes_ -= oldest.mapped().bytes;
  }
  return true;
}

}  // namespace ridge::engine
