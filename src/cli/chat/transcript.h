#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace ridge::cli {

inline constexpr int64_t kMaxTranscriptBytes = 64 << 20;

struct Turn {
  std::string user;
  std::string reasoning;
  std::string assistant;
};

// A conversation as it is saved. docs/chat.md describes the file.
struct Transcript {
  std::string model;  // as it was typed
  std::optional<std::string> system;
  std::vector<Turn> turns;
  size_t dropped_turns = 0;  // the first ones, which the model no longer sees
  int context = 0;           // that they did not fit
};

// Throws IoError, or InputError that names the file and what is wrong with it.
Transcript read_transcript(const std::filesystem::path& path);
// Whole or not at all. Throws IoError.
void write_transcript(const std::filesystem::path& path, const Transcript& transcript);

// The chat-completions request for a reply to the last turn, from turn `first` on.
std::string chat_request(const Transcript& transcript, size_t first);

}  // namespace ridge::cli
