#pragma once

#include <string>
#include <vector>

#include "cli/dispatch.h"

// What the commands declare, as data, and the texts that are made from it.
namespace ridge::cli {

struct DeclaredArgument {
  std::vector<std::string> names;  // "-n" and "--tokens", or "MODEL"
  std::string value;               // such as "VALUE"; empty if it takes none
  std::string help;
  bool repeats = false;
};

struct DeclaredCommand {
  std::string name;
  std::string summary;
  std::string examples;  // indented lines
  std::vector<DeclaredArgument> positionals;
  std::vector<DeclaredArgument> flags;

  bool takes_model() const { return !positionals.empty() && positionals[0].names[0] == "MODEL"; }
};

struct Declarations {
  DeclaredCommand program;
  std::vector<DeclaredCommand> commands;
};

std::vector<NamedCommand> all_commands();
Declarations declarations_of(const std::vector<NamedCommand>& commands);

std::string bash_completions(const Declarations& declared);
std::string zsh_completions(const Declarations& declared);
std::string fish_completions(const Declarations& declared);

// In roff, with the man macros.
std::string program_man_page(const Declarations& declared);
std::string command_man_page(const DeclaredCommand& command);

}  // namespace ridge::cli
