#include "base/error.h"
#include "cli/command.h"
#include "cli/hub_terminal.h"
#include "models/convert/cache.h"

namespace ridge::cli {
namespace {

void print_json(const std::vector<hub::CachedModel>& models) {
  std::string items;
  for (const hub::CachedModel& model : models) items += (items.empty() ? "" : ",\n ") + model_json(model);
  fmt::print("[{}]\n", items);
}

void print_table(const std::vector<hub::CachedModel>& models) {
  size_t width = 0;
  for (const hub::CachedModel& model : models) width = std::max(width, model.name.text().size());
  for (const hub::CachedModel& model : models) {
    fmt::print("{:<{}}  {:>8}  {}\n", model.name.text(), width, hub::size_text(model.bytes),
               model.name.variant.empty() ? "safetensors" : "GGUF");
  }
}

void print_copies(bool json) {
  std::string items;
  for (const std::filesystem::path& copy : models::quantized_copies()) {
    const uint64_t bytes = std::filesystem::file_size(copy);
    if (!json) fmt::print("{}  {:>8}\n", copy.string(), hub::size_text(bytes));
    items += fmt::format(R"({0}{{"name": {1}, "path": {1}, "bytes": {2}}})", items.empty() ? "" : ",\n ",
                         json_string(copy), bytes);
  }
  if (json) fmt::print("[{}]\n", items);
}

void mention_copies() {
  uint64_t bytes = 0;
  for (const std::filesystem::path& copy : models::quantized_copies()) bytes += std::filesystem::file_size(copy);
  if (bytes == 0) return;
  std::fflush(stdout);
  fmt::print(stderr, "Copies made by --quant take {}; 'ridge list --quantized' shows them\n", hub::size_text(bytes));
}

class List : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("List the models that Hugging Face's cache, Ollama, LM Studio and Ridge hold");
    arguments.flag("--quantized", quantized_, "List the copies that --quant made instead");
    arguments.flag("--json", json_, "Print a JSON list of names, paths and sizes");
    arguments.examples("  ridge list\n  ridge list --quantized --json");
  }

  int run() override {
    if (quantized_) {
      print_copies(json_);
      return 0;
    }
    const hub::Settings settings = hub::Settings::from_environment();
    const std::vector<hub::CachedModel> models = hub::list_models(settings);
    (json_ ? print_json : print_table)(models);
    if (models.empty() && !json_) {
      fmt::print(stderr, "No models are in {}; 'ridge pull hf:OWNER/REPO' downloads one\n", settings.cache.string());
    }
    if (!json_) mention_copies();
    return 0;
  }

 private:
  bool quantized_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_list_command() { return std::make_unique<List>(); }

}  // namespace ridge::cli
