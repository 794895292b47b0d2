#include "base/ascii.h"
#include "base/error.h"
#include "cli/descriptors.h"
#include "cli/dispatch.h"
#include "cli/hub_terminal.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "format/gguf_split.h"

namespace ridge::cli {
namespace {

constexpr int kDefaultShardTensors = 128;

class SplitCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Cut a GGUF into shards, and print their paths");
    model_.declare(arguments);
    arguments.option("OUT", prefix_, "The shards are OUT-00001-of-0000N.gguf and so on");
    arguments.option("--max-size,--split-max-size", size_, "The most bytes of tensors in a shard, such as 4GB");
    arguments.option("--max-tensors,--split-max-tensors", tensors_, "The most tensors in a shard (default: 128)");
    arguments.flag("--json", json_, "Print the paths as a JSON list");
    arguments.examples("  ridge split model.gguf shards/model --max-size 4GB");
  }

  int run() override {
    model_.shift_positional(prefix_);
    if (!prefix_ || prefix_->empty()) throw UsageError("split takes MODEL OUT");
    if (!model_.quant().empty()) throw UsageError("split takes no --quant; run 'ridge quantize' first");
    format::ShardLimits limits;
    if (size_) limits.bytes = parse_size("--max-size", *size_);
    if (tensors_ || !size_)
      limits.tensors = in_range("--max-tensors", tensors_.value_or(kDefaultShardTensors), 1, INT32_MAX);
    std::filesystem::path prefix = *prefix_;
    if (!prefix.has_filename()) throw UsageError("OUT starts the shards' names, as {}model does", *prefix_);
    if (equal_ignoring_case(prefix.extension().string(), ".gguf")) prefix.replace_extension();
    allow_more_descriptors();
    const auto shards = format::split_gguf(model_.resolve(), prefix, limits, terminal_progress());
    clear_progress();
    std::string items;
    for (const std::filesystem::path& shard : shards) {
      items += json_ ? (items.empty() ? "" : ", ") + json_string(shard) : shard.string() + "\n";
    }
    fmt::print("{}", json_ ? "[" + items + "]\n" : items);
    return 0;
  }

 private:
  ModelArgument model_;
  std::optional<std::string> prefix_;
  std::optional<std::string> size_;
  std::optional<int> tensors_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_split_command() { return std::make_unique<SplitCommand>(); }

}  // namespace ridge::cli
