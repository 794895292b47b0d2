#include "perf/bench.h"

#include <algorithm>
#include <deque>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/draft_arguments.h"
#include "cli/engine_arguments.h"
#include "cli/letter_case.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "cli/sampler_arguments.h"
#include "cli/server_bench.h"
#include "cli/workload_options.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::cli {
namespace {

using perf::Workload;

constexpr int kMaxRepeats = 100'000;

struct Result {
  Workload workload;
  perf::SpeedLimit limit;
  std::vector<std::vector<double>> samples;   // as loaded, and then with the compared lever off
  std::vector<std::vector<double>> verified;  // for each of --drafts, a step's time in plain steps
};

std::vector<int> checked(std::string_view flag, const std::vector<int>& values, int fallback, int least, int most) {
  for (const int value : values) in_range(flag, value, least, most);
  return values.empty() ? std::vector{fallback} : values;
}

class BenchCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Measure prefill and decode speed, beside the hardware's limit, or load a server");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    arguments.list("-p,--prompt", prompts_, "Tokens to prefill; 0 leaves the test out (default: 512)");
    arguments.list("-n,--tokens", generations_, "Tokens to generate; 0 leaves the test out (default: 128)");
    arguments.list("-d,--depth", depths_, "Tokens already in the cache (default: 0)");
    arguments.list("--parallel,--clients", parallels_, "Sequences at once; speeds are their total (default: 1)");
    arguments.option("-r,--repeats", repeats_, "Timed runs of each test, after warming up (default: 5)");
    arguments.option("--compare", compare_, "Also run with this lever off, taking turns");
    arguments.list("--drafts", drafts_, "Also time steps that verify this many drafts, beside plain ones");
    draft_.declare(arguments);
    sampling_.declare(arguments);
    samplers_.declare(arguments);
    engine_.declare(arguments, "Context for each sequence (default: what the tests need)");
    server_.declare(arguments);
    arguments.flag("--json", json_, "Print the results as JSON");
    arguments.examples(
        "  ridge bench model.gguf -p 512,4096 -d 0,8192\n  ridge bench model.gguf --compare fusion\n"
        "  ridge bench --url http://localhost:8080 --clients 32 -p 512 -n 128");
  }

  int run() override {
    return engine_.across_ranks(model_, [this] {
      server_.is_wanted() ? measure_server() : measure_model();
      return 0;
    });
  }

 private:
  void measure_server() const {
    const engine::LoadOptions load = engine_.options();
    if (!depths_.empty() || !drafts_.empty() || draft_.is_given() || samplers_.is_given() || repeats_ || compare_ ||
        !model_.quant().empty() || model_.has_adapters() || load.device != "auto" || load.backend.threads != 0 ||
        load.context != 0 || load.batch_rows != 0 || load.gpu_layers || load.deterministic ||
        !load.backend.disabled.empty() || load.ranks || load.split != engine::Split::kAuto) {
      throw UsageError(
          "--url measures a server as it was started, so -d, -r, --compare, --drafts, the rarer samplers and the flags "
          "that load a model do not apply; --requests sets how long it runs");
    }
    server_.run({.model = model_.is_given() ? model_.name() : "",
                 .clients = checked("--parallel", parallels_, 1, 1, engine::kMaxParallel),
                 .prompts = checked("-p", prompts_, 512, 1, engine::kMaxContext),
                 .generations = checked("-n", generations_, 128, 1, engine::kMaxContext),
                 .sampling = sampling_.resolve(format::ModelFile(format::ModelFile::Contents{})),
                 .json = json_});
  }

  void measure_model() const {
    const int repeats = in_range("-r", repeats_.value_or(5), 1, kMaxRepeats);
    const std::vector<Workload> workloads = list_workloads();
    const engine::SamplerSettings settings = samplers_.settings();
    engine::LoadOptions options = load_options(workloads);
    const models::Model model = model_.load();
    const backends::Sampling sampling = sampling_.resolve(model.file);
    std::deque<engine::Runtime> runtimes;
    if (compare_) {
      // This side loads first, so that a wrong name costs no upload.
      engine::LoadOptions without = options;
      without.backend.disabled.insert(lower_case(*compare_));
      runtimes.emplace_front(model, without);
    }
    print_placement(runtimes.emplace_front(model, options));
    std::vector<perf::Bench> sides;
    sides.reserve(runtimes.size());
    engine::Request samplers;
    if (samplers_.is_given()) settings.apply(samplers, text::Tokenizer::load(model.file));
    for (engine::Runtime& runtime : runtimes)
      sides.emplace_back(runtime, sampling, options.progress).use_samplers(samplers);

    if (!json_) print_header();
    auto list = nlohmann::ordered_json::array();
    for (const Workload& workload : workloads) {
      Result result{workload, perf::speed_limit(runtimes.front(), workload)};
      result.samples = perf::measure_in_turns(sides, workload, repeats);
      if (workload.kind == Workload::Kind::kDecode && !drafts_.empty()) {
        result.verified = perf::measure_verification(sides.front(), workload, drafts_, repeats);
      }
      clear_progress();
      json_ ? list.push_back(to_json(result)) : print_row(result);
    }
    if (json_) write_output(list.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n");
  }

  std::vector<Workload> list_workloads() const {
    std::vector<Workload> workloads;
    for (const int depth : checked("-d", depths_, 0, 0, engine::kMaxContext)) {
      for (const int parallel : checked("--parallel", parallels_, 1, 1, engine::kMaxParallel)) {
        for (const int tokens : checked("-p", prompts_, 512, 0, engine::kMaxContext)) {
          if (tokens > 0) workloads.push_back({Workload::Kind::kPrefill, tokens, depth, parallel});
        }
        for (const int tokens : checked("-n", generations_, 128, 0, engine::kMaxContext)) {
          if (tokens > 0) workloads.push_back({Workload::Kind::kDecode, tokens, depth, parallel});
        }
      }
    }
    if (workloads.empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure");
    return workloads;
  }

  engine::LoadOptions load_options(std::vector<Workload> workloads) const {
    const int drafts = std::ranges::max(checked("--drafts", drafts_, 0, 1, engine::kMaxDraftTokens));
    if (drafts == 0 && draft_.is_given())
      throw UsageError("bench decodes without drafts, unless --drafts says how many");
    for (Workload& workload : workloads) {
      if (drafts > 0 && workload.kind == Workload::Kind::kDecode)
        workload.tokens = (workload.tokens + 1) * (drafts + 1) + 1;
    }
    engine::LoadOptions options = fitted_to(workloads, engine_.options(), "tests");
    if (drafts > 0) draft_.apply(options);
    if (drafts > options.draft_tokens)
      throw UsageError("--drafts {} is more than --draft and --draft-max allow", drafts);
    if (drafts > 0) options.max_outputs = options.parallel * (drafts + 1);
    if (compare_ && options.backend.disabled.contains(lower_case(*compare_))) {
      throw UsageError("--compare {0} needs {0} on for one side, and --disable turns it off", *compare_);
    }
    return options;
  }

  void print_header() const {
    write_output(fmt::format("{:<8} {:>7} {:>8} {:>20} {:>10} {:>10} {:>8} {:>8}{}\n", "test", "depth", "parallel",
                             "tokens/s", "limit", "% of limit", "GB/s", "TFLOP/s",
                             compare_ ? fmt::format(" {:>24} {:>8}", "without " + *compare_, "gain") : ""));
  }

  void print_row(const Result& result) const {
    const auto text = [](const perf::Summary& s) { return fmt::format("{:.1f} ± {:.1f}", s.median, s.spread); };
    const auto& [workload, limit, samples, verified] = result;
    const perf::Summary speed = perf::summarize(samples[0]);
    const bool known = limit.tokens_per_s > 0;
    std::string row =
        fmt::format("{:<8} {:>7} {:>8} {:>20} {:>10} {:>10} {:>8.1f} {:>8.2f}", workload.name(), workload.depth,
                    workload.parallel, text(speed), known ? fmt::format("{:.1f}", limit.tokens_per_s) : "-",
                    known ? fmt::format("{:.1f}", 100 * speed.median / limit.tokens_per_s) : "-",
                    speed.median * limit.bytes_per_token / 1e9, speed.median * limit.flops_per_token / 1e12);
    if (samples.size() > 1) {
      const perf::Summary without = perf::summarize(samples[1]);
      row += fmt::format(" {:>24} {:>+7.1f}%", text(without), 100 * (speed.median / without.median - 1));
    }
    for (size_t index = 0; index < verified.size(); ++index) {
      const perf::Summary cost = perf::summarize(verified[index]);
      row += fmt::format("\n  a step with {:>2} drafts takes {:.3f} ± {:.3f} plain steps", drafts_[index], cost.median,
                         cost.spread);
    }
    write_output(row + "\n");
  }

  nlohmann::ordered_json to_json(const Result& result) const {
    const auto& [workload, limit, samples, verified] = result;
    const auto add_speed = [](nlohmann::ordered_json& object, const std::vector<double>& runs) {
      const perf::Summary speed = perf::summarize(runs);
      object["tokens_per_s"] = speed.median;
      object["spread"] = speed.spread;
      object["samples"] = runs;
    };
    nlohmann::ordered_json object = {
        {"test", workload.name()}, {"depth", workload.depth}, {"parallel", workload.parallel}};
    add_speed(object, samples[0]);
    object["limit_tokens_per_s"] = limit.tokens_per_s > 0 ? nlohmann::ordered_json(limit.tokens_per_s) : nullptr;
    object["bytes_per_token"] = limit.bytes_per_token;
    object["flops_per_token"] = limit.flops_per_token;
    if (compare_) {
      object["without"]["lever"] = *compare_;
      add_speed(object["without"], samples[1]);
    }
    for (size_t index = 0; index < verified.size(); ++index) {
      object["verified"].push_back({{"drafts", drafts_[index]},
                                    {"plain_steps", perf::summarize(verified[index]).median},
                                    {"samples", verified[index]}});
    }
    return object;
  }

  ModelArgument model_;
  EngineArguments engine_;
  SamplingArguments sampling_;
  SamplerArguments samplers_;
  DraftArguments draft_;
  ServerBench server_;
  std::vector<int> prompts_;
  std::vector<int> generations_;
  std::vector<int> depths_;
  std::vector<int> parallels_;
  std::vector<int> drafts_;
  std::optional<int> repeats_;
  std::optional<std::string> compare_;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_bench_command() { return std::make_unique<BenchCommand>(); }

}  // namespace ridge::cli
