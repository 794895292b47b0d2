#pragma once

#include <filesystem>
#include <string>

#include "cli/chat/transcript.h"

// Where chats are kept. The folders are empty paths if neither HOME nor their own variable is set.
namespace ridge::cli {

// $XDG_STATE_HOME/ridge/chats, or the same under ~/.local/state.
std::filesystem::path chats_folder();
// $XDG_CACHE_HOME/ridge/chats, or the same under ~/.cache.
std::filesystem::path chat_cache_folder();

// A file's name as it is typed or dropped on a terminal: in quotes or with `\ ` for a space, and with ~ for home.
std::filesystem::path typed_path(std::string text);

// Makes chats_folder(), for its owner alone. Throws IoError.
std::filesystem::path make_chats_folder();

// The file in chats_folder() that one conversation is saved to after every change.
class ChatFile {
 public:
  // Has no file until it is saved.
  ChatFile() = default;
  // The one that was saved last. Throws InputError if there is none.
  static ChatFile latest();

  const std::filesystem::path& path() const { return path_; }
  // If another chat or an editor has changed the file meanwhile, their version stays and this takes a new name.
  void save(const Transcript& transcript);

 private:
  std::filesystem::path path_;
  std::filesystem::file_time_type written_;
};

}  // namespace ridge::cli
