#include "engine/placement.h"

#include <algorithm>
#include <optional>

#include "backends/common/resident_weights.h"
#include "base/arithmetic.h"
#include "base/error.h"
#include "engine/offload.h"
#include "engine/pool_sizes.h"
#include "engine/split/plan.h"
#include "graph/fusion.h"

namespace ridge::engine {
namespace {

using graph::kPageTokens;

// A default context shorter than this would be of no use, so the model counts as not fitting.
constexpr int kLeastDefaultContext = 512;

// A server's sequences in a step, where the user names no number: about where throughput stops growing.
constexpr int kHostParallel = 16;
constexpr int kRowsPerDefaultSequence = 16;

// Where weights must leave the card anyway, the default context takes this share of it, and has at least this length.
constexpr int kOffloadCacheShare = 8;
constexpr int kLeastOffloadContext = 4096;
// A step that streams weights takes as long for any number of rows, so it has as many as this share has room for.
constexpr int kOffloadWorkShare = 3;
constexpr int kMostOffloadRows = 4096;

// The largest n in [1, most] that passes, or 0. Whatever passes must pass for every smaller n too.
template <class Test>
int largest_passing(int most, Test passes) {
  if (most < 1 || passes(most)) return std::max(most, 0);
  int low = 0;
  while (most - low > 1) {
    const int middle = low + (most - low) / 2;
    (passes(middle) ? low : most) = middle;
  }
  return low;
}

struct Demand {
  uint64_t weights = 0;
  uint64_t cache = 0;
  uint64_t work = 0;

  uint64_t total() const { return weights + cache + work; }
};

class Placer {
 public:
  Placer(const models::Model& model, std::span<backends::Backend* const> backends, const LoadOptions& options)
      : model_(model), backends_(backends), options_(options) {
    for (const backends::Backend* backend : backends) free_.push_back(backend->free_bytes());
    rows_ = options.batch_rows != 0 ? options.batch_rows : backends[0]->preferred_rows();
    const bool on_host = backends.back()->runs_from_mapping();
    parallel_ = options.parallel != 0 ? options.parallel
                : on_host             ? kHostParallel
                                      : backends[0]->preferred_rows() / kRowsPerDefaultSequence;
  }

  Placement place() {
    const int gpu_layers = backends_.size() > 1 ? options_.gpu_layers.value() : model_.layers();
    return settle(cut(gpu_layers), gpu_layers);
  }

  Placement place(std::span<const graph::Share> shares) {
    split_ = true;
    std::vector<graph::Segment> segments;
    for (const graph::Share& share : shares) segments.push_back({static_cast<int>(segments.size()), share.graph});
    return settle(std::move(segments), model_.layers());
  }

 private:
  Placement settle(std::vector<graph::Segment> segments, int gpu_layers) {
    const auto pool_tokens = static_cast<int>(options_.cache_tokens.value_or(0));
    if (pool_tokens != 0 && pool_tokens < options_.context) {
      throw UsageError("a cache of {} tokens cannot hold a context of {}", pool_tokens, options_.context);
    }
    const int longest = options_.context != 0
                            ? options_.context
                            : std::min(model_.trained_context, pool_tokens != 0 ? pool_tokens : kMaxContext);
    const int shortest = options_.context != 0 ? longest : std::min(longest, kLeastDefaultContext);
    if (!split_ && may_offload() && largest_context(segments, shortest) < shortest) offload(segments.front(), longest);
    if (options_.cpu_expert_layers > 0 && is_card()) widen_steps(segments.back(), shortest);
    const int context = largest_context(segments, longest);
    if (context < shortest) refuse(segments, gpu_layers, shortest, context);
    const int pool = options_.cache_tokens == 0 ? default_pool(segments, context) : 0;
    return {std::move(segments), program_options(context, pool)};
  }

  bool is_card() const { return !backends_[0]->runs_from_mapping(); }
  bool shares_memory() const { return backends_[0]->shares_host_memory(); }
  bool may_offload() const {
    return is_card() && !shares_memory() && options_.gpu_layers.value_or(-1) < 0 && !options_.cpu_expert_layers;
  }

