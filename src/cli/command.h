#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/progress.h"

namespace CLI {
class App;
}

namespace ridge::cli {

// Declares a command's arguments. It keeps CLI11, which compiles slowly, in one source file.
// `names` is as CLI11 takes it: "-n,--tokens" for an option, and "MODEL" for a positional argument.
class Arguments {
 public:
  explicit Arguments(CLI::App& app) : app_(app) {}

  void summary(const std::string& text);
  void examples(const std::string& text);
  void flag(const std::string& names, bool& target, const std::string& help);
  void required(const std::string& names, std::string& target, const std::string& help);

  // T is std::string, int, int64_t, uint64_t, float or double. A target keeps its value if the option is absent.
  template <class T>
  void option(const std::string& names, T& target, const std::string& help) {
    add(names, help, Repeat::kOnce, [&target, names](const std::string& text) { parse(names, text, target); });
  }
  template <class T>
  void option(const std::string& names, std::optional<T>& target, const std::string& help) {
    add(names, help, Repeat::kOnce,
        [&target, names](const std::string& text) { parse(names, text, target.emplace()); });
  }
  // Appends each use of the option, whole.
  void repeated(const std::string& names, std::vector<std::string>& target, const std::string& help);
  // Appends each item of each use: "-p 512,4096".
  template <class T>
  void list(const std::string& names, std::vector<T>& target, const std::string& help) {
    add(names, help, Repeat::kCommaList,
        [&target, names](const std::string& text) { parse(names, text, target.emplace_back()); });
  }

 private:
  enum class Repeat { kOnce, kEachUse, kCommaList };

  void add(const std::string& names, const std::string& help, Repeat repeat,
           const std::function<void(const std::string&)>& store);
  static void parse(const std::string& names, const std::string& text, std::string& value);
  template <class T>
  static void parse(const std::string& names, const std::string& text, T& value);

  CLI::App& app_;
};

// commands/NAME.cpp defines `std::unique_ptr<Command> make_NAME_command()`, and the build lists it.
class Command {
 public:
  virtual ~Command() = default;
  virtual void declare(Arguments& arguments) = 0;
  // Returns the exit status. main() reports what it throws.
  virtual int run() = 0;
};

// Whether Ctrl-C or SIGTERM has arrived. A second one ends the process at once.
bool interrupt_requested();
// Forgets a Ctrl-C, as a chat does when it has ended one reply. SIGTERM stays.
void clear_interrupt();

// Writes to standard output at once. Throws IoError if that fails, as it does when a pipe has closed.
void write_output(std::string_view text);

// Draws a bar on standard error if that is a terminal, and throws Interrupted after Ctrl-C.
Progress terminal_progress();

}  // namespace ridge::cli
