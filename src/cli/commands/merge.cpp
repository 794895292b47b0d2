#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/hub_terminal.h"
#include "cli/model_argument.h"
#include "format/gguf_split.h"

namespace ridge::cli {
namespace {

class MergeCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Join the shards of a GGUF into one file");
    model_.declare(arguments);
    arguments.option("OUT", output_, "The GGUF file to write");
    arguments.flag("--json", json_, "Print the path and size as JSON");
    arguments.examples("  ridge merge model-00001-of-00003.gguf model.gguf");
  }

  int run() override {
    model_.shift_positional(output_);
    if (!output_) throw UsageError("merge takes any one shard, and OUT.gguf");
    if (!model_.quant().empty()) throw UsageError("merge takes no --quant; 'ridge quantize' reads shards too");
    format::merge_gguf(model_.resolve(), *output_, terminal_progress());
    clear_progress();
    const uint64_t bytes = std::filesystem::file_size(*output_);
    fmt::print(stderr, "Wrote {} ({})\n", *output_, hub::size_text(bytes));
    if (json_) fmt::print("{{\"path\": {}, \"bytes\": {}}}\n", json_string(*output_), bytes);
    return 0;
  }

 private:
  ModelArgument model_;
  std::optional<std::string> output_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_merge_command() { return std::make_unique<MergeCommand>(); }

}  // namespace ridge::cli