  // Moves as few nodes to the host as leave room for the context. It changes nothing if that cannot help.
  void offload(graph::Segment& segment, int longest) {
    const auto most = static_cast<int>(offload_order(segment.graph).size());
    const auto with = [&](int count) { return graph::Segment{segment.device, with_offload(segment.graph, count)}; };
    const graph::Segment bare = with(most);
    const int least = options_.context != 0 ? longest : std::min(longest, kLeastDefaultContext);
    if (most == 0 || !fits(bare, least)) return;
    widen_steps(bare, least);
    const int modest = kPageTokens * largest_passing(ceil_div(longest, kPageTokens), [&](int pages) {
                         return demand(bare, pages * kPageTokens).cache <= usable(0) / kOffloadCacheShare;
                       });
    const int context = largest_context({bare}, std::clamp(std::max(modest, kLeastOffloadContext), least, longest));
    segment = with(most - largest_passing(most - 1, [&](int kept) { return fits(with(most - kept), context); }));
  }

  void widen_steps(const graph::Segment& segment, int context) {
    if (options_.batch_rows != 0 || describe_offload(segment.graph).empty()) return;
    const int preferred = rows_;
    const auto too_wide = [&] {
      return !fits(segment, context) || demand(segment, context).work > usable(0) / kOffloadWorkShare;
    };
    for (rows_ = std::max(preferred, kMostOffloadRows); rows_ > preferred && too_wide();) rows_ /= 2;
  }

  std::vector<graph::Segment> cut(int gpu_layers) const {
    graph::Graph graph = model_.graph;
    if (gpu_layers < model_.layers()) {
      for (int node = 0; node < model_.layer_starts[model_.layers() - gpu_layers]; ++node) graph.nodes[node].device = 1;
    }
    const int host_layers = is_card() ? options_.cpu_expert_layers.value_or(0) : 0;
    const auto end = host_layers < model_.layers() ? model_.layer_starts[host_layers] : std::ssize(graph.nodes);
    for (graph::Node& node : std::span(graph.nodes).first(end)) {
      node.on_host = node.device == 0 && std::holds_alternative<graph::Experts>(node.operation);
    }
    if (!options_.hidden_states) graph.hidden.reset();
    if (options_.enabled(kEarlySelect)) graph = graph::select_rows_early(graph);
    if (options_.enabled(kFusion)) graph = graph::fuse(graph);
    return graph::split_by_device(graph);
  }

  // `pool` is the tokens of a shared pool whose size is being chosen. It holds one context at least.
  backends::ProgramOptions program_options(int context, int pool = 0) const {
    backends::ProgramOptions program{.max_rows = std::max(rows_, parallel_),
                                     .max_spans = parallel_,
                                     .max_context = context,
                                     .batch_invariant = options_.deterministic,
                                     .progress = options_.progress};
    size_pools(model_.graph.caches, options_, pool, free_[0], program);
    return program;
  }

  // A context for each sequence, as far as that leaves half of each device's spare memory to other programs.
  int default_pool(const std::vector<graph::Segment>& segments, int context) const {
    const int64_t most =
        std::min<int64_t>(int64_t{parallel_} * ceil_div(context, kPageTokens), kMaxCacheTokens / kPageTokens);
    return kPageTokens * largest_passing(static_cast<int>(most), [&](int pages) {
             return std::ranges::all_of(segments, [&](const graph::Segment& segment) {
               const Demand need = demand_beside(segment, segments, context, pages * kPageTokens);
               return need.total() + need.cache <= usable(segment.device);
             });
           });
  }

  Demand demand(const graph::Segment& segment, int context, int pool = 0) const {
    const backends::ProgramOptions program = program_options(context, pool);
    const backends::MemoryNeed need = backends_[segment.device]->memory_need(segment.graph, program);
    Demand demand{.weights = need.weights + (shares_memory() ? need.host : 0), .work = need.work};
    for (size_t cache = 0; cache < program.pages.size(); ++cache) {
      demand.cache += need.page_bytes[cache] * program.pages[cache];
    }
    return demand;
  }

