#include "vgpu/tools/toolkit.h"

#include <unistd.h>

#include <charconv>
#include <cstdlib>
#include <optional>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/text_file.h"
#include "vgpu/tools/nvrtc.h"
#include "vgpu/tools/process.h"

namespace ridge::vgpu::tools {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxMessageBytes = 8000;
// Ends the PTX that NVRTC made, and is followed by its assembler's report as comments.
constexpr std::string_view kNvrtcReport = "\n// NVRTC reported:";

std::vector<fs::path> toolkit_folders() {
  const char* home = std::getenv("CUDA_HOME");
  if (home != nullptr && *home != '\0') return {fs::path(home) / "bin"};
  std::vector<fs::path> folders;
  const char* path = std::getenv("PATH");
  for (std::string_view rest = path != nullptr ? path : ""; !rest.empty();) {
    const std::string_view folder = rest.substr(0, rest.find(':'));
    folders.emplace_back(folder);
    rest.remove_prefix(std::min(folder.size() + 1, rest.size()));
  }
  folders.push_back(fs::path(RIDGE_BUILD_NVCC).parent_path());
  folders.emplace_back("/usr/local/cuda/bin");
  return folders;
}

std::optional<std::string> look_for_program(std::string_view name) {
  for (const fs::path& folder : toolkit_folders()) {
    if (!folder.empty() && access((folder / name).c_str(), X_OK) == 0) return fs::absolute(folder / name);
  }
  return std::nullopt;
}

std::string find_program(std::string_view name) {
  if (const std::optional<std::string> program = look_for_program(name)) return *program;
  const bool has_home = toolkit_folders().size() == 1;
  throw IoError("{} is not {}", name,
                has_home ? "in $CUDA_HOME/bin" : "on PATH or in /usr/local/cuda, and CUDA_HOME is not set");
}

// From Hopper on, the target with an "a" adds the instructions that only this generation has.
std::string architecture_flag(int compute_capability) {
  return fmt::format("-arch=sm_{}{}", compute_capability, compute_capability >= 90 ? "a" : "");
}

// For a string literal of C or PTX.
std::string escaped(std::string_view text) {
  std::string result;
  for (const unsigned char c : text) {
    result += c == '"' || c == '\\' || c < ' ' ? fmt::format("\\{:03o}", c) : std::string(1, static_cast<char>(c));
  }
  return result;
}

// nvcc hands its arguments to a shell of its own, so nothing that users wrote goes on its command line: macros go in
// the copy of the source, and folders are reached through links.
std::string source_to_compile(const fs::path& path, std::string_view source, const CompileOptions& options,
                              std::string_view instance) {
  std::string text = "#line 1 \"--define\"\n";
  for (const std::string& define : options.defines) {
    const size_t equals = define.find('=');
    text += fmt::format("#define {} {}\n", define.substr(0, equals),
                        equals == std::string::npos ? "1" : define.substr(equals + 1));
  }
  text += fmt::format("#line 1 \"{}\"\n{}\n\n", escaped(path.string()), source);
  if (!instance.empty()) text += fmt::format("#line 1 \"--kernel\"\nvoid* ridge_instance = (void*)&{};\n", instance);
  return text;
}

void replace_all(std::string& text, const std::string& from, const std::string& to) {
  for (size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size())) {
    text.replace(at, from.size(), to);
  }
}

std::string shortened(std::string messages) {
  if (messages.size() > kMaxMessageBytes) messages.replace(kMaxMessageBytes, std::string::npos, "\n[...]");
  return messages.erase(messages.find_last_not_of('\n') + 1);
}

// The number just before `unit`, or 0.
int number_before(std::string_view text, std::string_view unit) {
  const size_t end = text.find(unit);
  if (end == std::string_view::npos) return 0;
  int number = 0;
  std::from_chars(text.data() + (text.rfind(' ', end - 1) + 1), text.data() + end, number);
  return number;
}

std::optional<RegisterUse> read_register_use(std::string_view report, const std::string& kernel) {
  const size_t start = report.find("Compiling entry function '" + kernel + "'");
  if (start == std::string_view::npos) return std::nullopt;
  report.remove_prefix(start);
  return RegisterUse{number_before(report, " registers"), number_before(report, " bytes spill stores")};
}

