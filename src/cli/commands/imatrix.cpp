#include <algorithm>

#include "base/atomic_file.h"
#include "base/error.h"
#include "base/text_file.h"
#include "cli/dispatch.h"
#include "cli/engine_arguments.h"
#include "cli/hub_terminal.h"
#include "cli/model_argument.h"
#include "format/outline.h"
#include "models/convert/quantize.h"
#include "perf/importance.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::cli {
namespace {

namespace fs = std::filesystem;

constexpr int kChunkTokens = 512;

class ImatrixCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Compute an importance matrix from a text, for quantize --imatrix");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    arguments.required("-f,--file", file_, "A text like what the model will read; - is standard input");
    arguments.option("-o,--output", output_, "A GGUF, or llama.cpp's older format for .dat (default: imatrix.gguf)");
    arguments.option("--chunks", options_.max_chunks, "Read only the first chunks");
    arguments.flag("--parse-special", parse_special_, "Let the text of a control token become that token");
    engine_.declare(arguments, "Tokens in a chunk (default: 512)");
    arguments.flag("--json", json_, "Print the path and the counts as JSON");
    arguments.examples(
        "  ridge imatrix model-bf16.gguf --file text.txt -o imatrix.gguf\n"
        "  ridge quantize model-bf16.gguf model-q4.gguf Q4_K_M --imatrix imatrix.gguf");
  }

  int run() override {
    if (options_.max_chunks < -1) throw UsageError("--chunks takes 1 or more, not {}", options_.max_chunks);
    const std::string text = read_text_file(file_);
    const models::Model model = model_.load_any();
    check_output(model.file);
    const text::Tokenizer tokenizer = text::Tokenizer::load(model.file);
    const std::vector<text::Token> tokens = tokenizer.encode(text, {.parse_special = parse_special_});
    if (const auto added = tokenizer.encode(""); !added.empty() && added[0] == tokenizer.bos()) options_.bos = added[0];
    engine::LoadOptions load = engine_.options();
    if (load.context == 0) load.context = std::min(kChunkTokens, model.trained_context);
    options_.loaded = print_placement;
    models::Importance importance = perf::measure_importance(model, load, tokens, options_);
    importance.datasets = {fs::path(file_).filename()};
    models::write_importance(importance, output_);
    report(importance);
    return 0;
  }

 private:
  // Before the long part.
  void check_output(const format::ModelFile& model) const {
    // With --quant, `model` is a copy of what the user named.
    std::vector<fs::path> inputs = models::input_files(format::open_outline(resolve_model(model_.name())));
    inputs.insert(inputs.end(), model.files().begin(), model.files().end());
    for (const models::AdapterChoice& adapter : model_.adapters()) inputs.push_back(adapter.path);
    inputs.emplace_back(file_);
    for (const fs::path& input : inputs) {
      if (std::error_code absent; fs::equivalent(input, output_, absent)) {
        throw InputError("writing {} would overwrite the input. Choose another name", output_);
      }
    }
    const AtomicFile writable(output_);
  }

  void report(const models::Importance& importance) const {
    int64_t unseen = 0;
    for (const auto& [name, entry] : importance.entries) unseen += std::ranges::count(entry.counts, 0.F);
    clear_progress();
    if (unseen > 0)
      fmt::print(stderr, "note: {} matrices of experts saw no token; a longer text may reach them\n", unseen);
    fmt::print(stderr, "Wrote {}: {} tensors, from {} chunks of {} tokens\n", output_, importance.entries.size(),
               importance.chunks, importance.chunk_tokens);
    if (!json_) return;
    fmt::print("{{\"path\": {}, \"tensors\": {}, \"chunks\": {}}}\n", json_string(output_), importance.entries.size(),
               importance.chunks);
  }

  ModelArgument model_;
  EngineArguments engine_;
  perf::ImportanceOptions options_;
  std::string file_;
  std::string output_ = "imatrix.gguf";
  bool parse_special_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_imatrix_command() { return std::make_unique<ImatrixCommand>(); }

}  // namespace ridge::cli
