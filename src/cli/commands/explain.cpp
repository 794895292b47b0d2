#include <algorithm>

#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/engine_arguments.h"
#include "cli/letter_case.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "cli/report_file.h"
#include "cli/sampler_arguments.h"
#include "cli/workload_options.h"
#include "engine/split/ranks.h"
#include "graph/dot.h"
#include "hub/headers.h"
#include "perf/explain/advice.h"
#include "perf/explain/reports.h"
#include "perf/predict/simulation.h"

namespace ridge::cli {
namespace {

using perf::Workload;

constexpr int kMaxRounds = 1000;
constexpr size_t kMaxSteps = 256;

std::string graphs_dot(const models::Model& model, const perf::StepRecord& record) {
  std::vector<graph::TitledGraph> graphs = {{"Before fusion", &model.graph}};
  for (const perf::DevicePart& part : record.parts) {
    graphs.push_back({"After fusion, on " + part.device, part.timeline.graph});
  }
  return graph::to_dot(graphs);
}

class ExplainCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Show where the time of a prefill step and a decode step goes, kernel by kernel");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    arguments.list("-p,--prompt", prompts_, "Tokens in the prefill step; 0 leaves it out (default: 512, or one step)");
    arguments.option("-n,--tokens", tokens_, "Decode steps to time, and explain the last of; 0 for none (default: 16)");
    arguments.list("-d,--depth", depths_, "Tokens already in the cache (default: 0)");
    arguments.list("--parallel", parallels_, "Sequences in the decode step (default: 1)");
    arguments.option("-r,--repeats", rounds_, "Timed runs of each step (default: up to 7, as a few seconds allow)");
    sampling_.declare(arguments);
    engine_.declare(arguments, "Context for each sequence (default: what the steps need)");
    arguments.flag("--all", every_kernel_, "Also list every launch, in order");
    html_.declare(arguments, "--html", "Write a report with the roofline and the timeline to this file");
    trace_.declare(arguments, "--trace", "Write the timeline to this file, for ui.perfetto.dev");
    dot_.declare(arguments, "--dot", "Write the graph before and after fusion to this file, for Graphviz");
    arguments.flag("--json", json_, "Print every kernel as JSON");
    arguments.examples(
        "  ridge explain model.gguf --html why.html\n  ridge explain model.gguf -p 0 -d 8192 --parallel 1,32");
  }

  int run() override {
    in_range("-r", rounds_.value_or(1), 1, kMaxRounds);
    std::vector<Workload> workloads = list_workloads();
    const engine::LoadOptions options = load_options(workloads);
    refuse_overwriting({html_.named(), trace_.named(), dot_.named()}, {{"MODEL", model_.name()}});
    for (ReportFile* file : {&html_, &trace_, &dot_}) file->open();
    if (is_simulated()) {
      simulate(perf::card_target(hardware::resolve_card(options.device.substr(kVirtual.size()))), workloads, options);
    } else {
      measure(workloads, options);
    }
    return 0;
  }

 private:
  static constexpr std::string_view kVirtual = "virtual:";

  bool is_simulated() const { return lower_case(engine_.options().device).starts_with(kVirtual); }

  void measure(const std::vector<Workload>& workloads, const engine::LoadOptions& options) {
    if (engine::is_split(options))
      throw UsageError("explain times the kernels of one device, and takes no split model");
    engine::Runtime runtime(model_.load(), options);
    print_placement(runtime);
    perf::Bench bench(runtime, sampling_.resolve(runtime.model().file), options.progress);
    perf::Explanation explanation{model_.name(), runtime.description()};
    for (const Workload& workload : in_one_step(workloads, runtime.program_options().max_rows)) {
      explanation.steps.push_back(perf::analyse(perf::record_step(runtime, bench, workload, rounds_.value_or(0))));
    }
    report(explanation, runtime.model(), options);
  }

