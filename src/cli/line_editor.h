#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace ridge::cli {

// Reads what is typed at a terminal. The prompt and the echo go to standard error. If that is a terminal too, the
// arrow keys edit the line and recall earlier ones.
class LineEditor {
 public:
  // The lines are kept in `history_file`, unless that is empty.
  explicit LineEditor(const std::filesystem::path& history_file);
  ~LineEditor();

  // One message. A paste, Alt-Enter, a final backslash and a pair of """ give it several lines. Ctrl-C empties it.
  // Nothing at the end of input, after SIGTERM, or after Ctrl-C with nothing typed.
  std::optional<std::string> read();

 private:
  class Libedit;

  std::optional<std::string> read_line(const char* prompt);

  std::unique_ptr<Libedit> libedit_;
};

}  // namespace ridge::cli
