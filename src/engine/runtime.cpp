#include "engine/runtime.h"

#include <algorithm>

#include "base/ascii.h"
#include "base/error.h"
#include "engine/chained_program.h"
#include "engine/fingerprint.h"
#include "engine/offload.h"
#include "engine/speculation/setup.h"
#include "engine/split/loader.h"
#include "models/context.h"

namespace ridge::engine {
namespace {

constexpr int kMaxThreads = 1024;

void check_range(std::string_view what, int64_t value, int least, int most) {
  if (value < least || value > most) throw UsageError("{} must be {} to {}, not {}", what, least, most, value);
}

void check_options(const LoadOptions& options) {
  check_range("the context", options.context, 0, kMaxContext);
  check_range("the number of parallel sequences", options.parallel, options.cache_tokens ? 0 : 1, kMaxParallel);
  check_range("the tokens in the cache", options.cache_tokens.value_or(0), 0, kMaxCacheTokens);
  check_range("the layers with experts on the CPU", options.cpu_expert_layers.value_or(0), 0, INT32_MAX);
  check_range("the batch size", options.batch_rows, 0, kMaxBatchRows);
  check_range("the number of checkpoints", options.checkpoints, -1, kMaxParallel);
  check_range("the number of drafts", options.draft_tokens, 0, kMaxDraftTokens);
  check_range("the number of threads", options.backend.threads, 0, kMaxThreads);
}

void check_levers(const std::vector<backends::OpenedDevice>& devices, const LoadOptions& options) {
  std::vector<backends::Lever> levers(kEngineLevers.begin(), kEngineLevers.end());
  levers.insert(levers.end(), {kAdaptiveDrafts, kTimedDrafts});
  if (is_split(options)) levers.push_back(kNccl);
  for (const auto& device : devices) std::ranges::copy(device.backend->levers(), std::back_inserter(levers));
  for (const std::string& name : options.backend.disabled) {
    if (std::ranges::count(levers, name, &backends::Lever::name) != 0) continue;
    std::string list;
    for (const backends::Lever& lever : levers) list += fmt::format("\n  {:<20} {}", lever.name, lever.description);
    throw UsageError("there is no lever '{}' on {}. These are the levers:{}", name, devices[0].backend->description(),
                     list);
  }
}

const backends::HostSide* host_side(const backends::Program& program) {
  const auto* offloading = dynamic_cast<const backends::OffloadingProgram*>(&program);
  return offloading != nullptr ? offloading->host_side() : nullptr;
}

backends::Observer with_widths(const Observer& observer, const graph::Graph& graph) {
  return [observer, &graph](const graph::Node& node, int output, std::span<const float> values) {
    observer(node, output, graph.values[node.outputs[output]].width, values);
  };
}

}  // namespace

Runtime::Runtime(models::Model model, const LoadOptions& options)
    : model_(models::for_context(std::move(model), options.context)), disabled_(options.backend.disabled) {
  check_options(options);
  for (graph::Cache& cache : model_.graph.caches) {
    if (cache.kind != graph::CacheKind::kRecurrent) cache.type = options.cache_type;
  }
  const auto split = is_split(options) ? std::make_unique<SplitLoader>(model_, options) : nullptr;
  split ? devices_.push_back(split->open_device()) : open_devices(options);
  check_levers(devices_, options);
  std::vector<backends::Backend*> backends(devices_.size());
  std::ranges::transform(devices_, backends.begin(), [](const auto& device) { return device.backend.get(); });
  std::unique_ptr<Drafter> drafter = load_drafter(model_, devices_[0], options);
  placement_ = split ? split->place(model_, *backends[0]) : place(model_, backends, options);
  if (placement_.options.max_context > model_.trained_context) {
    notes_.push_back(fmt::format("a context of {} is longer than the {} tokens that the model was trained for",
                                 placement_.options.max_context, model_.trained_context));
  }

  if (!model_.graph.logits && model_.pooling == models::Pooling::kNone) {
    notes_.emplace_back(
        "the model states no pooling, so its tokens are averaged. --pooling chooses, and 'ridge pull' fetches a "
        "modules.json that another program left out");
  }

  std::vector<std::unique_ptr<backends::Program>> programs;
  if (split) {
    description_ = split->description();
    notes_.insert(notes_.end(), split->notes().begin(), split->notes().end());
    programs.push_back(split->load(*backends[0], placement_.options));
    segments_.push_back({backends[0], programs.back().get()});
  }
  // The segments of a split model are its ranks' shares, which they have now loaded.
  for (const graph::Segment& segment : std::span(placement_.segments).first(split ? 0 : placement_.segments.size())) {
    backends::ProgramOptions program = placement_.options;
    if (options.observer) program.observer = with_widths(options.observer, segment.graph);
    programs.push_back(backends[segment.device]->load(segment.graph, program));
    segments_.push_back({backends[segment.device], programs.back().get()});
  }
  program_ = chain_programs(std::move(programs));
  const backends::HostSide* host = host_side(*segments_.back().program);
  if (host != nullptr) {
    description_ += " and " + host->cpu;
    notes_.push_back(describe_plan(placement_.segments.back().graph, *host));
  } else if (options.cpu_expert_layers > 0) {
    notes_.emplace_back("no experts were moved to the CPU, since none were on a GPU");
  }
  // On the host a step runs inside submit(), so a second one in flight would only hold back the first one's token.
  pipelined_ = options.enabled(kPipelining) && devices_.size() == 1 && devices_[0].is_gpu && !options.observer &&
               host == nullptr && !split;
  engine_ = std::make_unique<Engine>(*program_, Engine::Options{model_.graph.caches, placement_.options,
                                                                model_.vocabulary, options.hidden_states, pipelined_});
  if (!drafter) return;
  const GpuShare part = devices_.size() == 1 && host == nullptr ? GpuShare::kWhole : GpuShare::kPart;
  engine_->speculate(make_speculator(std::move(drafter), model_, placement_.options,
                                     devices_[0].is_gpu ? part : GpuShare::kNone, options));
}

void Runtime::open_devices(const LoadOptions& options) {
  const int asked = options.gpu_layers.value_or(-1);
  const int gpu_layers = asked < 0 ? model_.layers() : std::min(asked, model_.layers());
  devices_.push_back(backends::open_device(
      gpu_layers == 0 && equal_ignoring_case(options.device, "auto") ? "cpu" : options.device, options.backend));
  if (gpu_layers == 0 && devices_[0].is_gpu) devices_[0] = backends::open_device("cpu", options.backend);
  if (!devices_[0].note.empty()) notes_.push_back(devices_[0].note);
  description_ = devices_[0].backend->description();
  if (!devices_[0].is_gpu) {
    if (asked > 0) notes_.push_back(fmt::format("-ngl {} has no effect without a GPU", asked));
  } else if (gpu_layers < model_.layers()) {
    devices_.push_back(backends::open_device("cpu", options.backend));
    description_ = fmt::format("{} for {} layers and {} for {}", description_, gpu_layers,
                               devices_[1].backend->description(), model_.layers() - gpu_layers);
  }
}

std::string Runtime::fingerprint() const {
  std::string text = engine::fingerprint(model_);
  for (const auto& [backend, program] : segments_) {
    // What follows a comma, such as the count of threads, changes no bit that the levers do not.
    const std::string device = backend->description();
    text += fmt::format("|{}|{}", device.substr(0, device.find(',')), program->traits().generated_rows_differ);
    for (int cache = 0; cache < std::ssize(model_.graph.caches); ++cache) {
      text += fmt::format("|{}", program->page_bytes(cache));
    }
  }
  if (const auto* split = dynamic_cast<const SplitProgram*>(program_.get())) text += split->layout();
  if (const backends::HostSide* host = host_side(*segments_.back().program)) {
    text += fmt::format("|{}|{}|{}", describe_offload(placement_.segments.back().graph),
                        host->cpu.substr(0, host->cpu.find(',')), host->bus_bytes_per_s > 0);
  }
  for (const graph::Cache& cache : placement_.segments.front().graph.caches) {
    if (cache.type != graph::CacheType::kF16) text += fmt::format("|cache type {}", static_cast<int>(cache.type));
  }
  // With LongRoPE, one file has two rotations.
  for (const graph::Node& node : model_.graph.nodes) {
    const auto* attention = std::get_if<graph::Attention>(&node.operation);
    if (attention == nullptr || !attention->rope || model_.file.find("rope_factors_short.weight") == nullptr) continue;
    for (const float frequency : attention->rope->frequencies) text += fmt::format("|{}", frequency);
    break;
  }
  for (const std::string& lever : disabled_) {
    if (lever != kAdaptiveDrafts.name && lever != kTimedDrafts.name) text += "|" + lever;
  }
  return text;
}

graph::Cost Runtime::cost(const graph::StepShape& shape) const {
  graph::Cost total;
  for (const graph::Segment& segment : placement_.segments) total += graph::step_cost(segment.graph, shape);
  return total;
}

double Runtime::limit_seconds(const graph::StepShape& shape) {
  if (auto* split = dynamic_cast<SplitProgram*>(program_.get())) return split->limit_seconds(shape);
  double seconds = 0;
  for (const graph::Segment& segment : placement_.segments) {
    const backends::Limits limits = devices_[segment.device].backend->limits();
    if (limits.read_bytes_per_s == 0) return 0;
    const backends::HostSide* host = segment.device == 0 ? host_side(*segments_.back().program) : nullptr;
    const double alone = graph::limit_seconds(segment.graph, shape, limits.read_bytes_per_s, limits.flops_per_s);
    seconds += host != nullptr ? std::max(alone, host_limit_seconds(segment.graph, shape, *host)) : alone;
  }
  return seconds;
}

backends::Sampling default_sampling(const format::ModelFile& file) {
  const auto read = [&](std::string_view name, double fallback, double most) {
    const double value = file.metadata().find_number(fmt::format("general.sampling.{}", name)).value_or(fallback);
    return value >= 0 ? std::min(value, most) : 0;  // a top-k of -1 is a common way to write "off"
  };
  return {.temperature = static_cast<float>(read("temp", 0.8, 100)),
          .top_k = static_cast<int32_t>(read("top_k", 40, 1 << 30)),
          .top_p = static_cast<float>(read("top_p", 0.95, 1)),
          .min_p = static_cast<float>(read("min_p", 0.05, 1))};
}

}  // namespace ridge::engine
