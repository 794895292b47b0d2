// Times one model's steps under many settings with one load: cuda_tune MODEL [--deterministic] [--q8_0] < trials
//
// A trial is a line: `MODE SEQUENCES ROWS DEPTH [name=number,...]`. Every mode prints the median time of a replayed
// step. `step` prints only that; `kernels` adds each kernel's mean time, one launch at a time; and `timeline` adds what
// the blocks did inside the step. Up to 16 ROWS are a token and its drafts, and each is an output. The cache below
// DEPTH holds zeros, so use `ridge bench` for figures to quote.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <numeric>
#include <sstream>

#include "backends/cuda/program.h"
#include "base/error.h"
#include "gpu/nvidia_device.h"
#include "graph/fusion.h"
#include "models/model.h"

namespace ridge::backends::cuda {
namespace {

// Each cache gets up to 1,400 pages, and at most its share of this memory.
std::vector<int> pool_sizes(const graph::Graph& graph) {
  constexpr int64_t kMostPages = 1400, kBytes = int64_t{40} << 30;
  std::vector<int> pages;
  for (const graph::Cache& cache : lower(graph).caches) {
    const int64_t most = kBytes / std::ssize(graph.caches) / (layer_page_bytes(cache) * cache.layers);
    pages.push_back(static_cast<int>(std::min(kMostPages, most)));
  }
  return pages;
}

Step make_step(const graph::Graph& graph, int sequences, int rows, int depth, int vocabulary) {
  Step step{.generated = rows <= kMaxGeneratedRows};
  for (int sequence = 0; sequence < sequences; ++sequence) {
    Span& span = step.spans.emplace_back(Span{depth, rows});
    for (const graph::Cache& cache : graph.caches) {
      const int pages = cache.kind == graph::CacheKind::kRecurrent ? 1 : ceil_div(depth + rows, graph::kPageTokens);
      std::vector<int32_t>& table = span.pages.emplace_back(pages);
      std::iota(table.begin(), table.end(), sequence * pages);
    }
    for (int row = 0; row < rows; ++row)
      step.tokens.push_back(static_cast<int>(step.tokens.size()) * 7919 % vocabulary);
    for (int row = step.generated ? 0 : rows - 1; row < rows; ++row) {
      step.outputs.push_back({.row = sequence * rows + row, .sampling = {0.8F, 40, 0.95F, 0.05F}, .draw = 0.5F});
    }
  }
  return step;
}

double median_step_seconds(Program& program, const Step& step) {
  using Clock = std::chrono::steady_clock;
  constexpr size_t kWarmUp = 5;
  constexpr double kEnoughSeconds = 0.02;
  std::vector<double> times;
  program.submit(step);
  for (auto last = Clock::now();;) {
    program.submit(step);
    program.collect();
    const auto now = Clock::now();
    times.push_back(std::chrono::duration<double>(now - std::exchange(last, now)).count());
    if (times.size() >= kWarmUp + 3 && std::reduce(times.begin() + kWarmUp, times.end()) > kEnoughSeconds) break;
  }
  program.collect();
  std::sort(times.begin() + kWarmUp, times.end());
  return times[(kWarmUp + times.size()) / 2];
}

// "blk.3.attn_q+blk.3.attn_k" gives "attn_q".
std::string role_of(const std::string& node) {
  const std::string first = node.substr(0, node.find('+'));
  return first.starts_with("blk.") ? first.substr(first.find('.', 4) + 1) : first;
}

// For each kind of node, the mean over layers of when its first and last block reached each moment, counted from the
// end of the node before it; and how many SMs ran more than one of its blocks.
void print_timeline(CudaProgram& program) {
  constexpr int kMoments = static_cast<int>(Moment::kCount);
  struct Sums {
    double first[kMoments] = {}, last[kMoments] = {}, crowded = 0, nodes = 0;
  };
  std::map<std::string, Sums> by_role;
  const std::vector<BlockTimes> times = program.trace_last_step();
  uint64_t previous_end = 0;
  for (size_t node = 0; node < program.graph().nodes.size(); ++node) {
    std::vector<BlockTimes> blocks(times.begin() + node * kTimedBlocks, times.begin() + (node + 1) * kTimedBlocks);
    std::erase_if(blocks, [](const BlockTimes& block) { return block.nanoseconds[kMoments - 1] == 0; });
    if (blocks.empty()) continue;
    Sums& sums = by_role[role_of(program.graph().nodes[node].name)];
    const uint64_t origin = previous_end;
    for (int moment = 0; moment < kMoments; ++moment) {
      const auto [first, last] = std::ranges::minmax(blocks, {}, [&](const auto& b) { return b.nanoseconds[moment]; });
      previous_end = last.nanoseconds[moment];
      if (origin == 0) continue;
      sums.first[moment] += static_cast<int64_t>(first.nanoseconds[moment] - origin) / 1e3;
      sums.last[moment] += static_cast<int64_t>(last.nanoseconds[moment] - origin) / 1e3;
    }
    if (origin == 0) continue;
    std::map<uint64_t, int> blocks_on_sm;
    for (const BlockTimes& block : blocks) sums.crowded += ++blocks_on_sm[block.sm] == 2;
    ++sums.nodes;
  }
  fmt::print("  {:<16}{:>14}{:>14}{:>14}{:>14}{:>14} crowded\n", "us", "started", "input ready", "staged", "summed",
             "ended");
  for (const auto& [role, sums] : by_role) {
    fmt::print("  {:<16.16}", role);
    for (int m = 0; m < kMoments; ++m)
      fmt::print("{:8.2f}{:6.2f}", sums.first[m] / sums.nodes, sums.last[m] / sums.nodes);
    fmt::print("{:8.1f}\n", sums.crowded / sums.nodes);
  }
}

void print_kernels(CudaProgram& program) {
  std::map<std::string, std::vector<double>> by_kind;
  for (const auto& [node, launch, seconds] : program.time_last_step()) {
    const std::string role = role_of(node);
    by_kind[fmt::format("{:<16.16} {:<18} {}x{}x{} w{} {}", role, launch.name, launch.grid.x, launch.grid.y,
                        launch.grid.z, launch.threads / kWarpLanes, launch.shared_bytes)]
        .push_back(seconds);
  }
  for (const auto& [kind, times] : by_kind) {
    fmt::print("  {:8.2f} us x{:<3} {}\n", 1e6 * std::reduce(times.begin(), times.end()) / times.size(), times.size(),
               kind);
  }
}

void tune(const char* path, bool deterministic, graph::CacheType cache_type) {
  models::Model model = models::build_model(format::ModelFile::open(path));
  for (graph::Cache& cache : model.graph.caches) cache.type = cache_type;
  const char* settings = std::getenv("RIDGE_CUDA_TUNING");
  const Tuning base = apply_settings(settings != nullptr ? settings : "", {});
  Card card(gpu::open_nvidia_device(0), base);
  const ProgramOptions options{.max_rows = 4096,
                               .max_spans = 512,
                               .max_outputs = 512,
                               .max_context = 65536,
                               .pages = pool_sizes(model.graph),
                               .batch_invariant = deterministic};
  graph::Graph graph = model.graph;
  graph.hidden.reset();
  CudaProgram program(card, base, graph::fuse(graph::select_rows_early(graph)), options, 16);
  for (std::string line; std::getline(std::cin, line);) {
    std::string mode, trial_settings;
    int sequences = 0, rows = 0, depth = 0;
    std::istringstream(line) >> mode >> sequences >> rows >> depth >> trial_settings;
    program.retune(apply_settings(trial_settings, base));
    const double seconds =
        median_step_seconds(program, make_step(model.graph, sequences, rows, depth, model.vocabulary));
    fmt::print("{:9.1f} us {:8.0f} tok/s  {}\n", 1e6 * seconds, sequences * rows / seconds, line);
    if (mode == "kernels") print_kernels(program);
    if (mode == "timeline") print_timeline(program);
  }
}

}  // namespace
}  // namespace ridge::backends::cuda

int main(int argc, char** argv) {
  try {
    const auto has = [&](std::string_view flag) { return std::count(argv + 1, argv + argc, flag) == 1; };
    const bool deterministic = has("--deterministic"), q8_0 = has("--q8_0");
    if (argc != 2 + deterministic + q8_0) {
      throw ridge::UsageError("usage: cuda_tune MODEL [--deterministic] [--q8_0] < trials");
    }
    using ridge::graph::CacheType;
    ridge::backends::cuda::tune(argv[1], deterministic, q8_0 ? CacheType::kQ8_0 : CacheType::kF16);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
