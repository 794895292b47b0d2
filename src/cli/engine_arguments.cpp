#include "cli/engine_arguments.h"

#include <algorithm>

#include "base/error.h"
#include "cli/dispatch.h"
#include "cli/launched.h"
#include "cli/letter_case.h"
#include "cli/model_argument.h"
#include "cli/quantities.h"
#include "engine/split/ranks.h"

namespace ridge::cli {

void EngineArguments::declare(Arguments& arguments, const std::string& context_help) {
  arguments.option(
      "--device", options_.device,
      "auto, cpu, cuda[:N], reference or virtual:CARD; a list such as cuda:0,1 splits the model (default: auto)");
  arguments.option("--split", split_, "Among devices or mpirun's ranks: tensor or pipeline (default: what suits them)");
  arguments.option("--rank-timeout", rank_timeout_, "Under mpirun, how long a rank may be silent (default: 5s)");
  arguments.option("-t,--threads", options_.backend.threads, "CPU threads (default: the cores that Ridge may use)");
  declare_instruction_set(arguments, options_.backend.instruction_set);
  arguments.option("-c,--ctx", options_.context, context_help);
  arguments.option("-b,--batch", options_.batch_rows, "Tokens in a prefill step (default: what suits the device)");
  arguments.option("--ngl,--gpu-layers", options_.gpu_layers, "Layers on the GPU, also -ngl; the CPU runs the rest");
  arguments.flag("--cpu-moe", cpu_moe_,
                 "Keep all experts in host memory (default: those that the GPU has no room for)");
  arguments.option("--n-cpu-moe", options_.cpu_expert_layers, "The same for the first N layers, also -ncmoe");
  arguments.option("--gpu-memory", gpu_memory_, "The most GPU memory to allocate, such as 8GB (default: what is free)");
  arguments.repeated("--cache-type,--cache-type-k,--cache-type-v", cache_types_,
                     "f16 or q8_0, for both keys and values; also -ctk and -ctv (default: f16)");
  arguments.flag("--deterministic", options_.deterministic, "Give the same bits in any batch and any chunking");
  arguments.list("--disable", disabled_, "Turn off optimisations; an unknown name lists them");
}

void declare_instruction_set(Arguments& arguments, std::string& name) {
  arguments.option("--instruction-set", name,
                   "The CPU kernels, of those that `ridge info` lists (default: the best tried)");
}

graph::CacheType parse_cache_type(const std::string& name) {
  const std::string type = lower_case(name);
  if (type != "f16" && type != "q8_0") throw UsageError("--cache-type takes f16 or q8_0, not '{}'", name);
  return type == "f16" ? graph::CacheType::kF16 : graph::CacheType::kQ8_0;
}

engine::Split parse_split(const std::string& name) {
  const std::string kind = lower_case(name);
  if (kind == "tensor") return engine::Split::kTensor;
  if (kind == "pipeline") return engine::Split::kPipeline;
  if (kind != "auto") throw UsageError("--split takes auto, tensor or pipeline, not '{}'", name);
  return engine::Split::kAuto;
}

int EngineArguments::across_ranks(const ModelArgument& model, const std::function<int()>& command) {
  const std::chrono::milliseconds timeout = parse_duration("--rank-timeout", rank_timeout_);
  if (timeout < std::chrono::seconds(1)) throw UsageError("--rank-timeout takes 1s or more, not {}", rank_timeout_);
  if (!is_launched()) return command();
  const auto lead = [&](const std::shared_ptr<engine::Ranks>& ranks) {
    ranks_ = ranks;
    if (!model.is_given()) throw UsageError("under mpirun, MODEL is required");
    return command();
  };
  return run_launched(timeout, lead, [&](const engine::Ranks& ranks) {
    ranks.follow([&] { return model.load_any(); }, [&] { return own_options(); });
  });
}

engine::LoadOptions EngineArguments::options() const {
  engine::LoadOptions options = own_options();
  options.ranks = ranks_.lock();
  if (!options.ranks && is_launched()) {
    throw UsageError("this command cannot be split among mpirun's ranks; run, serve, bench, perplexity and embed can");
  }
  return options;
}

engine::LoadOptions EngineArguments::own_options() const {
  engine::LoadOptions options = options_;
  options.split = parse_split(split_);
  for (const std::string& name : disabled_) options.backend.disabled.insert(lower_case(name));
  if (cpu_moe_) options.cpu_expert_layers = INT32_MAX;
  if (!gpu_memory_.empty()) options.backend.gpu_memory = std::max<uint64_t>(parse_size("--gpu-memory", gpu_memory_), 1);
  for (const std::string& name : cache_types_) {
    options.cache_type = parse_cache_type(name);
    if (options.cache_type != parse_cache_type(cache_types_.front())) {
      throw UsageError("keys and values have one cache type, and {} and {} were given", cache_types_.front(), name);
    }
  }
  options.progress = terminal_progress();
  return options;
}

void print_placement(engine::Runtime& runtime) {
  clear_progress();
  for (const std::string& note : runtime.notes()) fmt::print(stderr, "note: {}\n", note);
  fmt::print(stderr, "{}, context {}\n", runtime.description(), runtime.engine().context());
}

}  // namespace ridge::cli
