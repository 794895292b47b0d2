#include "capi/model.h"

#include <array>
#include <atomic>
#include <cmath>
#include <functional>

#include "base/text_file.h"
#include "hub/hub.h"
#include "models/convert/cache.h"

namespace ridge::capi {
namespace {

// The streams are the process's own, so there is no reason to turn one away.
constexpr int kMaxQueued = 1 << 20;
constexpr ridge_load_options kDefaultLoad{.gpu_layers = -1, .cpu_moe_layers = -1};

// The registry keeps its callbacks for a load after a device's failure, by when the caller's may be gone.
class FirstLoad {
 public:
  explicit FirstLoad(Progress progress) : progress_(std::move(progress)) {}

  void report(std::string_view task, uint64_t done, uint64_t total) const {
    if (!over_) progress_(task, done, total);
  }

  void log(std::string_view line) {
    constexpr std::string_view kNote = "note: ";
    if (!over_ && line.starts_with(kNote)) notes_.append(line.substr(kNote.size())).append("\n");
  }

  // Gives the notes.
  std::string end() {
    over_ = true;
    return notes_;
  }

 private:
  Progress progress_;
  std::string notes_;
  std::atomic<bool> over_ = false;
};

// The enumerators of the C API count from 0.
template <class T, size_t N>
T choose(const std::array<T, N>& values, int32_t index, std::string_view name) {
  if (index < 0 || index >= std::ssize(values)) throw UsageError("{} takes 0 to {}, not {}", name, N - 1, index);
  return values[index];
}

void read_draft(const ridge_load_options& given, const hub::Observer& observer, engine::LoadOptions& load) {
  using enum engine::DraftSource;
  load.draft_source = choose(std::array{kLookup, kLookup, kHead, kModel}, given.draft, "draft");
  load.draft_tokens = given.draft == RIDGE_DRAFT_NONE ? 0 : engine::kMaxDraftTokens;
  if (given.draft == RIDGE_DRAFT_MODEL) {
    load.draft_model = hub::resolve(required(given.draft_model, "draft_model"), observer);
  } else if (given.draft_model != nullptr) {
    throw UsageError("draft_model needs draft to be RIDGE_DRAFT_MODEL");
  }
}

engine::LoadOptions read_load(const ridge_load_options& given, const hub::Observer& observer) {
  engine::LoadOptions load{.context = given.context,
                           .parallel = given.parallel,
                           .deterministic = given.deterministic != 0,
                           .progress = observer.progress,
                           .cache_tokens = given.cache_tokens};
  if (given.device != nullptr) load.device = given.device;
  load.backend.threads = given.threads;
  load.backend.gpu_memory = given.gpu_memory;
  if (given.gpu_layers >= 0) load.gpu_layers = given.gpu_layers;
  if (given.cpu_moe_layers >= 0) load.cpu_expert_layers = given.cpu_moe_layers;
  load.cache_type = choose(std::array{graph::CacheType::kF16, graph::CacheType::kQ8_0}, given.cache_type, "cache_type");
  read_draft(given, observer, load);
  return load;
}

server::ModelSettings read_settings(const ridge_load_options& given, const hub::Observer& observer) {
  using enum models::Pooling;
  server::ModelSettings settings{.load = read_load(given, observer), .service = {.max_queued = kMaxQueued}};
  if (given.chat_template != nullptr) settings.chat_template = decode_text(given.chat_template, "the chat template");
  const models::Pooling pooling = choose(std::array{kNone, kMean, kFirst, kLast}, given.pooling, "pooling");
  if (pooling != kNone) settings.pooling = pooling;
  for (const auto& [name, scale] : array(given.adapters, given.adapter_count, "adapters")) {
    if (!std::isfinite(scale)) throw UsageError("an adapter's scale is {}", scale);
    settings.adapters.push_back({hub::resolve_adapter(required(name, "an adapter's name"), observer), scale});
  }
  return settings;
}

void describe(ridge_model& model) {
  const server::Lease lease = lease_of(&model);
  const engine::Embedder* embedder = lease->embedder();
  const bool embeds = embedder != nullptr && !embedder->ranks();
  model.facts = lease->facts();
  model.device = lease->device();
  model.info = {.architecture = model.facts.architecture.c_str(),
                .quantization = model.facts.quantization.c_str(),
                .device = model.device.c_str(),
                .notes = model.notes.c_str(),
                .parameters = model.facts.parameters,
                .kind = embedder == nullptr ? RIDGE_MODEL_GENERATES
                        : embeds            ? RIDGE_MODEL_EMBEDS
                                            : RIDGE_MODEL_RANKS,
                .context = lease.context,
                .vocabulary = lease->vocabulary(),
                .embedding_width = embeds ? embedder->width() : 0};
}

std::unique_ptr<ridge_model> load_model(const std::string& name, const ridge_load_options& given) {
  if (name.empty()) throw UsageError("the model's name is empty");
  const auto first = std::make_shared<FirstLoad>(progress_of(given.progress, given.user));
  const hub::Observer observer{.progress = std::bind_front(&FirstLoad::report, first)};
  server::ModelsOptions options{.settings = read_settings(given, observer),
                                .pinned_path = hub::resolve(name, observer),
                                .pinned_name = name,
                                .log = std::bind_front(&FirstLoad::log, first)};
  if (given.quant != nullptr) {
    options.pinned_path = models::quantize_cached(options.pinned_path, given.quant, observer.progress);
  }
  auto model = std::make_unique<ridge_model>();
  model->models = std::make_shared<server::Models>(std::move(options));
  model->notes = first->end();
  describe(*model);
  return model;
}

}  // namespace
}  // namespace ridge::capi

void ridge_load_options_init(ridge_load_options* options, size_t size) noexcept {
  ridge::capi::write_struct(options, size, ridge::capi::kDefaultLoad);
}

ridge_error* ridge_model_load(const char* name, const ridge_load_options* options, ridge_model** model) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    ridge_model*& loaded = output(model, "model");
    loaded = load_model(required(name, "name"), read_struct(options, kDefaultLoad, "options")).release();
  });
}

void ridge_model_free(ridge_model* model) noexcept { delete model; }

const ridge_info* ridge_model_info(const ridge_model* model) noexcept {
  return model != nullptr ? &model->info : nullptr;
}

ridge_error* ridge_model_stats(const ridge_model* model, ridge_stats* stats) noexcept {
  using namespace ridge::capi;
  return guarded([&] {
    check_size(required(stats, "stats")->size, "stats");
    const ridge::engine::ServiceStats now = lease_of(model)->service().stats();
    write_struct(stats, stats->size,
                 {.running = now.running,
                  .queued = now.queued,
                  .prompt_tokens = now.prompt_tokens,
                  .cached_tokens = now.cached_tokens,
                  .generated_tokens = now.generated_tokens,
                  .steps = now.steps,
                  .busy_seconds = now.busy_seconds,
                  .limit_seconds = now.limit_seconds});
  });
}
