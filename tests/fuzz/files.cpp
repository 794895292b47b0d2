#include "fuzz/files.h"

#include <algorithm>

#include "format/bytes.h"
#include "support/files.h"
#include "text/tokenizer/vocabulary.h"

namespace ridge::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFileMark = "\n=== ";
constexpr uint64_t kZeroBytes = 8 << 20;

// NAME or FOLDER/NAME, so that no input writes outside the scratch folder.
bool is_archive_name(std::string_view name) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) != 0 || std::string_view("_-./").find(c) < 4; };
  return !name.empty() && name.size() < 100 && std::isalnum(static_cast<unsigned char>(name[0])) != 0 &&
         std::ranges::all_of(name, is_allowed) && std::ranges::count(name, '/') < 2 &&
         name.find("..") == std::string_view::npos;
}

void unpack_file(fs::path path, std::string_view bytes) {
  std::error_code ignored;
  fs::create_directory(path.parent_path(), ignored);
  if (path.extension() != ".header") return test::write_bytes(path, bytes);
  std::string start;
  format::append_string(start, bytes);
  test::write_bytes(path.replace_extension(".safetensors"), start);
  fs::resize_file(path, start.size() + kZeroBytes);
}

}  // namespace

fs::path fresh_folder() {
  static const test::TempDir kScratch;
  fs::path folder = kScratch / "model";
  fs::remove_all(folder);
  fs::create_directory(folder);
  return folder;
}

fs::path file_of(std::string_view bytes, std::string_view name) {
  fs::path path = fresh_folder() / name;
  test::write_bytes(path, bytes);
  return path;
}

std::string archive_of(const Files& files) {
  std::string archive;
  for (const auto& [name, bytes] : files) archive.append(kFileMark).append(name).append("\n").append(bytes);
  return archive;
}

fs::path unpack(std::string_view archive) {
  fs::path folder = fresh_folder();
  for (size_t at = archive.find(kFileMark); at != std::string_view::npos;) {
    const size_t begin = at + kFileMark.size();
    at = archive.find(kFileMark, begin);
    const std::string_view file = archive.substr(begin, at - begin);
    const std::string_view name = file.substr(0, file.find('\n'));
    if (is_archive_name(name)) unpack_file(folder / name, file.substr(std::min(name.size() + 1, file.size())));
  }
  return folder;
}

std::string test_file(const std::string& path) { return test::read_bytes(test::source_path("tests/" + path)); }

Seeds test_lines(const std::string& path) {
  const std::string text = test_file(path);
  Seeds lines;
  for (size_t begin = 0; begin < text.size();) {
    const size_t end = std::min(text.find('\n', begin), text.size());
    lines.push_back(text::replace_all(text.substr(begin, end - begin), "⏎", "\n"));
    begin = end + 1;
  }
  return lines;
}

}  // namespace ridge::fuzz
