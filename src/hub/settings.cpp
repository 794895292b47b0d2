#include "hub/settings.h"

#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/ascii.h"
#include "base/text_file.h"
#include "hub/lm_studio.h"

namespace ridge::hub {
namespace {

namespace fs = std::filesystem;

// The first of the variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names, const std::string& fallback = "") {
  for (const char* name : names) {
    const char* value = std::getenv(name);
    if (value != nullptr && *value != '\0') return value;
  }
  return fallback;
}

std::string home_folder() {
  if (std::string home = variable({"HOME"}); !home.empty()) return home;
  const passwd* user = getpwuid(getuid());
  return user != nullptr ? user->pw_dir : ".";
}

fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  const std::string path = variable(names, fallback);
  return path == "~" || path.starts_with("~/") ? home_folder() + path.substr(1) : path;
}

std::string trimmed(std::string text, const char* characters) {
  text.erase(text.find_last_not_of(characters) + 1);
  return text.erase(0, text.find_first_not_of(characters));
}

std::string find_token(const fs::path& home) {
  constexpr int64_t kMaxFileBytes = 1 << 16;
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  if (token.empty() && access(file.c_str(), R_OK) == 0) token = read_text_file(file, kMaxFileBytes);
  return trimmed(token, " \t\r\n");
}

bool is_on(std::string_view value) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"1", "on", "yes", "true"},
                             [&](std::string_view word) { return equal_ignoring_case(value, word); });
}

void find_other_stores(Settings& settings) {
  settings.ollama_cache =
      path_variable({"RIDGE_OLLAMA_CACHE"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "ridge/ollama");
  settings.ollama_stores = {path_variable({"OLLAMA_MODELS"}, "~/.ollama/models")};
  // Ollama's installer runs it as a user of its own.
  if (variable({"OLLAMA_MODELS"}).empty()) settings.ollama_stores.emplace_back("/usr/share/ollama/.ollama/models");
  settings.ollama_registry = trimmed(variable({"RIDGE_OLLAMA_REGISTRY"}), "/ ");
  settings.lm_studio = path_variable({"RIDGE_LMSTUDIO_MODELS"}, lm_studio_folder(home_folder()));
}

}  // namespace

Settings Settings::from_environment() {
  const fs::path home = path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  Settings settings{.cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
                    .endpoint = trimmed(variable({"HF_ENDPOINT"}, "https://huggingface.co"), "/ "),
                    .token = find_token(home),
                    .offline = is_on(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"})),
                    .certificate_file = variable({"CURL_CA_BUNDLE", "SSL_CERT_FILE"})};
  constexpr long kMaxTimeout = 86'400;
  const long seconds = std::strtol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10);
  if (seconds > 0) settings.stall_timeout = std::chrono::seconds(std::min(seconds, kMaxTimeout));
  find_other_stores(settings);
  return settings;
}

}  // namespace ridge::hub
