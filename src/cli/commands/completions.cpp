#include "base/ascii.h"
#include "base/error.h"
#include "cli/manual/declarations.h"

namespace ridge::cli {
namespace {

class CompletionsCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Print the script with which a shell completes commands, flags and models");
    arguments.required("SHELL", shell_, "bash, zsh or fish");
    arguments.examples(
        "  source <(ridge completions bash)\n"
        "  ridge completions fish > ~/.config/fish/completions/ridge.fish");
  }

  int run() override {
    for (const auto& [name, script] :
         {std::pair{"bash", &bash_completions}, {"zsh", &zsh_completions}, {"fish", &fish_completions}}) {
      if (!equal_ignoring_case(shell_, name)) continue;
      fmt::print("{}", script(declarations_of(all_commands())));
      return 0;
    }
    throw UsageError("there are completions for bash, zsh and fish, but not for '{}'", shell_);
  }

 private:
  std::string shell_;
};

}  // namespace

std::unique_ptr<Command> make_completions_command() { return std::make_unique<CompletionsCommand>(); }

}  // namespace ridge::cli
