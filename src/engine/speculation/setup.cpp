#include "engine/speculation/setup.h"

#include <algorithm>

#include "base/error.h"
#include "engine/offload.h"
#include "engine/speculation/head_drafter.h"
#include "engine/speculation/lookup_drafter.h"
#include "engine/speculation/model_drafter.h"
#include "graph/cost.h"
#include "models/prediction_head.h"
#include "text/tokenizer/tokenizer.h"

namespace ridge::engine {
namespace {

// In a larger batch a step has little idle arithmetic, and drafts seldom pay.
constexpr int kMostDraftingSequences = 16;
constexpr int kMostDrafterRows = 512;
constexpr int kLongestDraftContext = 32768;
constexpr int kHeadContext = 8192;
constexpr int kMemoryPerDraftCacheByte = 16;

// What a row adds to a plain step, until steps have been timed.
constexpr double kGpuRowCost = 0.03;
constexpr double kGpuBatchCost = 0.12;  // for leaving the kernels that serve a single row
constexpr int kGpuMatvecRows = 8;
constexpr double kGpuMatvecShare = 0.5;  // of both, that a step of up to so many rows pays
constexpr double kHostRowCost = 0.2;
constexpr double kGpuPromptRowCost = 0.01;
constexpr double kHostPromptRowCost = 0.12;
// A GPU plans a new shape of step in each of its two slots, and then records it in each.
constexpr int kGpuWarmUps = 4;

double step_bytes(const graph::Graph& graph, int rows) {
  return graph::step_cost(graph, {{{0, rows}}, rows}).memory_bytes();
}

void check_vocabulary(const format::ModelFile& file, const format::ModelFile& draft_file) {
  const text::Tokenizer own = text::Tokenizer::load(file), draft = text::Tokenizer::load(draft_file);
  const std::string name = draft_file.path().string();
  // Models of one family pad their vocabularies differently, and name a few spare tokens differently.
  constexpr int64_t kMostPadding = 1024;
  if (std::abs(own.size() - draft.size()) > kMostPadding) {
    throw InputError("the draft model {} has another vocabulary: {} tokens, and the model has {}", name, draft.size(),
                     own.size());
  }
  for (Token token = 0; token < std::min(own.size(), draft.size()); ++token) {
    const auto is_spare = [token](const text::Tokenizer& each) {
      return each.is_control(token) || each.bytes(token).empty();
    };
    if (own.bytes(token) == draft.bytes(token) || is_spare(own) || is_spare(draft)) continue;
    throw InputError("the draft model {} has another vocabulary: its token {} is {:?}, and the model's is {:?}", name,
                     token, draft.bytes(token), own.bytes(token));
  }
}

// A drafter's results need not repeat, and nobody looks into it.
LoadOptions drafter_options(const LoadOptions& options) {
  return {
      .backend = options.backend,
      .parallel = options.parallel == 0 ? kMostDraftingSequences : std::min(options.parallel, kMostDraftingSequences),
      .batch_rows = options.batch_rows == 0 ? kMostDrafterRows : std::min(options.batch_rows, kMostDrafterRows),
      .progress = options.progress};
}

int draft_context(const models::Model& draft, uint64_t free_bytes) {
  double token_bytes = 1;
  for (const graph::Cache& cache : draft.graph.caches) {
    if (cache.kind == graph::CacheKind::kFull) token_bytes += graph::token_bytes(cache) * cache.layers;
  }
  const double affordable = static_cast<double>(free_bytes) / kMemoryPerDraftCacheByte / token_bytes;
  return std::min(draft.trained_context, static_cast<int>(std::clamp<double>(affordable, 1024, kLongestDraftContext)));
}

std::unique_ptr<Drafter> load_model_drafter(models::Model& model, const backends::OpenedDevice& device,
                                            const LoadOptions& options) {
  const auto draft =
      std::make_shared<const models::Model>(models::build_model(format::ModelFile::open(options.draft_model)));
  if (!draft->graph.logits) throw InputError("the draft model {} gives embeddings, and no tokens", options.draft_model);
  check_vocabulary(model.file, draft->file);
  model.storage.push_back(draft);
  backends::Backend* const backend = device.backend.get();
  LoadOptions own = drafter_options(options);
  own.context = options.context != 0 ? std::min(options.context, draft->trained_context)
                                     : draft_context(*draft, backend->free_bytes());
  if (own.parallel > 1) own.cache_tokens = 2 * own.context;
  own.checkpoints = 3 * own.parallel;  // one for each sequence that drafts, and two for each that is kept
  const Placement placement = place(*draft, std::span(&backend, 1), own);
  const bool pipelined =
      device.is_gpu && options.enabled(kPipelining) && describe_offload(placement.segments.front().graph).empty();
  return make_model_drafter(backend->load(placement.segments.front().graph, placement.options),
                            {draft->graph.caches, placement.options, draft->vocabulary, false, pipelined},
                            model.vocabulary, step_bytes(draft->graph, 1) / step_bytes(model.graph, 1));
}

std::unique_ptr<Drafter> load_head_drafter(models::Model& model, backends::Backend* backend,
                                           const LoadOptions& options) {
  constexpr int kLeastContext = 2 * graph::kPageTokens;
  const auto head = std::make_shared<const models::Model>(models::take_prediction_head(model));
  model.storage.push_back(head);
  LoadOptions own = drafter_options(options);
  own.context = std::clamp(options.context != 0 ? options.context : model.trained_context, kLeastContext, kHeadContext);
  own.hidden_states = true;
  const Placement placement = place(*head, std::span(&backend, 1), own);
  return make_head_drafter(backend->load(placement.segments.front().graph, placement.options), placement.options,
                           model.graph.values[model.graph.carry.value()].width,
                           step_bytes(head->graph, 1) / step_bytes(model.graph, 1));
}

}  // namespace

std::unique_ptr<Drafter> load_drafter(models::Model& model, const backends::OpenedDevice& device,
                                      const LoadOptions& options) {
  if (options.draft_tokens == 0 || !model.graph.logits) return nullptr;
  if (options.draft_source == DraftSource::kModel) return load_model_drafter(model, device, options);
  if (options.draft_source == DraftSource::kHead) return load_head_drafter(model, device.backend.get(), options);
  return make_lookup_drafter();
}

std::unique_ptr<Speculator> make_speculator(std::unique_ptr<Drafter> drafter, const models::Model& model,
                                            const backends::ProgramOptions& limits, GpuShare gpu,
                                            const LoadOptions& options) {
  constexpr int kMostRows = 128;
  const bool on_gpu = gpu == GpuShare::kWhole;
  const bool timed = options.enabled(kTimedDrafts) || options.deterministic || gpu == GpuShare::kNone;
  Speculator::Options own{
      .max_drafts = options.draft_tokens,
      .adaptive = options.enabled(kAdaptiveDrafts),
      .max_sequences = limits.max_spans,
      .costs = {.warm_ups = on_gpu ? kGpuWarmUps : 0, .timed = timed},
      .prompt_row = on_gpu ? kGpuPromptRowCost : kHostPromptRowCost,
      .recurrent = std::ranges::count(model.graph.caches, graph::CacheKind::kRecurrent, &graph::Cache::kind) != 0};
  const bool dense = std::ranges::none_of(model.graph.nodes, [](const graph::Node& node) {
    return std::holds_alternative<graph::Experts>(node.operation);
  });
  const bool chains = on_gpu && dense && !options.deterministic;
  // More rows read more of a mixture's experts.
  const double plain_bytes = step_bytes(model.graph, 1), row = on_gpu ? kGpuRowCost : kHostRowCost;
  for (int rows = 1; rows <= std::min(limits.max_outputs, kMostRows); ++rows) {
    const double batch = on_gpu && rows > 1 ? kGpuBatchCost : 0;
    const double share = chains && rows <= kGpuMatvecRows ? kGpuMatvecShare : 1;
    own.costs.expected.push_back(step_bytes(model.graph, rows) / plain_bytes + share * (batch + row * (rows - 1)));
  }
  return std::make_unique<Speculator>(std::move(drafter), std::move(own));
}

}  // namespace ridge::engine
