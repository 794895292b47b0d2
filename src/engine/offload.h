#pragma once

#include <string>
#include <vector>

#include "backends/common/offload.h"
#include "graph/cost.h"

namespace ridge::engine {

// The nodes of a fused graph whose matrices can stay in host memory, in the order in which to give them up. Those of
// which a token reads the least share go first, which are the experts. Feed-forward projections follow, then those
// around attention, and the head last.
std::vector<int> offload_order(const graph::Graph& graph);

// The graph with the first `count` nodes of that order on the host.
graph::Graph with_offload(graph::Graph graph, int count);

// Such as "the experts of 34 of 48 layers (12.41 GB)". Empty if no node is on the host.
std::string describe_offload(const graph::Graph& graph);

// The same as a sentence for the user, with what runs where.
std::string describe_plan(const graph::Graph& graph, const backends::HostSide& host);

// The least time for the host's nodes alone: each takes the shorter of the CPU's roofline and its way over the bus.
double host_limit_seconds(const graph::Graph& graph, const graph::StepShape& shape, const backends::HostSide& host);

// "4.92 GB" or "135.0 MB".
std::string bytes_text(uint64_t bytes);

}  // namespace ridge::engine
