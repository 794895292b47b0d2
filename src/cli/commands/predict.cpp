#include <algorithm>
#include <filesystem>

#include "backends/cuda/tuning.h"
#include "base/ascii.h"
#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/engine_arguments.h"
#include "cli/letter_case.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "cli/report_file.h"
#include "hardware/profile.h"
#include "hub/headers.h"
#include "perf/predict/advice.h"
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

// Networks are sold in bits and cards in bytes, and a unit's letter case counts for nothing in any flag.
double parse_link_bandwidth(const std::string& text) {
  if (text.find("b/s") != std::string::npos || text.find("bps") != std::string::npos)
    throw UsageError("--link-bandwidth {} may be bits or bytes; write Gbit/s or GB/s", text);
  return parse_bandwidth("--link-bandwidth", text);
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
    arguments.option("--parallel", parallel_, "Sequences at once; speeds are their total (default: 1)");
    arguments.option("-p,--prompt", question_.prompt, "Tokens in a prompt; 0 leaves prefill out (default: 512)");
    arguments.option("-n,--tokens", question_.tokens, "Tokens to generate; 0 leaves decode out (default: 128)");
    arguments.option("-b,--batch", question_.load.batch_rows,
                     "Tokens in a prefill step (default: what suits the card)");
    arguments.option("--cache-type", cache_type_, "f16 or q8_0, for both keys and values (default: f16)");
    arguments.list("--disable", disabled_, "Predict without these optimisations; an unknown name lists them");
    declare_layout(arguments);
    arguments.flag("--kernels", question_.want_kernels, "Also give each kernel's predicted time");
    arguments.flag("--simulate", question_.simulated, "Time decoding's real kernels on the virtual GPU; takes seconds");
    html_.declare(arguments, "--html", "Write a report to this file");
    arguments.flag("--json", json_, "Print an object for one card, or a ranked list for several");
    arguments.examples(
        "  ridge predict hf:OWNER/REPO --quant Q4_K_M --gpu rtx-4090 -c 32768\n"
        "  ridge predict model.gguf --gpu all --parallel 32\n"
        "  ridge predict --params 70B --quant int8 --bandwidth 2TB/s\n"
        "  ridge predict --params 70B --gpu h100-sxm --gpus 4 --link nvlink\n"
        "  ridge predict --params 8B --gpu l40s --rate 20/s --first-token 500ms --per-token 50ms");
  }

  int run() override {
    for (const std::string& name : disabled_)
      check_lever(*question_.load.backend.disabled.insert(lower_case(name)).first);
    question_.load.cache_type = parse_cache_type(cache_type_);
    question_.load.parallel = parallel_.value_or(1);
    read_layout();
    read_demand();
    if (question_.simulated && (question_.cards > 1 || question_.demand))
      throw UsageError("--simulate times one step on one card, so it cannot go with --gpus or --rate");
    if (question_.simulated && cards_.empty() && !bandwidth_) throw UsageError("--simulate needs --gpu or --bandwidth");
    const std::vector<perf::Target> targets = list_targets();
    for (const std::string& card : cards_) refuse_overwriting({html_.named()}, {{"--gpu", card}});
    if (model_.is_given()) refuse_overwriting({html_.named()}, {{"MODEL", model_.name()}});
    html_.open();
    perf::Subject subject = read_subject();
    subject.set_cache_type(question_.load.cache_type);
    clear_progress();
    std::vector<perf::Prediction> predictions = predict_all(subject, targets);
    perf::rank(predictions);
    html_.write([&] { return perf::prediction_html(subject, question_, predictions); });
    write_output((json_ ? perf::prediction_json : perf::prediction_text)(subject, question_, predictions));
    return 0;
  }

 private:
  void declare_layout(Arguments& arguments) {
    arguments.option("--gpus", question_.cards,
                     "Cards that share the model (default: 1; with --rate the best of 1 to 8)");
    arguments.option("--split", split_, "tensor or pipeline (default: auto, the one that is recommended)");
    arguments.option("--link", link_, "nvlink, pcie or ethernet (default: the fastest that the cards have)");
    arguments.option("--link-bandwidth", link_bandwidth_,
                     "What that link carries each way, such as 12GB/s or 10Gbit/s");
    arguments.option("--link-latency", link_latency_, "What one hop on it takes, such as 50us");
    arguments.option("--rate", rate_, "Size a fleet for so many requests of -p and -n tokens, such as 20/s or 600/min");
    arguments.option("--first-token", first_token_, "With --rate: the longest wait for a first token, such as 500ms");
    arguments.option("--per-token", per_token_, "With --rate: the longest mean time between a reply's tokens");
    arguments.option("--percentile", percentile_, "The percentage of requests that those hold for (default: 90)");
  }

  void read_layout() {
    if (!question_.cards && !rate_ && (split_ || link_ || link_bandwidth_ || link_latency_))
      throw UsageError("--split and --link need --gpus or --rate");
    if (split_) question_.load.split = parse_split(*split_);
    perf::LinkChoice& link = question_.link;
    if (link_) link.kind = perf::link_kind_named(*link_);
    if (link_bandwidth_) link.bytes_per_s = parse_link_bandwidth(*link_bandwidth_);
    if (link_latency_) link.hop_seconds = parse_seconds("--link-latency", *link_latency_);
  }

  void read_demand() {
    if (!rate_) {
      if (first_token_ || per_token_ || percentile_)
        throw UsageError("--first-token, --per-token and --percentile need --rate");
      return;
    }
    perf::Demand& demand = question_.demand.emplace();
    demand.requests_per_s = parse_rate("--rate", *rate_);
    if (first_token_) demand.first_token_seconds = parse_seconds("--first-token", *first_token_);
    if (per_token_) demand.per_token_seconds = parse_seconds("--per-token", *per_token_);
    demand.percentile = percentile_.value_or(demand.percentile);
    demand.parallel = parallel_.value_or(0);
  }

  // `all` means those that can have the link. A card that was named has to.
  std::vector<perf::Prediction> predict_all(const perf::Subject& subject,
                                            const std::vector<perf::Target>& targets) const {
    const auto is_all = [](const std::string& name) { return equal_ignoring_case(name, "all"); };
    const bool named = cards_.empty() ? bandwidth_.has_value() : std::ranges::none_of(cards_, is_all);
    std::vector<perf::Prediction> predictions;
    for (const perf::Target& target : targets) {
      if (std::optional<perf::Prediction> prediction = perf::advise(subject, target, question_)) {
        predictions.push_back(std::move(*prediction));
      } else if (named) {
        throw UsageError("{} of {} cannot be joined by {}; use another --link", question_.cards.value_or(1),
                         target.card.id, link_.value_or(""));
      }
    }
    return predictions;
  }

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
  std::optional<int> parallel_;
  std::optional<std::string> split_, link_, link_bandwidth_, link_latency_;
  std::optional<std::string> rate_, first_token_, per_token_;
  std::optional<double> percentile_;
  perf::Question question_;
  ReportFile html_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_predict_command() { return std::make_unique<PredictCommand>(); }

}  // namespace ridge::cli
