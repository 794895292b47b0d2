#include <cstdio>
#include <limits>
#include <thread>

#include "base/text_file.h"
#include "cli/descriptors.h"
#include "cli/dispatch.h"
#include "cli/draft_arguments.h"
#include "cli/engine_arguments.h"
#include "cli/http_arguments.h"
#include "cli/letter_case.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "cli/sampler_arguments.h"
#include "cli/server_log.h"
#include "engine/split/ranks.h"
#include "hub/hub.h"
#include "server/server.h"

namespace ridge::cli {
namespace {

using namespace std::chrono_literals;

constexpr int kMaxQueue = 1 << 20;
constexpr int kMaxModels = 1024;
constexpr int64_t kMaxKeyFileBytes = 1 << 20;

// The name that `ridge list` shows, or else the file's.
std::string name_for(const std::filesystem::path& path, const hub::Settings& hub) {
  for (const hub::CachedModel& model : hub::list_models(hub)) {
    if (std::error_code ignored; std::filesystem::equivalent(model.path, path, ignored)) return model.name.text();
  }
  std::filesystem::path whole = std::filesystem::absolute(path).lexically_normal();
  if (!whole.has_filename()) whole = whole.parent_path();
  return lower_case(whole.extension()) == ".gguf" ? whole.stem() : whole.filename();
}

class ServeCommand final : public Command {
 public:
  void declare(Arguments& arguments) override {
    arguments.summary("Serve the OpenAI, Anthropic and Ollama APIs, and a chat page");
    model_.declare(arguments);
    model_.declare_adapters(arguments);
    model_.declare_pooling(arguments);
    http_.declare_address(arguments);
    arguments.option("-a,--alias", alias_, "The model's name in replies and lists");
    arguments.option("--parallel", parallel_, "Replies in one batch; more wait (default: what suits the device)");
    arguments.option("--max-queue", service_.max_queued, "Replies that may wait; more are refused (default: 512)");
    arguments.option("--chat-template", template_file_, "A Jinja file to use instead of the model's template");
    arguments.option("--cache-tokens", cache_tokens_,
                     "Tokens in the pool that all requests share (default: what fits)");
    arguments.option("--cache-dir", cache_dir_, "Keep the prefix cache in this folder too, across restarts");
    arguments.option("--cache-size", cache_size_, "The most that --cache-dir holds (default: 16GiB)");
    arguments.option("--checkpoints", checkpoints_,
                     "Recurrent states or windows that the prefix cache keeps (default: what fits)");
    arguments.flag("--no-prefix-cache", no_prefix_cache_, "Compute every prompt from its start");
    arguments.option("--keep-alive", keep_alive_, "Without MODEL: unload after this idle time, or never (default: 5m)");
    arguments.option("--max-models", max_models_, "Without MODEL: models loaded at once (default: 3)");
    http_.declare_access(arguments);
    arguments.option("--drain", drain_, "How long requests may go on after SIGTERM or Ctrl-C (default: 30s)");
    arguments.option("--drain-notice", drain_notice_,
                     "Before that, fail /health and still take requests for this long (default: 0s)");
    arguments.flag("-q,--quiet", quiet_, "Log no requests");
    sampling_.declare(arguments);
    samplers_.declare(arguments);
    draft_.declare(arguments);
    engine_.declare(arguments, "Context for each request (default: the largest that fits, up to the trained length)");
    arguments.examples(
        "  ridge serve hf:HuggingFaceTB/SmolLM2-135M-Instruct\n"
        "  ridge serve model.gguf --host 0.0.0.0 --api-key-file keys.txt\n"
        "  ridge serve    # every model that 'ridge list' shows, loaded on demand");
  }

  int run() override {
    return engine_.across_ranks(model_, [this] { return lead(); });
  }

 private:
  int lead() {
    const std::chrono::milliseconds drain = parse_duration("--drain", drain_);
    const std::chrono::milliseconds notice = parse_duration("--drain-notice", drain_notice_);
    server::ServerOptions options = http_.options(kMaxKeyFileBytes);
    if (!quiet_) options.access_log = log_line;
    server::ModelsOptions models = models_options();
    allow_more_descriptors();
    server::Server server(options);
    if (!server.listener().is_loopback() && options.access.keys.empty()) {
      fmt::print(stderr, "warning: anyone who can reach {} port {} can use this server; --api-key prevents that\n",
                 options.host, server.listener().port());
    }
    model_.is_given() ? pin_model(models) : prepare_on_demand(models);
    server.start(std::move(models));
    clear_progress();
    fmt::print("Listening on {}\n", server.listener().url());
    std::fflush(stdout);
    std::clearerr(stdout);

    while (!interrupt_requested()) std::this_thread::sleep_for(50ms);
    if (notice > 0ms) {
      server.announce_stop();
      log_line(fmt::format("draining; /health fails, and requests are taken for {} s more", notice / 1.0s));
      std::this_thread::sleep_for(notice);
    }
    log_line(fmt::format("stopping; requests have {} s to finish, and a second signal ends them now", drain / 1.0s));
    server.stop(drain);
    return 0;
  }

