#include <gmock/gmock.h>

#include "backends/common/timeline.h"
#include "graph/fusion.h"
#include "graph/random_graph.h"
#include "virtual_card.h"

namespace ridge::test {
namespace {

TEST(Offload, TheTimelineNamesWhoRanANode) {
  if (!has_kernels(90)) GTEST_SKIP() << "this build has no kernels for sm_90";
  WeightStore store;
  graph::Graph graph = graph::fuse(transformer(store, {0}));
  const auto node = std::ranges::find(graph.nodes, "activation", &graph::Node::name);
  node->on_host = true;
  const VirtualCard card(hardware::find_card("h100-sxm"), "stream_rows=3");
  const auto program = card.backend().load(graph, {.max_rows = 3, .max_context = 64, .pages = {1}});
  const auto kernels_of_node = [&](int rows) {
    program->submit({.tokens = std::vector<int32_t>(rows), .spans = {{0, rows, {{0}}}}});
    program->collect();
    std::vector<std::string> names;
    for (const auto& timed :
         dynamic_cast<backends::TimedProgram&>(*program).last_timeline(backends::Succession::kAwaited).kernels) {
      if (timed.kernel.node == node - graph.nodes.begin()) names.push_back(timed.kernel.name);
    }
    return names;
  };
  EXPECT_THAT(kernels_of_node(2), testing::ElementsAre("send_to_host", "cpu", "receive_from_host"));
  EXPECT_THAT(kernels_of_node(3), testing::ElementsAre("stream_weights", testing::StartsWith("matvec")));
}

}  // namespace
}  // namespace ridge::test
