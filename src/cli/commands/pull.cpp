#include "base/error.h"
#include "cli/hub_terminal.h"
#include "cli/model_argument.h"

namespace ridge::cli {
namespace {

class Pull : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Download or update a model from Hugging Face or Ollama's registry, and print its path");
    arguments.examples(
        "ridge pull hf:HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "ridge pull hf:Qwen/Qwen3-8B-GGUF:Q8_0\n"
        "ridge pull ollama:llama3.2:3b");
    model_.declare(arguments);
    arguments.flag("--json", json_, "Print the name, path and size as JSON");
  }

  int run() override {
    const hub::ModelName name = require_hub_name(model_.name());
    const hub::Settings settings = hub::Settings::from_environment();
    hub::CachedModel model = (settings.offline ? hub::obtain : hub::pull)(settings, name, terminal_observer());
    model.path = resolve_model(model.path, model_.quant());
    fmt::print("{}\n", json_ ? model_json(model) : model.path.string());
    return 0;
  }

 private:
  ModelArgument model_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_pull_command() { return std::make_unique<Pull>(); }

}  // namespace ridge::cli