  engine::ServiceOptions service_options() const {
    engine::ServiceOptions options = service_;
    in_range("--max-queue", options.max_queued, 0, kMaxQueue);
    if (cache_size_ && !cache_dir_) throw UsageError("--cache-size needs --cache-dir");
    if (cache_dir_ && cache_dir_->empty()) throw UsageError("--cache-dir is empty");
    if (cache_dir_ && no_prefix_cache_) throw UsageError("--cache-dir has nothing to keep with --no-prefix-cache");
    options.prefix_cache = !no_prefix_cache_;
    options.warn = log_line;
    options.cache_dir = cache_dir_.value_or("");
    if (cache_size_) options.cache_dir_bytes = parse_size("--cache-size", *cache_size_);
    return options;
  }

  server::ModelsOptions models_options() const {
    if (model_.is_given() && (keep_alive_ || max_models_)) {
      throw UsageError("--keep-alive and --max-models are for a server without MODEL; a MODEL stays loaded");
    }
    if (!model_.is_given() && (alias_ || !model_.quant().empty())) throw UsageError("--alias and --quant need a MODEL");
    if (!model_.is_given() && (model_.has_adapters() || model_.pooling()))
      throw UsageError("--lora and --pooling need a MODEL");
    if (alias_ && alias_->empty()) throw UsageError("--alias is empty");
    server::ModelsOptions options{.hub = hub::Settings::from_environment(), .log = log_line};
    if (max_models_) options.max_loaded = in_range("--max-models", *max_models_, 1, kMaxModels);
    if (keep_alive_) {
      const bool never = lower_case(*keep_alive_) == "never" || keep_alive_ == "-1";
      options.keep_alive = never ? -1ms : parse_duration("--keep-alive", *keep_alive_);
    }

    server::ModelSettings& settings = options.settings;
    settings.load = engine_.options();
    settings.load.parallel = in_range("--parallel", parallel_, 0, engine::kMaxParallel);
    settings.load.cache_tokens = in_range("--cache-tokens", cache_tokens_, 0, std::numeric_limits<int>::max());
    if (checkpoints_) settings.load.checkpoints = in_range("--checkpoints", *checkpoints_, 0, engine::kMaxParallel);
    if (no_prefix_cache_) settings.load.checkpoints = 0;
    if (draft_.needs_model() && !model_.is_given()) throw UsageError("--draft with a model or mtp needs a MODEL");
    settings.service = service_options();
    settings.samplers = samplers_.settings();
    draft_.apply(settings.load);
    settings.sampling = [this](const format::ModelFile& file) { return sampling_.resolve(file); };
    // A wrong flag or template should stop the server now, not fail each model as it loads.
    settings.sampling(format::ModelFile(format::ModelFile::Contents{}));
    if (template_file_) {
      settings.chat_template = read_text_file(*template_file_);
      if (settings.chat_template.empty()) throw InputError("the template {} is empty", *template_file_);
      const text::ChatTemplate parsed(settings.chat_template);
    }
    return options;
  }

  void pin_model(server::ModelsOptions& options) const {
    if (model_.name().empty()) throw UsageError("MODEL is empty; leave it out to serve what 'ridge list' shows");
    const std::filesystem::path source = resolve_model(model_.name());
    options.settings.pooling = model_.pooling();
    options.settings.adapters = model_.adapters();
    options.pinned_name = alias_ ? *alias_ : name_for(source, options.hub);
    options.pinned_path = model_.quant().empty() ? source : resolve_model(source, model_.quant());
  }

  static void prepare_on_demand(const server::ModelsOptions& options) {
    // A misspelt device stops the server. One that is merely unavailable may be back by the first request.
    try {
      for (const std::string& device : engine::device_list(options.settings.load.device)) {
        backends::open_device(device, options.settings.load.backend);
      }
    } catch (const DeviceError& error) {
      log_line(fmt::format("warning: {}", error.what()));
    }
    const hub::Settings& hub = options.hub;
    const size_t count = hub::list_models(hub).size();
    log_line(count == 0
                 ? fmt::format("no models are in {}; 'ridge pull hf:OWNER/REPO' downloads one", hub.cache.string())
                 : fmt::format("serving the models that 'ridge list' shows ({}), each on demand", count));
  }

  ModelArgument model_;
  EngineArguments engine_;
  SamplingArguments sampling_;
  SamplerArguments samplers_;
  DraftArguments draft_;
  HttpArguments http_;
  engine::ServiceOptions service_;
  std::optional<std::string> alias_;
  std::optional<std::string> template_file_;
  std::optional<std::string> cache_dir_;
  std::optional<std::string> cache_size_;
  std::optional<std::string> keep_alive_;
  std::optional<int> max_models_;
  std::optional<int> checkpoints_;
  std::string drain_ = "30s";
  std::string drain_notice_ = "0s";
  int parallel_ = 0;
  int cache_tokens_ = 0;
  bool no_prefix_cache_ = false;
  bool quiet_ = false;
};

}  // namespace

std::unique_ptr<Command> make_serve_command() { return std::make_unique<ServeCommand>(); }

}  // namespace ridge::cli
