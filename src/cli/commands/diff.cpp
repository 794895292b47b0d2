#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/command.h"
#include "cli/dispatch.h"
#include "perf/dump.h"

namespace ridge::cli {
namespace {

std::string describe(const perf::NodeDifference& node) {
  return fmt::format("step {}, {}: relative error {:.3g} ({})\n", node.step, node.name, node.relative_error,
                     node.detail);
}

nlohmann::ordered_json to_json(const perf::NodeDifference& node) {
  return {{"step", node.step}, {"node", node.name}, {"relative_error", node.relative_error}, {"detail", node.detail}};
}

class DiffCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Name the first node at which two dumps differ");
    arguments.required("A", a_, "A folder that `ridge run --dump` wrote");
    arguments.required("B", b_, "Another");
    arguments.option("--tolerance", tolerance_, "The largest |A - B| / |A| that counts as equal (default: 0)");
    arguments.flag("--all", all_, "List every node's error");
    arguments.flag("--json", json_, "Print the result as JSON");
    arguments.examples(
        "  ridge run model.gguf Hi -n 2 --temp 0 --device reference --dump a\n"
        "  ridge run model.gguf Hi -n 2 --temp 0 --dump b\n"
        "  ridge diff a b --tolerance 0.05");
  }

  int run() override {
    if (tolerance_ < 0) throw UsageError("--tolerance takes 0 or more, not {}", tolerance_);
    const perf::DumpComparison result = perf::compare_dumps(a_, b_);
    const auto found = std::ranges::find_if(result.nodes, [&](const auto& n) { return n.relative_error > tolerance_; });
    const perf::NodeDifference* first = found != result.nodes.end() ? &*found : nullptr;
    const bool same = first == nullptr && result.steps_a == result.steps_b;
    write_output(json_ ? as_json(result, first, same) : as_text(result, first));
    return same ? 0 : kExitFailure;
  }

 private:
  std::string as_text(const perf::DumpComparison& result, const perf::NodeDifference* first) const {
    std::string text;
    for (const perf::NodeDifference& node : result.nodes) text += all_ ? describe(node) : "";
    if (first != nullptr) return text + "first difference: " + describe(*first);
    text += fmt::format("all {} outputs that both dumps have agree; {} are in only one\n", result.nodes.size(),
                        result.unmatched);
    if (result.steps_a == result.steps_b) return text;
    return text + fmt::format("but the dumps have {} and {} steps\n", result.steps_a, result.steps_b);
  }

  std::string as_json(const perf::DumpComparison& result, const perf::NodeDifference* first, bool same) const {
    nlohmann::ordered_json object = {{"same", same},
                                     {"first_difference", first != nullptr ? to_json(*first) : nullptr},
                                     {"compared", result.nodes.size()},
                                     {"unmatched", result.unmatched}};
    if (all_) {
      for (const perf::NodeDifference& node : result.nodes) object["nodes"].push_back(to_json(node));
    }
    return object.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
  }

  std::string a_;
  std::string b_;
  double tolerance_ = 0;
  bool all_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace ridge::cli
