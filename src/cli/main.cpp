#include <cerrno>
#include <cstdio>
#include <cstring>
#include <new>

#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/manual/declarations.h"

namespace ridge::cli {

#define RIDGE_COMMAND(name) std::unique_ptr<Command> make_##name##_command();
#include "command_list.inc"
#undef RIDGE_COMMAND

std::vector<NamedCommand> all_commands() {
  std::vector<NamedCommand> commands;
#define RIDGE_COMMAND(name) commands.push_back({#name, make_##name##_command()});
#include "command_list.inc"
#undef RIDGE_COMMAND
  return commands;
}

namespace {

int report(const char* message, int status) {
  clear_progress();
  std::fprintf(stderr, "ridge: %s\n", message);
  return status;
}

}  // namespace
}  // namespace ridge::cli

int main(int argc, char** argv) {
  using namespace ridge::cli;
  install_signal_handlers();
  try {
    const int status = dispatch(all_commands(), argc, argv);
    if (std::fflush(stdout) != 0) throw ridge::IoError("cannot write the output: {}", std::strerror(errno));
    return status;
  } catch (const ridge::UsageError& error) {
    return report(error.what(), kExitUsage);
  } catch (const std::bad_alloc&) {
    return report("out of memory", kExitFailure);
  } catch (const std::exception& error) {
    // A signal makes a blocking call fail, and that failure is not the cause.
    return report(interrupt_requested() ? ridge::Interrupted().what() : error.what(), kExitFailure);
  }
}
