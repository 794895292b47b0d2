#include "graph/cost.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "graph/fusion.h"
#include "graph/inspect.h"
#include "random_graph.h"

namespace ridge::graph {
namespace {

TEST(Cost, ADecodeStepReadsEveryWeightAndTheCacheOnce) {
  test::WeightStore store;
  const Graph graph = test::transformer(store, {0, 0});
  const Cost cost = step_cost(graph, {{{99, 1}}, 1});
  const int layer = 7 * 8 * 8 + 2 * 8;
  EXPECT_EQ(cost.weight_bytes, 4 * (8 + 2 * layer + 8 + 8 * 11));
  EXPECT_EQ(cost.cache_bytes, 2 * 100 * 2 * 8 * kCacheValueBytes);
  EXPECT_EQ(step_cost(graph, {{{99, 1}}, 0}).weight_bytes, 4 * (8 + 2 * layer));
}

TEST(Cost, TheLimitIsMemoryOrArithmetic) {
  test::WeightStore store;
  const Graph graph = test::transformer(store, {0});
  const StepShape shape{{{0, 30}}, 1};
  const Cost cost = step_cost(graph, shape);
  EXPECT_DOUBLE_EQ(limit_seconds(graph, shape, 4, 0), cost.memory_bytes() / 4);
  EXPECT_DOUBLE_EQ(limit_seconds(graph, shape, 0, 8), cost.flops / 8);
  EXPECT_GT(limit_seconds(graph, shape, 4, 8), std::max(cost.memory_bytes() / 4, cost.flops / 8));
}

RC_GTEST_PROP(Cost, FusionSavesOnlyActivations, (uint32_t seed)) {
  test::WeightStore store;
  const Graph graph = test::random_graph(store, seed);
  const StepShape shape{{{0, 7}, {70, 1}}, 2};
  const Cost before = step_cost(graph, shape);
  const Cost after = step_cost(fuse(graph), shape);
  RC_ASSERT(after.cache_bytes == before.cache_bytes);
  RC_ASSERT(after.activation_bytes <= before.activation_bytes);
  const auto uses = [](const Graph& each) {
    size_t count = 0;
    for (const Node& node : each.nodes) count += weights_of(node).size();
    return static_cast<double>(count);
  };
  // A norm with several readers is repeated in each.
  const double repeated = (uses(fuse(graph)) - uses(graph)) * test::kWidth * sizeof(float);
  RC_ASSERT(std::abs(after.weight_bytes - before.weight_bytes - repeated) < 1e-6);
  if (repeated == 0) RC_ASSERT(after.flops == before.flops);
}

TEST(Cost, ATokenReadsItsOwnExpertsAndALongPromptAll) {
  test::WeightStore store;
  Builder b;
  const Wire x = b.embed(store.make("embed", {test::kWidth, test::kVocabulary}));
  const Graph graph = test::finish_decoder(b, store, test::experts(b, store, x, x));
  constexpr double kExpertValues = 3 * 3 * test::kWidth;
  const Cost one = node_cost(graph, graph.nodes[2], {{{0, 1}}, 1});
  EXPECT_DOUBLE_EQ(one.weight_bytes, 2 * kExpertValues * sizeof(float));
  EXPECT_DOUBLE_EQ(one.flops, 2 * 2 * kExpertValues);
  EXPECT_DOUBLE_EQ(node_cost(graph, graph.nodes[2], {{{0, 500}}, 1}).weight_bytes, 5 * kExpertValues * sizeof(float));
}

RC_GTEST_PROP(Cost, AttentionCountsEachVisiblePair, (uint8_t position, uint8_t more_rows, uint8_t window)) {
  test::WeightStore store;
  Graph graph = fuse(test::transformer(store, {0}));
  graph.caches[0].window = window;
  int pairs = 0;
  std::set<int> keys;
  for (int query = position; query <= position + more_rows; ++query) {
    for (int key = query; key >= 0 && (window == 0 || key > query - window); --key, ++pairs) keys.insert(key);
  }
  const Cost cost = node_cost(graph, graph.nodes[2], {{{position, more_rows + 1}}, 0});
  RC_ASSERT(cost.flops == 4.0 * pairs * test::kWidth);
  RC_ASSERT(cost.cache_bytes == 2.0 * keys.size() * test::kWidth * kCacheValueBytes);
}

}  // namespace
}  // namespace ridge::graph
