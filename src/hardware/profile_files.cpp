// Where profiles are kept: in users' files, in the cache, and in the executable.

#include <cctype>
#include <fstream>

#include "base/cache_folder.h"
#include "base/error.h"
#include "base/text_file.h"
#include "hardware/profile.h"

namespace ridge::hardware {
namespace {

constexpr int64_t kMaxProfileBytes = 256 << 10;

constexpr std::string_view kH100 =
#include "h100-sxm.json.inc"
    ;
constexpr std::string_view kH200 =
#include "h200.json.inc"
    ;

// Lower-case letters and digits, with a hyphen for each run of anything else.
std::string file_stem(std::string_view key) {
  std::string stem;
  for (const unsigned char c : key) {
    if (std::isalnum(c) != 0) {
      stem += static_cast<char>(std::tolower(c));
    } else if (!stem.ends_with('-')) {
      stem += '-';
    }
  }
  return stem;
}

}  // namespace

Profile load_profile(const std::filesystem::path& path) {
  return parse_profile(read_text_file(path, kMaxProfileBytes), path.string());
}

std::optional<Profile> built_in_profile(std::string_view id) {
  if (id == "h100-sxm") return parse_profile(kH100, id);
  if (id == "h200") return parse_profile(kH200, id);
  return std::nullopt;
}

std::string processor_name() {
  std::ifstream file("/proc/cpuinfo");
  std::string name = "CPU";
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    if (line.starts_with("model name")) return line.substr(colon + 2);
    // An Arm core has only the numbers of its maker and its design.
    if (line.starts_with("CPU implementer")) name = "Arm CPU " + line.substr(colon + 2);
    if (line.starts_with("CPU part")) return name + " " + line.substr(colon + 2);
  }
  return name;
}

std::string cpu_key(std::string_view kernels, int threads) {
  return fmt::format("cpu {} {} {}", processor_name(), kernels, threads);
}

std::filesystem::path stored_profile_path(std::string_view key) {
  const std::filesystem::path folder = user_cache_folder();
  return key.empty() || folder.empty() ? "" : folder / "ridge/profiles" / (file_stem(key) + ".json");
}

StoredProfile stored_profile(std::string_view key) {
  const std::filesystem::path path = stored_profile_path(key);
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return {};
  try {
    Profile profile = load_profile(path);
    if (profile.card.warnings.empty()) return {std::move(profile)};
    return {.problem = fmt::format("{} has a warning: {}", path.string(), profile.card.warnings.front())};
  } catch (const Error& error) {
    return {.problem = error.what()};
  }
}

}  // namespace ridge::hardware
