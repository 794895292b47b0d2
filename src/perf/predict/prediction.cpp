#include "perf/predict/prediction.h"

#include <algorithm>
#include <functional>
#include <tuple>

#include "base/error.h"
#include "graph/dot.h"
#include "graph/split.h"
#include "perf/predict/simulation.h"
#include "report/numbers.h"

namespace ridge::perf {
namespace {

using report::grouped;

void check_question(const Question& question) {
  constexpr int64_t kMostTokens = int64_t{1} << 28;  // their cache would take terabytes
  const auto check_range = [](std::string_view flag, int value, int least, int most) {
    if (value < least || value > most) throw UsageError("{} takes {} to {}, not {}", flag, least, most, value);
  };
  check_range("-p", question.prompt, 0, engine::kMaxContext);
  check_range("-n", question.tokens, 0, engine::kMaxContext);
  check_range("-d", question.depth, 0, engine::kMaxContext);
  check_range("-c", question.load.context, 0, engine::kMaxContext);
  check_range("-b", question.load.batch_rows, 0, engine::kMaxBatchRows);
  check_range("--parallel", question.load.parallel, 1, engine::kMaxParallel);
  const int64_t tokens = int64_t{std::max(question.reach(), question.context())} * question.load.parallel;
  if (question.reach() > engine::kMaxContext || tokens > kMostTokens) {
    throw UsageError("these flags ask for {} tokens of cache; the limits are {} for a sequence and {} in all",
                     grouped(tokens), grouped(engine::kMaxContext), grouped(kMostTokens));
  }
  constexpr int64_t kMostSteps = 1 << 20;
  if (question.load.batch_rows > 0 &&
      int64_t{question.prompt} * question.load.parallel > kMostSteps * question.load.batch_rows) {
    throw UsageError("-b {} cuts these prompts into more than {} steps", question.load.batch_rows, grouped(kMostSteps));
  }
  if (question.load.context != 0 && question.load.context <= question.depth) {
    throw UsageError("a depth of {} needs a longer context than -c {}", question.depth, question.load.context);
  }
  if (question.cards) check_range("--gpus", *question.cards, 1, graph::kMaxRanks);
  if (question.demand) check(*question.demand, {question.depth, question.prompt, question.tokens}, question.load);
}

double seconds_of(Replica& replica, const Workload& workload) {
  return replica.first().workload_seconds(workload, std::bind_front(&Replica::step_seconds, &replica));
}

Speed speed_of(Replica& replica, const Workload& workload, bool want_kernels) {
  Predictor& predictor = replica.first();
  const double seconds = seconds_of(replica, workload);
  const double exchanging = predictor.workload_seconds(workload, std::bind_front(&Replica::exchange_seconds, &replica));
  Speed speed{.tokens_per_s = 1.0 * workload.tokens * workload.parallel / seconds, .exchanging = exchanging / seconds};
  if (!want_kernels) return speed;
  StepModel& model = predictor.step_model();
  for (PredictedKernel& kernel : model.kernels(predictor.steps_of(workload).back())) {
    const int node = kernel.kernel.node;
    speed.kernels.push_back({node < 0 ? "step" : graph::role_of(model.graph().nodes[node]), std::move(kernel)});
  }
  return speed;
}

std::string unfitted_note(const std::set<std::string>& kernels) {
  std::string names;
  for (const std::string& name : kernels) names += (names.empty() ? "" : ", ") + name;
  return fmt::format("No fitted model covers {} for this model. Those times are estimates from bytes and FLOPs.",
                     names);
}

bool has_experts(const graph::Graph& graph) {
  return std::ranges::any_of(
      graph.nodes, [](const graph::Node& node) { return std::holds_alternative<graph::Experts>(node.operation); });
}

void add_fit(const Replica& replica, engine::LoadOptions options, Prediction& prediction) {
  prediction.cards = replica.memory();
  prediction.memory = std::ranges::max(prediction.cards, {}, &MemoryUse::total);
  if (prediction.target.free_bytes == 0) return;
  const int context = std::exchange(options.context, 0);
  prediction.longest_context = replica.accepted_context(options);
  options.context = context;
  prediction.fits = context <= *prediction.longest_context || replica.accepted_context(options) != 0;
  constexpr int kGb10 = 121;  // whose memory is the host's
  if (prediction.fits == false && !prediction.target.is_cpu && prediction.layout.cards == 1 &&
      prediction.target.card.compute_capability != kGb10) {
    prediction.notes.emplace_back(
        "Where the weights do not fit, `ridge run` keeps part of them in host memory, and is slower than given here.");
  }
}

void add_layout_notes(const Question& question, Prediction& prediction) {
  const Layout& layout = prediction.layout;
  if (!layout.link) return;
  prediction.notes.push_back(layout.link->description());
  prediction.notes.emplace_back(
      layout.split == engine::Split::kTensor
          ? "In a tensor split the cards wait for the slowest at each exchange, and compute nothing during it."
          : "A pipeline's cards take turns, so they add memory, and speed only to prompts of several steps.");
  prediction.notes.emplace_back("Memory is the fullest card's, without the buffers of NCCL or MPI.");
  if (question.want_kernels) prediction.notes.emplace_back("The kernels are the first card's.");
}

void add_fleet_notes(std::vector<std::string>& notes) {
  notes.emplace_back("All requests have the same lengths, and come at random to a random replica.");
  notes.push_back(fmt::format(
      "A replica is loaded to {} of its most at the highest, and none is spare. Add one to outlive the loss of one.",
      report::percent(kMostLoad)));
  notes.emplace_back("A fleet's times are those of the steps. The network, tokenizing and the proxy add to them.");
}

}  // namespace

std::string_view name_of(engine::Split split) { return split == engine::Split::kTensor ? "tensor" : "pipeline"; }

Prediction predict(const Subject& subject, const Target& target, const Question& question, const Layout& layout) {
  check_question(question);
  if (!subject.model.graph.logits)
    throw InputError("{} is an encoder, and predict covers models that generate", subject.name);
  engine::LoadOptions options = question.load;
  options.context = question.context();
  Replica replica(subject, target, options, question.reach(), layout);
  Prediction prediction{.target = target, .layout = layout};
  add_fit(replica, options, prediction);
  const int parallel = options.parallel;
  if (question.tokens > 0) {
    const Workload decode{Workload::Kind::kDecode, question.tokens, question.depth, parallel};
    std::optional<Replica> simulated;
    if (question.simulated) simulated.emplace(subject, target, options, question.reach(), layout, make_simulated_model);
    prediction.decode = speed_of(simulated ? *simulated : replica, decode, question.want_kernels);
  }
  if (question.prompt > 0) {
    Workload prefill{Workload::Kind::kPrefill, question.prompt, question.depth, parallel};
    prediction.prefill = speed_of(replica, prefill, question.want_kernels);
    prefill.parallel = 1;
    prediction.first_token_seconds =
        parallel == 1 ? question.prompt / prediction.prefill->tokens_per_s : seconds_of(replica, prefill);
  }
  const graph::StepShape::Span row{question.depth, 1};
  prediction.floor_seconds = replica.floor_seconds({std::vector(parallel, row), parallel});
  if (!replica.unfitted().empty()) prediction.notes.push_back(unfitted_note(replica.unfitted()));
  add_layout_notes(question, prediction);
  if (question.demand) {
    options.context = question.load.context;
    const RequestSize size{question.depth, question.prompt, question.tokens};
    prediction.fleet = size_fleet(subject, target, options, layout, size, *question.demand);
  }
  return prediction;
}

void rank(std::vector<Prediction>& predictions) {
  std::ranges::stable_sort(predictions, std::greater(), [](const Prediction& each) {
    const std::optional<Speed>& speed = each.decode ? each.decode : each.prefill;
    return std::tuple(-each.fleet_cards(), each.fits.value_or(true), speed ? speed->tokens_per_s : -each.floor_seconds);
  });
}

std::vector<std::string> common_assumptions(const Subject& subject, const Question& question) {
  std::vector<std::string> notes = subject.notes;
  const int parallel = question.load.parallel;
  notes.push_back(fmt::format("The cache holds {} tokens in {}{}{}.", grouped(question.context()),
                              question.load.cache_type == graph::CacheType::kF16 ? "f16" : "q8_0",
                              parallel > 1 ? fmt::format(" for each of {} sequences", grouped(parallel)) : "",
                              question.load.context == 0 ? ", which is all that these tests need; -c sets it" : ""));
  if (question.context() > subject.model.trained_context) {
    notes.push_back(fmt::format("That is more than the {} that the model was trained for.",
                                grouped(subject.model.trained_context)));
  }
  if (has_experts(subject.model.graph)) {
    notes.emplace_back("Each token picks its experts at random. Tokens that favour the same ones are faster together.");
  }
  if (question.demand) add_fleet_notes(notes);
  notes.emplace_back(question.cards.value_or(1) == 1 && !question.demand
                         ? "The whole model is on the one device, which runs nothing else."
                         : "The cards are alike, and run nothing else.");
  notes.emplace_back("Speeds are those of Ridge's kernels, as `ridge bench` measures them, with no speculation.");
  if (question.simulated)
    notes.emplace_back("Decoding was timed on the virtual GPU, with greedy sampling, and prefill by the cost model.");
  return notes;
}

}  // namespace ridge::perf
