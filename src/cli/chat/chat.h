#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "cli/chat/responder.h"
#include "cli/chat/storage.h"

namespace ridge::cli {

// A conversation at a terminal, with its slash commands. Replies go to standard output, and the rest to standard error.
class Chat {
 public:
  struct Options {
    std::string model;
    std::optional<std::string> system;
    bool saves = true;
    uint64_t cache_bytes = 0;
    ChatFile file;  // that `resumed` came from
    std::optional<Transcript> resumed;
  };

  Chat(const Speaker& speaker, Options options);

  // Reads and answers until the user leaves.
  void converse();
  // One turn. If it throws InputError, the conversation is as it was.
  void say(const std::string& text);

 private:
  struct SlashCommand {
    std::string_view name;
    std::string_view argument;  // in brackets if it may be left out
    std::string_view help;
    void (Chat::*action)(const std::string& argument);
  };
  static std::span<const SlashCommand> slash_commands();

  void handle(const std::string& line);
  void answer(Transcript next, int attempt);
  void adopt(Transcript transcript, const std::filesystem::path& source);
  void keep();

  void set_system(const std::string& text);
  void attach(const std::string& name);
  void retry(const std::string&);
  void undo(const std::string&);
  void save(const std::string& name);
  void load(const std::string& name);
  void clear(const std::string&);
  void print_stats(const std::string&);
  void print_help(const std::string&);
  void leave(const std::string&);

  std::string model_;
  bool saves_;
  Responder responder_;
  ChatFile file_;
  Transcript transcript_;
  std::string attached_;  // follows the next message
  int retries_ = 0;
  bool is_typed_ = false;
  bool left_ = false;
};

}  // namespace ridge::cli