std::string compile_without_toolkit(const fs::path& library, const fs::path& path, std::string_view source,
                                    int compute_capability, const CompileOptions& options, std::string_view instance) {
  const fs::path file = fs::absolute(path);
  std::vector<std::string> flags = {architecture_flag(compute_capability), "-lineinfo", "-std=c++20",
                                    "--ptxas-options=--verbose", "-I" + file.parent_path().string()};
  if (options.fast_math) flags.emplace_back("--use_fast_math");
  for (const std::string& folder : options.include_folders) flags.push_back("-I" + folder);
  NvrtcResult result =
      run_nvrtc(library, file, source_to_compile(file, source, options, {}), flags, std::string(instance));
  if (result.ptx.empty()) throw InputError("{} does not compile:\n{}", path.string(), shortened(result.log));
  replace_all(result.log, "\n", "\n// ");
  return fmt::format("{}{} {}\n", result.ptx, kNvrtcReport, result.log);
}

}  // namespace

std::string compile_to_ptx(const fs::path& path, std::string_view source, int compute_capability,
                           const CompileOptions& options, std::string_view instance) {
  for (const std::string& folder : options.include_folders) {
    if (!fs::is_directory(folder)) throw UsageError("--include: {} is not a folder", folder);
  }
  const char* nvrtc = std::getenv("RIDGE_NVRTC");
  if (nvrtc != nullptr && *nvrtc != '\0' && !look_for_program("nvcc")) {
    return compile_without_toolkit(nvrtc, path, source, compute_capability, options, instance);
  }
  const ScratchFolder scratch;
  const fs::path copy = scratch.path() / "source.cu";
  const fs::path output = scratch.path() / "source.ptx";
  write_file_atomically(copy, source_to_compile(path.filename(), source, options, instance));
  std::vector<std::string> command = {find_program("nvcc"), architecture_flag(compute_capability), "-ptx", "-lineinfo"};
  command.insert(command.end(),
                 {"-std=c++20", "--expt-relaxed-constexpr", "--extended-lambda", "-I.", copy, "-o", output});
  if (options.fast_math) command.emplace_back("--use_fast_math");
  std::vector<fs::path> links;
  for (const std::string& folder : options.include_folders) {
    links.push_back(scratch.path() / fmt::format("{}-include", links.size()));
    fs::create_directory_symlink(fs::absolute(folder), links.back());
    command.push_back("-I" + links.back().string());
  }

  const ProgramResult result = run_program(command, fs::absolute(path).parent_path());
  std::string text = result.succeeded ? read_file(output) : result.output;
  for (size_t i = 0; i < links.size(); ++i) replace_all(text, links[i], escaped(options.include_folders[i]));
  if (result.succeeded) {
    replace_all(text, "\\\"", escaped("\""));  // nvcc writes a quote in a path in a way that ptxas cannot read
    return text;
  }
  replace_all(text, copy, path);
  throw InputError("{} does not compile:\n{}", path.string(), shortened(text));
}

RegisterUse count_registers(std::string_view ptx, const std::string& kernel, int compute_capability) {
  if (const size_t report = ptx.rfind(kNvrtcReport); report != std::string_view::npos) {
    if (const std::optional<RegisterUse> use = read_register_use(ptx.substr(report), kernel)) return *use;
  }
  const std::string ptxas = find_program("ptxas");
  const ScratchFolder scratch;
  write_file_atomically(scratch.path() / "kernel.ptx", ptx);
  const ProgramResult result = run_program(
      {ptxas, architecture_flag(compute_capability), "--verbose", "--entry=" + kernel, "kernel.ptx"}, scratch.path());
  const std::optional<RegisterUse> use = read_register_use(result.output, kernel);
  if (!result.succeeded || !use) throw InputError("{}", shortened(result.output));
  return *use;
}

std::string assemble(std::string_view ptx, int compute_capability) {
  const std::string ptxas = find_program("ptxas");
  const ScratchFolder scratch;
  write_file_atomically(scratch.path() / "module.ptx", ptx);
  const ProgramResult result =
      run_program({ptxas, architecture_flag(compute_capability), "module.ptx", "-o", "module.cubin"}, scratch.path());
  if (!result.succeeded) throw InputError("ptxas refuses the kernel:\n{}", shortened(result.output));
  return read_file(scratch.path() / "module.cubin");
}

}  // namespace ridge::vgpu::tools
