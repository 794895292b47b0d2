#include "perf/explain/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "hardware/extrapolate.h"
#include "perf/predict/predictor.h"
#include "report/numbers.h"

namespace ridge::perf {
namespace {

using hardware::NumberType;

constexpr int kDrafted = 4;
constexpr double kAcceptance = 0.7;
constexpr int kMostSequences = 512;

Target target_of(const DevicePart& part, bool floats) {
  hardware::Card card = part.timeline.card.value_or(hardware::Card{});
  if (part.timeline.card) card.figures = hardware::extrapolate(card, hardware::find_card("h100-sxm"));
  card.figures.read_bytes_per_s = part.limits.read_bytes_per_s;
  if (part.timeline.card) return card_target(std::move(card));
  // Only the arithmetic in use was measured. A vector holds four times as many bytes as floats, and takes more steps.
  constexpr double kInt8OverF32 = 3;
  const double f32 = part.limits.flops_per_s / (floats ? 1 : kInt8OverF32);
  card.figures.peak_flops_per_s[NumberType::kF32] = f32;
  card.figures.peak_flops_per_s[NumberType::kInt8] = f32 * kInt8OverF32;
  return cpu_target(std::move(card));
}

Subject subject_of(const models::Model& model, std::string_view mix, const engine::LoadOptions& options) {
  Subject subject = file_subject("", model.file, mix);
  subject.set_cache_type(options.cache_type);
  return subject;
}

class Adviser {
 public:
  Adviser(const models::Model& model, engine::LoadOptions options, const StepAnalysis& step)
      : step_(step),
        shape_(step.record.shape),
        subject_(subject_of(model, "", options)),
        target_(target_of(step.record.parts.front(), subject_.floats())),
        options_(std::move(options)),
        seconds_(predicted_seconds(subject_, shape_)) {}

  std::vector<Advice> advise() && {
    quantize();
    batch();
    if (step_.record.workload.kind == Workload::Kind::kDecode) speculate();
    return std::move(advice_);
  }

 private:
  double predicted_seconds(const Subject& subject, const graph::StepShape& shape) const {
    engine::LoadOptions options = options_;
    options.context = static_cast<int>(shape.spans[0].position + shape.spans[0].rows);
    options.parallel = static_cast<int>(shape.spans.size());
    options.batch_rows = static_cast<int>(shape.rows());
    options.max_outputs = static_cast<int>(shape.outputs);
    options.gpu_layers.reset();
    options.deterministic = false;  // the cost model knows the default kernels
    return Predictor(subject, target_, options, options.context).step_seconds(shape);
  }

  void add(std::string kind, std::string change, double speedup) {
    advice_.push_back({std::move(kind), std::move(change), speedup * step_.tokens_per_s(), speedup});
  }

  void quantize() {
    for (const char* mix : {"Q8_0", "Q4_K_M", "Q4_0"}) {
      const Subject smaller = subject_of(subject_.model, mix, options_);
      if (smaller.weight_bytes > 0.98 * subject_.weight_bytes) continue;
      add("quantize", fmt::format("quantize to {}: {} of weights", mix, report::metric(smaller.weight_bytes, "B")),
          seconds_ / predicted_seconds(smaller, shape_));
    }
    if (advice_.empty()) add("quantize", "quantize: no smaller type is left", 1);
  }

  void batch() {
    const bool prefill = step_.record.workload.kind == Workload::Kind::kPrefill;
    for (const int factor : prefill ? std::vector{4} : std::vector{8, 32}) {
      const int sequences = factor * static_cast<int>(shape_.spans.size());
      if (sequences > kMostSequences || factor * shape_.rows() > engine::kMaxBatchRows) continue;
      const graph::StepShape larger{std::vector(sequences, shape_.spans[0]), sequences};
      add("batch",
          fmt::format("batch {} {} in a step, and count them all", sequences, prefill ? "prompts" : "sequences"),
          factor * seconds_ / predicted_seconds(subject_, larger));
    }
  }

  void speculate() {
    graph::StepShape checking = shape_;
    for (graph::StepShape::Span& span : checking.spans) span.rows += kDrafted;
    checking.outputs = checking.rows();
    add("speculate",
        fmt::format("speculate {} tokens ahead, if drafts are free and {:.0f}% are accepted", kDrafted,
                    100 * kAcceptance),
        expected_tokens(kDrafted, kAcceptance) * seconds_ / predicted_seconds(subject_, checking));
  }

  const StepAnalysis& step_;
  const graph::StepShape& shape_;
  Subject subject_;
  Target target_;
  engine::LoadOptions options_;
  double seconds_;  // predicted for the step as it is
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> advise(const models::Model& model, const engine::LoadOptions& options, const StepAnalysis& step) {
  if (step.record.parts.size() != 1) return {};
  if (std::ranges::any_of(step.record.parts[0].timeline.graph->nodes, &graph::Node::on_host)) return {};
  return Adviser(model, options, step).advise();
}

double expected_tokens(int drafted, double acceptance) {
  double tokens = 0;
  for (int accepted = 0; accepted <= drafted; ++accepted) tokens += std::pow(acceptance, accepted);
  return tokens;
}

}  // namespace ridge::perf
