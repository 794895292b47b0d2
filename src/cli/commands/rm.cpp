#include <map>

#include "base/error.h"
#include "cli/command.h"
#include "cli/hub_terminal.h"
#include "hub/ollama.h"
#include "models/convert/cache.h"

namespace ridge::cli {
namespace {

namespace fs = std::filesystem;

// These return the bytes freed.
uint64_t remove_file(const fs::path& path) {
  const uint64_t bytes = fs::file_size(path);
  fs::remove(path);
  return bytes;
}

uint64_t remove_named(const hub::Settings& settings, const hub::ModelName& name) {
  if (name.origin == hub::Origin::kHuggingFace) {
    const std::string root = settings.cache;
    const std::optional<uint64_t> freed = hub::RepositoryCache(root, name.repository).remove(name.variant);
    if (!freed) throw InputError("{} is not in {}; 'ridge list' shows what is", name.text(), root);
    fmt::print(stderr, "note: Hugging Face's libraries share {}, so it is gone for them too\n", root);
    return *freed;
  }
  const bool is_ollamas = name.origin == hub::Origin::kOllama;
  if (const std::optional<uint64_t> freed = is_ollamas ? hub::remove_ollama(settings, name) : std::nullopt)
    return *freed;
  const std::optional<hub::CachedModel> held = hub::find_held(settings, name);
  if (!held) throw InputError("{} is not on this machine; 'ridge list' shows what is", name.text());
  throw InputError("{} belongs to {}, so Ridge leaves it alone. {}", name.text(), is_ollamas ? "Ollama" : "LM Studio",
                   is_ollamas ? fmt::format("'ollama rm {}:{}' removes it", name.repository, name.variant)
                              : "It is " + held->path.string());
}

uint64_t remove_with_copies(const hub::ModelName& name) {
  const hub::Settings settings = hub::Settings::from_environment();
  std::map<fs::path, fs::path> sources;
  for (const hub::CachedModel& model : hub::list_models(settings)) {
    for (const fs::path& copy : models::quantized_copies(model.path)) sources[copy] = model.path;
  }
  uint64_t freed = remove_named(settings, name);
  for (const auto& [copy, source] : sources) {
    if (!fs::exists(source)) freed += remove_file(copy);
  }
  return freed;
}

uint64_t remove_model(const std::string& model) {
  for (const fs::path& copy : models::quantized_copies()) {
    if (std::error_code absent; fs::equivalent(copy, model, absent)) return remove_file(copy);
  }
  return remove_with_copies(require_hub_name(model));
}

class Remove : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Remove a downloaded model with its quantized copies, or one such copy");
    arguments.examples(
        "ridge rm hf:Qwen/Qwen3-8B-GGUF:Q8_0\n"
        "ridge rm hf:Qwen/Qwen3-8B-GGUF");
    arguments.required("MODEL", model_, "A name that 'ridge list' shows; without :QUANT, the whole repository");
    arguments.flag("--json", json_, "Print the bytes freed as JSON");
  }

  int run() override {
    const uint64_t freed = remove_model(model_);
    if (json_) {
      fmt::print("{{\"freed_bytes\": {}}}\n", freed);
    } else {
      fmt::print("Removed {} and freed {}\n", model_, hub::size_text(freed));
    }
    return 0;
  }

 private:
  std::string model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_rm_command() { return std::make_unique<Remove>(); }

}  // namespace ridge::cli
