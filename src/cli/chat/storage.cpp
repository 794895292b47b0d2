#include "cli/chat/storage.h"

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <ctime>
#include <tuple>

#include "base/error.h"

namespace ridge::cli {
namespace {

namespace fs = std::filesystem;

fs::path folder_named_by(const char* variable) {
  const char* value = std::getenv(variable);
  return value == nullptr ? "" : value;
}

fs::path chats_under(const char* variable, const char* in_home) {
  if (const fs::path base = folder_named_by(variable); !base.empty()) return base / "ridge/chats";
  const fs::path home = folder_named_by("HOME");
  return home.empty() ? home : home / in_home / "ridge/chats";
}

// The process's id keeps chats that start in the same second apart.
fs::path unused_chat_name(const fs::path& folder) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  std::array<char, 32> date{};
  std::strftime(date.data(), date.size(), "%Y-%m-%d-%H%M%S", localtime_r(&now, &local));
  std::error_code error;
  for (int number = 1;; ++number) {
    fs::path path = folder / fmt::format("{}-{}-{}.json", date.data(), getpid(), number);
    if (!fs::exists(path, error)) return path;
  }
}

}  // namespace

fs::path chats_folder() { return chats_under("XDG_STATE_HOME", ".local/state"); }

fs::path chat_cache_folder() { return chats_under("XDG_CACHE_HOME", ".cache"); }

fs::path typed_path(std::string text) {
  if (text.size() > 2 && text.front() == text.back() && (text.front() == '"' || text.front() == '\'')) {
    text = text.substr(1, text.size() - 2);
  }
  for (size_t at = 0; (at = text.find("\\ ", at)) != std::string::npos;) text.erase(at, 1);
  if (text.starts_with("~/")) return folder_named_by("HOME") / text.substr(2);
  return text == "-" ? "./-" : text;  // standard input is the keyboard
}

fs::path make_chats_folder() {
  fs::path folder = chats_folder();
  if (folder.empty()) throw IoError("there is nowhere to keep chats: set HOME or XDG_STATE_HOME");
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  if (error) throw IoError("cannot make the folder {}: {}", folder.string(), error.message());
  return folder;
}

ChatFile ChatFile::latest() {
  const fs::path folder = chats_folder();
  ChatFile latest;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); entry != fs::directory_iterator(); entry.increment(error)) {
    const fs::file_time_type written = entry->last_write_time(error);
    if (error || entry->path().extension() != ".json") continue;
    if (!latest.path_.empty() && std::tie(written, entry->path()) < std::tie(latest.written_, latest.path_)) continue;
    latest.path_ = entry->path();
    latest.written_ = written;
  }
  if (latest.path_.empty()) throw InputError("there is no conversation to continue in '{}'", folder.string());
  return latest;
}

void ChatFile::save(const Transcript& transcript) {
  if (path_.empty() && transcript.turns.empty()) return;
  std::error_code error;
  const bool is_ours = !path_.empty() && fs::last_write_time(path_, error) == written_;
  const fs::path path = is_ours ? path_ : unused_chat_name(make_chats_folder());
  write_transcript(path, transcript);
  path_ = path;
  written_ = fs::last_write_time(path_, error);
}

}  // namespace ridge::cli