  void simulate(const perf::Target& target, const std::vector<Workload>& workloads,
                const engine::LoadOptions& options) {
    if (options.gpu_layers || options.cpu_expert_layers || options.deterministic) {
      throw UsageError("--cpu-moe, -ngl and --deterministic cannot be simulated");
    }
    perf::Subject subject =
        perf::file_subject(model_.name(), hub::open_headers(model_.name(), options.progress), model_.quant());
    subject.model = models::with_adapters(std::move(subject.model), model_.adapters());
    subject.set_cache_type(options.cache_type);
    perf::Predictor predictor(subject, target, options, options.context, perf::make_simulated_model);
    perf::Explanation explanation{model_.name(), "virtual " + target.card.name};
    for (const Workload& workload : in_one_step(workloads, predictor.max_rows())) {
      explanation.steps.push_back(perf::analyse(perf::simulate_step(predictor, target, workload)));
    }
    report(explanation, subject.model, options);
  }

  void report(perf::Explanation& explanation, const models::Model& model, const engine::LoadOptions& options) {
    for (perf::StepAnalysis& step : explanation.steps) step.advice = perf::advise(model, options, step);
    clear_progress();
    html_.write([&] { return perf::explanation_html(explanation); });
    trace_.write([&] { return perf::explanation_trace(explanation); });
    dot_.write([&] { return graphs_dot(model, explanation.steps.front().record); });
    write_output(json_ ? perf::explanation_json(explanation) : perf::explanation_text(explanation, every_kernel_));
  }

  static std::vector<Workload> in_one_step(std::vector<Workload> workloads, int max_rows) {
    for (Workload& workload : workloads) {
      if (workload.kind == Workload::Kind::kPrefill) workload.tokens = std::min(workload.tokens, max_rows);
    }
    return workloads;
  }

  std::vector<Workload> list_workloads() const {
    for (const int tokens : prompts_) in_range("-p", tokens, 0, engine::kMaxBatchRows);
    // The first step reads a prompt's row, which deterministic kernels do more slowly, so it has to count for less.
    const int steps = tokens_.value_or(engine_.options().deterministic ? 64 : 16);
    in_range("-n", steps, 0, engine::kMaxContext);
    for (const int depth : depths_) in_range("-d", depth, 0, engine::kMaxContext);
    for (const int parallel : parallels_) in_range("--parallel", parallel, 1, engine::kMaxParallel);
    const auto given_or = [](const std::vector<int>& values, int fallback) {
      return values.empty() ? std::vector{fallback} : values;
    };
    std::vector<Workload> workloads;
    for (const int depth : given_or(depths_, 0)) {
      for (const int tokens : given_or(prompts_, is_simulated() && tokens_ > 0 ? 0 : 512)) {
        if (tokens > 0) workloads.push_back({Workload::Kind::kPrefill, tokens, depth});
      }
      for (const int parallel : given_or(parallels_, 1)) {
        if (steps > 0) workloads.push_back({Workload::Kind::kDecode, steps, depth, parallel});
      }
      if (workloads.size() > kMaxSteps) throw UsageError("these flags ask for more than {} steps", kMaxSteps);
    }
    if (workloads.empty()) throw UsageError("-p 0 and -n 0 leave nothing to explain");
    return workloads;
  }

  engine::LoadOptions load_options(const std::vector<Workload>& workloads) const {
    engine::LoadOptions options = fitted_to(workloads, engine_.options(), "steps");
    // A prompt that was asked for is one step, even where the device prefers shorter ones.
    const int longest = prompts_.empty() ? 0 : std::ranges::max(prompts_);
    if (options.batch_rows == 0 && longest > 0) options.batch_rows = std::max(longest, 512);
    if (options.batch_rows < longest) {
      throw UsageError("a prompt of {} tokens is more than one step of -b {}", longest, options.batch_rows);
    }
    return options;
  }

  ModelArgument model_;
  EngineArguments engine_;
  SamplingArguments sampling_;
  std::vector<int> prompts_;
  std::vector<int> depths_;
  std::vector<int> parallels_;
  std::optional<int> tokens_;
  std::optional<int> rounds_;
  ReportFile html_, trace_, dot_;
  bool every_kernel_ = false;
  bool json_ = false;
};

}  // namespace

std::unique_ptr<Command> make_explain_command() { return std::make_unique<ExplainCommand>(); }

}  // namespace ridge::cli