  // What a segment's memory must hold. The host's also holds the segment of a card that shares it.
  Demand demand_beside(const graph::Segment& segment, std::span<const graph::Segment> all, int context,
                       int pool = 0) const {
    Demand need = demand(segment, context, pool);
    if (shares_memory() && segment.device != 0) need.work += demand(all.back(), context, pool).total();
    return need;
  }

  // Allocators round up, and other programs on the device grow.
  uint64_t usable(int device) const { return free_[device] - std::min<uint64_t>(free_[device] / 32, 512 << 20); }

  bool fits(const graph::Segment& segment, int context) const { return fits(segment, {&segment, 1}, context); }

  bool fits(const graph::Segment& segment, std::span<const graph::Segment> all, int context) const {
    Demand need = demand_beside(segment, all, context);
    const uint64_t room = usable(segment.device);
    // Weights that run from their mapping still need memory to be read into.
    if (backends_[segment.device]->runs_from_mapping()) {
      need.weights = backends::resident_weight_bytes(need.weights, room);
    }
    return need.total() <= room;
  }

  int largest_context(const std::vector<graph::Segment>& segments, int longest) const {
    const auto tokens = [&](int pages) { return std::min(longest, pages * kPageTokens); };
    return tokens(largest_passing(ceil_div(longest, kPageTokens), [&](int pages) {
      return std::ranges::all_of(segments,
                                 [&](const graph::Segment& segment) { return fits(segment, segments, tokens(pages)); });
    }));
  }

  // For -ngl; 0 if none fit. Layers that share keys come last, so it is the small counts that cannot be cut off.
  int most_fitting_layers(int most, int context) const {
    const auto fit = [&](int count) -> std::optional<bool> {
      try {
        return fits(cut(count).back(), context);
      } catch (const InputError&) {
        return std::nullopt;
      }
    };
    const int layers = largest_passing(most, [&](int count) { return fit(count).value_or(true); });
    return layers > 0 && fit(layers).has_value() ? layers : 0;
  }

  [[noreturn]] void refuse(const std::vector<graph::Segment>& segments, int gpu_layers, int context,
                           int fitting_context) const {
    const auto& segment =
        *std::ranges::find_if(segments, [&](const auto& each) { return !fits(each, segments, context); });
    std::string ways;
    if (fitting_context > 0) ways += fmt::format("-c {}, or ", fitting_context);
    if (options_.cache_tokens > 0) ways += "a lower --cache-tokens, or ";
    if (parallel_ > 1) ways += "a lower --parallel, or ";
    if (split_) {
      ways += "more devices, or ";
    } else if (!backends_[segment.device]->runs_from_mapping()) {
      if (options_.cpu_expert_layers) ways += "no --cpu-moe or --n-cpu-moe, or ";
      if (options_.gpu_layers >= 0 && !shares_memory()) ways += "no -ngl, or ";
      const int layers = shares_memory() ? 0 : most_fitting_layers(gpu_layers - 1, context);
      ways += layers > 0 ? fmt::format("-ngl {} -c {}, or ", layers, context) : "";
      ways += "--device cpu, or ";
    }
    const Demand need = demand_beside(segment, segments, context);
    throw DeviceError(
        "the model does not fit on {}: it needs {} ({} of weights, {} of cache for {} x {} tokens, {} to work in), and "
        "{} is free. Try {}a smaller model",
        backends_[segment.device]->description(), bytes_text(need.total()), bytes_text(need.weights),
        bytes_text(need.cache), options_.cache_tokens ? 1 : parallel_,
        std::max<int64_t>(context, options_.cache_tokens.value_or(0)), bytes_text(need.work),
        bytes_text(usable(segment.device)), ways);
  }

  const models::Model& model_;
  std::span<backends::Backend* const> backends_;
  const LoadOptions& options_;
  std::vector<uint64_t> free_;
  int parallel_ = 1;
  int rows_ = 0;  // of a step
  bool split_ = false;
};

}  // namespace

Placement place(const models::Model& model, std::span<backends::Backend* const> backends, const LoadOptions& options) {
  return Placer(model, backends, options).place();
}

Placement place_shares(const models::Model& model, std::span<backends::Backend* const> backends,
                       std::span<const graph::Share> shares, const LoadOptions& options) {
  return Placer(model, backends, options).place(shares);
}

}  // namespace ridge::engine
