#include "models/convert/quantize.h"

#include <chrono>

#include "base/elapsed.h"
#include "base/error.h"
#include "cli/command.h"
#include "cli/hub_terminal.h"
#include "cli/model_argument.h"
#include "format/outline.h"
#include "format/summary.h"

namespace ridge::cli {
namespace {

class QuantizeCommand : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Write a float model as a GGUF of another type");
    model_.declare(arguments);
    arguments.option("OUT", output_, "The GGUF file to write");
    arguments.option("TYPE", type_, "One of " + models::mix_names());
    arguments.option("--imatrix", imatrix_, "An importance matrix, from 'ridge imatrix' or llama-imatrix");
    arguments.option("-t,--threads", threads_, "Threads to use (default: every core available)");
    arguments.flag("--json", json_, "Print the path, type and size as JSON");
    arguments.examples(
        "  ridge quantize hf:HuggingFaceTB/SmolLM2-135M-Instruct smollm.gguf Q4_K_M\n"
        "  ridge quantize model-bf16.gguf model-q8_0.gguf Q8_0");
  }

  int run() override {
    shift_positionals();
    if (!output_ || !type_) throw UsageError("quantize takes MODEL OUT.gguf TYPE; --help lists the types");
    const models::Mix& mix = models::find_mix(*type_);
    ThreadPool pool(threads_.value_or(default_thread_count()));
    if (!model_.quant().empty()) refuse_to_overwrite_original();
    const format::ModelFile source = format::ModelFile::open(model_.resolve());
    const std::optional<models::Importance> importance = read_importance();
    const auto start = std::chrono::steady_clock::now();
    models::quantize(source, *output_, mix, pool, terminal_progress(), importance ? &*importance : nullptr);
    const double elapsed = seconds_since(start);

    const format::ModelFile result = format::ModelFile::open(*output_);
    fmt::print(stderr, "Wrote {} in {:.1f} s: {}\n", *output_, elapsed, format::describe_size(result));
    for (const format::TypeShare& share : format::type_shares(result)) {
      fmt::print(stderr, "  {}\n", format::describe(share));
    }
    if (json_) {
      fmt::print("{{\"path\": {}, \"mix\": \"{}\", \"bytes\": {}}}\n", json_string(*output_), mix.name,
                 std::filesystem::file_size(*output_));
    }
    return 0;
  }

 private:
  // With --quant, models::quantize sees only a copy of what the user named.
  void refuse_to_overwrite_original() const {
    for (const auto& input : models::input_files(format::open_outline(resolve_model(model_.name())))) {
      if (std::error_code absent; std::filesystem::equivalent(input, *output_, absent)) {
        throw InputError("writing {} would overwrite the input. Choose another name", *output_);
      }
    }
  }

  std::optional<models::Importance> read_importance() const {
    if (!imatrix_) return std::nullopt;
    if (std::error_code absent; std::filesystem::equivalent(*imatrix_, *output_, absent)) {
      throw InputError("writing {} would overwrite the importance matrix. Choose another name", *output_);
    }
    return models::read_importance(*imatrix_);
  }

  // After -m, OUT was taken for MODEL, and TYPE for OUT.
  void shift_positionals() {
    if (type_) return;
    model_.shift_positional(type_);
    if (type_) output_.swap(type_);
  }

  ModelArgument model_;
  std::optional<std::string> output_;
  std::optional<std::string> type_;
  std::optional<std::string> imatrix_;
  std::optional<int> threads_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_quantize_command() { return std::make_unique<QuantizeCommand>(); }

}  // namespace ridge::cli
