#include <filesystem>

#include "backends/cuda/tuning.h"
#include "base/ascii.h"
#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/engine_arguments.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "cli/report_file.h"
#include "hardware/profile.h"
#include "hub/headers.h"
#include "perf/predict/reports.h"

namespace ridge::cli {
namespace {

// resolve_card() takes a GPU's profile only.
perf::Target target_named(const std::string& name) {
  if (std::error_code ignored; std::filesystem::is_regular_file(name, ignored)) {
    hardware::Profile profile = hardware::load_profile(name);
    profile.card.id = name;
    if (!profile.is_gpu) return perf::cpu_target(std::move(profile.card));
  }
  if (equal_ignoring_case(name, "cpu")) {
    throw UsageError("a CPU is named by its profile: run `ridge probe --device cpu -o cpu.json`, then --gpu cpu.json");
  }
  return perf::card_target(hardware::resolve_card(name));
}

void check_lever(const std::string& name) {
  std::vector<backends::Lever> levers = backends::cuda::all_levers();
  levers.insert(levers.end(), {engine::kFusion, engine::kEarlySelect});
  std::string names;
  for (const backends::Lever& lever : levers) {
    if (lever.name == name) return;
    names += fmt::format("{}{}", names.empty() ? "" : ", ", lever.name);
  }
  throw UsageError("there is no lever '{}' to predict for. These are the levers: {}", name, names);
}

class PredictCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Tell whether a model fits a card, and how fast it would run there");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    arguments.option("--params", parameters_, "In place of MODEL: a count such as 70B, in the type of --quant");
    arguments.option("--weights", weights_, "In place of MODEL: the size of the weights, such as 14GB");
    arguments.list("--gpu", cards_, "Cards, profiles from 'ridge probe', or all (default: all)");
    arguments.option("--bandwidth", bandwidth_, "A card with this memory bandwidth, such as 2TB/s; or --gpu with it");
    arguments.option("--memory", memory_, "Likewise its memory, such as 24GB");
    arguments.option("--tflops", tflops_, "Likewise its dense f16 TFLOP/s");
    arguments.option("-c,--ctx", question_.load.context, "Context for each sequence (default: what the tests need)");
    arguments.option("-d,--depth", question_.depth, "Tokens already in each sequence's cache (default: 0)");
    arguments.option("--parallel", question_.load.parallel, "Sequences at once; speeds are their total (default: 1)");
    arguments.option("-p,--prompt", question_.prompt, "Tokens in a prompt; 0 leaves prefill out (default: 512)");
    arguments.option("-n,--tokens", question_.tokens, "Tokens to generate; 0 leaves decode out (default: 128)");
    arguments.option("-b,--batch", question_.load.batch_rows,
                     "Tokens in a prefill step (default: what suits the card)");
    arguments.option("--cache-type", cache_type_, "f16 or q8_0, for both keys and values (default: f16)");
    arguments.list("--disable", disabled_, "Predict without these optimisations; an unknown name lists them");
    arguments.flag("--kernels", question_.want_kernels, "Also give each kernel's predicted time");
    arguments.flag("--simulate", question_.simulated, "Time decoding's real kernels on the virtual GPU; takes seconds");
    html_.declare(arguments, "--html", "Write a report to this file");
    arguments.flag("--json", json_, "Print an object for one card, or a ranked list for several");
    arguments.examples(
        "  ridge predict hf:OWNER/REPO --quant Q4_K_M --gpu rtx-4090 -c 32768\n"
        "  ridge predict model.gguf --gpu all --parallel 32\n"
        "  ridge predict --params 70B --quant int8 --bandwidth 2TB/s");
  }

  int run() override {
    for (const std::string& name : disabled_)
      check_lever(*question_.load.backend.disabled.insert(lower_case(name)).first);
    question_.load.cache_type = parse_cache_type(cache_type_);
    if (question_.simulated && cards_.empty() && !bandwidth_) throw UsageError("--simulate needs --gpu or --bandwidth");
    const std::vector<perf::Target> targets = list_targets();
    for (const std::string& card : cards_) refuse_overwriting({html_.named()}, {{"--gpu", card}});
    if (model_.is_given()) refuse_overwriting({html_.named()}, {{"MODEL", model_.name()}});
    html_.open();
    perf::Subject subject = read_subject();
    subject.set_cache_type(question_.load.cache_type);
    clear_progress();
    std::vector<perf::Prediction> predictions;
    predictions.reserve(targets.size());
    for (const perf::Target& target : targets) predictions.push_back(perf::predict(subject, target, question_));
    perf::rank(predictions);
    html_.write([&] { return perf::prediction_html(subject, question_, predictions); });
    write_output((json_ ? perf::prediction_json : perf::prediction_text)(subject, question_, predictions));
    return 0;
  }

 private:
  std::vector<perf::Target> list_targets() const {
    perf::CardChanges changes;
    if (bandwidth_) changes.bytes_per_s = parse_bandwidth("--bandwidth", *bandwidth_);
    if (memory_) changes.memory_bytes = parse_bytes("--memory", *memory_, true);
    if (tflops_ && !(*tflops_ >= 0.001 && *tflops_ <= 1e5))
      throw UsageError("--tflops takes 0.001 to 100000, not {}", *tflops_);
    if (tflops_) changes.flops_per_s = 1e12 * *tflops_;
    if (cards_.empty() && changes.bytes_per_s) return {perf::bare_target(changes)};
    if (cards_.empty() && changes.any()) throw UsageError("--memory and --tflops need --bandwidth or --gpu");
    std::vector<perf::Target> targets;
    for (const std::string& name : cards_.empty() ? std::vector<std::string>{"all"} : cards_) {
      if (!equal_ignoring_case(name, "all")) {
        targets.push_back(target_named(name));
        continue;
      }
      for (const hardware::Card& card : hardware::known_cards()) targets.push_back(perf::card_target(card));
    }
    for (perf::Target& target : targets) target = perf::changed_target(target, changes);
    return targets;
  }

  perf::Subject read_subject() const {
    if (!parameters_ && !weights_) {
      if (!model_.is_given()) throw UsageError("give MODEL, or a bare size such as --params 70B --quant Q8_0");
      perf::Subject subject =
          perf::file_subject(model_.name(), hub::open_headers(model_.name(), terminal_progress()), model_.quant());
      subject.model = models::with_adapters(std::move(subject.model), model_.adapters());
      return subject;
    }
    if (model_.is_given()) throw UsageError("give MODEL or a bare size, not both");
    if (model_.has_adapters()) throw UsageError("--lora needs a MODEL");
    return perf::bare_subject(parameters_ ? std::optional(parse_count("--params", *parameters_)) : std::nullopt,
                              weights_ ? std::optional(parse_bytes("--weights", *weights_)) : std::nullopt,
                              model_.quant());
  }

  ModelArgument model_;
  std::optional<std::string> parameters_, weights_;
  std::vector<std::string> cards_;
  std::optional<std::string> bandwidth_, memory_;
  std::optional<double> tflops_;
  std::string cache_type_ = "f16";
  std::vector<std::string> disabled_;
  perf::Question question_;
  ReportFile html_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_predict_command() { return std::make_unique<PredictCommand>(); }

}  // namespace ridge::cli
