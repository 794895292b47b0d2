#include <algorithm>

#include "base/atomic_file.h"
#include "base/error.h"
#include "cli/manual/declarations.h"

namespace ridge::cli {
namespace {

void write_man_pages(const Declarations& declared, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw IoError("cannot make the folder {}: {}", folder.string(), error.message());
  write_file_atomically(folder / "ridge.1", program_man_page(declared));
  for (const DeclaredCommand& command : declared.commands) {
    write_file_atomically(folder / ("ridge-" + command.name + ".1"), command_man_page(command));
  }
  fmt::print(stderr, "Wrote {} pages to {}\n", declared.commands.size() + 1, folder.string());
}

class ManCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Print a man page, or write them all");
    arguments.option("COMMAND", name_, "The command whose page to print (default: the page of ridge itself)");
    arguments.option("-o,--output", folder_, "Write every page into this folder instead");
    arguments.examples("  ridge man run | man -l -\n  ridge man -o ~/.local/share/man/man1");
  }

  int run() override {
    if (name_ && folder_) throw UsageError("-o writes every page, so it takes no COMMAND");
    const Declarations declared = declarations_of(all_commands());
    if (folder_) {
      write_man_pages(declared, *folder_);
    } else if (name_) {
      const auto command = std::ranges::find(declared.commands, *name_, &DeclaredCommand::name);
      if (command == declared.commands.end()) throw UsageError("there is no command '{}'; --help lists them", *name_);
      fmt::print("{}", command_man_page(*command));
    } else {
      fmt::print("{}", program_man_page(declared));
    }
    return 0;
  }

 private:
  std::optional<std::string> name_;
  std::optional<std::string> folder_;
};

}  // namespace

std::unique_ptr<Command> make_man_command() { return std::make_unique<ManCommand>(); }

}  // namespace ridge::cli
