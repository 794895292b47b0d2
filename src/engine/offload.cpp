#include "engine/offload.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "graph/inspect.h"

namespace ridge::engine {
namespace {

enum class Role { kExperts, kFeedForward, kAttention, kHead };

// A projection this many times smaller than the largest frees too little to pay for its trip to the host.
constexpr int kLeastShareOfLargest = 32;

struct Candidate {
  int node = 0;
  Role role = Role::kFeedForward;
  uint64_t bytes = 0;
  double share_read = 1;  // by one token
};

bool mixes_tokens(const graph::Node& node) {
  return std::holds_alternative<graph::Attention>(node.operation) ||
         std::holds_alternative<graph::DeltaNet>(node.operation);
}

std::vector<Candidate> candidates_of(const graph::Graph& graph) {
  std::set<graph::ValueId> at_attention;
  std::set<graph::Weight> tables;  // which stay on the card, so that a tied head would free nothing
  for (const graph::Node& node : graph.nodes) {
    if (const auto* embed = std::get_if<graph::Embed>(&node.operation)) tables.insert(embed->table);
    if (!mixes_tokens(node)) continue;
    at_attention.insert(node.inputs.begin(), node.inputs.end());
    at_attention.insert(node.outputs[0]);
  }
  std::vector<Candidate> candidates;
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    const graph::Node& node = graph.nodes[index];
    Candidate candidate{index};
    if (const auto* linear = std::get_if<graph::Linear>(&node.operation)) {
      if (tables.contains(linear->parts[0].matrix)) continue;
      if (at_attention.contains(node.inputs[0]) || at_attention.contains(node.outputs[0])) {
        candidate.role = Role::kAttention;
      }
      if (node.name == "output") candidate.role = Role::kHead;
    } else if (std::holds_alternative<graph::Experts>(node.operation)) {
      candidate.role = Role::kExperts;
    } else {
      continue;
    }
    candidate.bytes = graph::weight_bytes(node);
    candidate.share_read =
        graph::node_cost(graph, node, {{{0, 1}}, 1}).weight_bytes / static_cast<double>(candidate.bytes);
    candidates.push_back(candidate);
  }
  return candidates;
}

}  // namespace

std::vector<int> offload_order(const graph::Graph& graph) {
  std::vector<Candidate> candidates = candidates_of(graph);
  uint64_t largest = 0;
  for (const Candidate& each : candidates) {
    if (each.role == Role::kFeedForward || each.role == Role::kAttention) largest = std::max(largest, each.bytes);
  }
  std::erase_if(candidates, [&](const Candidate& each) { return each.bytes * kLeastShareOfLargest < largest; });
  // In whole percent, so that layers which differ only in their types go in order.
  std::ranges::stable_sort(
      candidates, {}, [](const Candidate& each) { return std::pair(std::lround(100 * each.share_read), each.role); });
  std::vector<int> order(candidates.size());
  std::ranges::transform(candidates, order.begin(), &Candidate::node);
  return order;
}

graph::Graph with_offload(graph::Graph graph, int count) {
  const std::vector<int> order = offload_order(graph);
  for (int i = 0; i < count; ++i) graph.nodes[order.at(i)].on_host = true;
  return graph;
}

std::string describe_offload(const graph::Graph& graph) {
  struct Tally {
    int on_host = 0, all = 0;
    uint64_t bytes = 0;
  };
  std::array<Tally, 4> tallies{};
  for (const Candidate& each : candidates_of(graph)) {
    Tally& tally = tallies[static_cast<int>(each.role)];
    ++tally.all;
    if (!graph.nodes[each.node].on_host) continue;
    ++tally.on_host;
    tally.bytes += each.bytes;
  }
  constexpr std::array kPhrases = {"the experts of {} of {} layers", "{} of {} feed-forward projections",
                                   "{} of {} attention projections", "the head"};
  std::string text;
  for (size_t role = 0; role < tallies.size(); ++role) {
    const auto& [on_host, all, bytes] = tallies[role];
    if (on_host == 0) continue;
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", fmt::format(fmt::runtime(kPhrases[role]), on_host, all),
                        bytes_text(bytes));
  }
  return text;
}

std::string describe_plan(const graph::Graph& graph, const backends::HostSide& host) {
  const std::string plan = fmt::format("host memory holds {}", describe_offload(graph));
  if (!host.in_memory) return plan + ", as far as it has room; the CPU runs them from their file";
  if (host.bus_bytes_per_s == 0 || host.stream_rows == INT32_MAX) return plan + ", and the CPU runs them";
  const std::string steps =
      host.stream_rows > 1 ? fmt::format("steps of {} tokens or more", host.stream_rows) : "prompts";
  return fmt::format("{}. The CPU runs them, but for {} they stream to the card at {:.0f} GB/s", plan, steps,
                     host.bus_bytes_per_s / 1e9);
}

double host_limit_seconds(const graph::Graph& graph, const graph::StepShape& shape, const backends::HostSide& host) {
  double seconds = 0;
  for (const graph::Node& node : graph.nodes) {
    if (!node.on_host) continue;
    const graph::Cost cost = graph::node_cost(graph, node, shape);
    const double on_cpu =
        std::max(cost.weight_bytes / host.limits.read_bytes_per_s, cost.flops / host.limits.flops_per_s);
    seconds += host.bus_bytes_per_s > 0 ? std::min(on_cpu, cost.weight_bytes / host.bus_bytes_per_s) : on_cpu;
  }
  return seconds;
}

std::string bytes_text(uint64_t bytes) {
  return bytes >= 1'000'000'000 ? fmt::format("{:.2f} GB", bytes / 1e9) : fmt::format("{:.1f} MB", bytes / 1e6);
}

}  // namespace ridge::engine
