#include "vgpu/tools/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/text_file.h"

namespace ridge::vgpu::tools {

ProgramResult run_program(const std::vector<std::string>& command, const std::filesystem::path& folder) {
  const ScratchFolder scratch;
  const std::filesystem::path log = scratch.path() / "output";
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& argument : command) arguments.push_back(const_cast<char*>(argument.c_str()));
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log.c_str(), O_WRONLY | O_CREAT, S_IRUSR | S_IWUSR);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  pid_t child = 0;
  const int error = posix_spawn(&child, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw IoError("cannot run {}: {}", command[0], std::strerror(error));

  int status = 0;
  if (waitpid(child, &status, 0) < 0) {
    if (errno != EINTR) throw IoError("cannot wait for {}: {}", command[0], std::strerror(errno));
    kill(child, SIGTERM);
    waitpid(child, &status, 0);
    throw Interrupted();
  }
  return {.succeeded = WIFEXITED(status) && WEXITSTATUS(status) == 0, .output = read_file(log)};
}

}  // namespace ridge::vgpu::tools
