#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>

namespace ridge {

// A file that appears under its name whole or not at all. Until commit() it has no name where the file system
// allows that, so even a killed process leaves nothing; elsewhere it is NAME.PID-N.partial.
// A symbolic link is written through. Every failure is an IoError.
class AtomicFile {
 public:
  enum class Readers : uint8_t { kByUmask, kOwner };

  explicit AtomicFile(const std::filesystem::path& path, Readers readers = Readers::kByUmask);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  // Fails now, rather than after long work, if a file of this size does not fit.
  void reserve(uint64_t bytes);
  void write(std::string_view bytes);
  // Flushes to the disk and replaces any file of that name.
  void commit();

 private:
  [[noreturn]] void fail() const;
  template <class Create>
  void claim_temporary_name(const Create& create);

  std::filesystem::path path_;
  std::filesystem::path temporary_;  // empty while the file has no temporary name
  int descriptor_ = -1;
};

void write_file_atomically(const std::filesystem::path& path, std::string_view bytes,
                           AtomicFile::Readers readers = AtomicFile::Readers::kByUmask);

}  // namespace ridge
