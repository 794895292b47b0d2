#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

namespace ridge::hub {

struct Settings {
  // From the variables that huggingface_hub reads, with its defaults.
  static Settings from_environment();

  std::filesystem::path cache;
  std::string endpoint;  // without a last slash
  std::string token;
  bool offline = false;
  std::string certificate_file;  // empty for the system's
  // How long a connection may stay silent.
  std::chrono::seconds stall_timeout{30};
  std::string access_advice;  // what to say when the endpoint refuses access; empty for the hub's

  std::filesystem::path ollama_cache;                // Ridge's own store
  std::vector<std::filesystem::path> ollama_stores;  // Ollama's
  std::string ollama_registry;                       // a mirror of Ollama's registry, or empty
  std::filesystem::path lm_studio;
};

}  // namespace ridge::hub
