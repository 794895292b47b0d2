#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "base/error.h"
#include "graph/fusion.h"
#include "graph/inspect.h"
#include "graph/memory_plan.h"
#include "graph/segments.h"
#include "random_graph.h"

namespace ridge::graph {
namespace {

using test::WeightStore;
using testing::ElementsAre;

std::vector<std::string> node_names(const Graph& graph) {
  std::vector<std::string> names(graph.nodes.size());
  std::ranges::transform(graph.nodes, names.begin(), &Node::name);
  return names;
}

TEST(Fusion, LeavesFiveNodesInALayer) {
  WeightStore store;
  Graph graph = test::transformer(store, {0});
  EXPECT_THAT(node_names(fuse(graph)), ElementsAre("embed", "q+k+v", "attention", "o.add", "activation", "down.add",
                                                   "down.add.select", "output_norm", "output", "sample"));
  graph.hidden.reset();
  EXPECT_THAT(node_names(fuse(select_rows_early(graph))),
              ElementsAre("embed", "q+k+v", "attention", "embed.select", "attention.select", "o.add", "activation",
                          "down.add", "output", "sample"));
}

RC_GTEST_PROP(Fusion, ChangesNoBitOfTheResult, (uint32_t seed)) {
  WeightStore store;
  const Graph graph = test::random_graph(store, seed);
  const backends::StepResult expected = test::run_graph(graph);
  for (const Graph& changed :
       {fuse(graph), select_rows_early(graph), fuse(select_rows_early(graph)), fuse(fuse(graph))}) {
    const backends::StepResult actual = test::run_graph(changed);
    RC_ASSERT(actual.logits == expected.logits);
    RC_ASSERT(actual.hidden == expected.hidden);
    RC_ASSERT(weights_of(changed).size() == weights_of(graph).size());
  }
}

TEST(Segments, ChainToTheSameLogits) {
  WeightStore store;
  const Graph graph = test::transformer(store, {1, 1, 0, 1});
  const std::vector<Segment> segments = split_by_device(fuse(select_rows_early(graph)));
  ASSERT_EQ(segments.size(), 3U);
  EXPECT_EQ(segments[1].device, 0);
  EXPECT_EQ(segments[0].graph.caches[0].layers, 2);
  EXPECT_EQ(segments[2].graph.caches[0].layers, 1);
  backends::StepResult result;
  for (const Segment& segment : segments) result = test::run_graph(segment.graph, result.carry);
  EXPECT_EQ(result.logits, test::run_graph(graph).logits);
}

TEST(Segments, CarrySeveralValuesOverACutInsideALayer) {
  WeightStore store;
  Graph graph = test::transformer(store, {0});
  const std::vector<float> expected = test::run_graph(graph).logits;
  for (size_t node = 3; node < graph.nodes.size(); ++node) graph.nodes[node].device = 1;
  const std::vector<Segment> segments = split_by_device(fuse(graph));
  EXPECT_EQ(test::run_graph(segments[1].graph, test::run_graph(segments[0].graph).carry).logits, expected);
}

TEST(Segments, RefuseToPartBorrowedKeysFromTheirLender) {
  WeightStore store;
  Builder b;
  const Wire x = b.embed(store.make("embed", {test::kWidth, test::kVocabulary}));
  const Wire lender = b.attention(x, x, x, {.heads = 2}, test::kCacheShape);
  b.set_device(1);
  const Graph graph = test::finish_decoder(b, store, b.borrowed_attention(lender, lender, {.heads = 2}));
  EXPECT_THAT([&] { split_by_device(graph); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("one device")));
}

TEST(Fusion, LeavesOneNodeOfALayerOfExperts) {
  WeightStore store;
  Builder b;
  const Wire x = b.embed(store.make("embed", {test::kWidth, test::kVocabulary}));
  const Wire normed = b.rms_norm(x, {store.make("ffn_norm", {test::kWidth}), 1e-5F});
  const Graph graph = fuse(test::finish_decoder(b, store, x + test::experts(b, store, normed, normed)));
  const auto& experts = std::get<Experts>(graph.nodes[1].operation);
  EXPECT_TRUE(experts.norm && experts.router && experts.residual);
  EXPECT_THAT(graph.nodes[1].inputs, ElementsAre(0, 0));
}

// Stamps each value's bytes when it is written, and checks the stamp wherever it is needed.
RC_GTEST_PROP(MemoryPlan, KeepsEveryValueUntilItsLastUse, (uint32_t seed, bool fused)) {
  WeightStore store;
  const Graph graph = fused ? fuse(test::random_graph(store, seed)) : test::random_graph(store, seed);
  const auto bytes = *rc::gen::container<std::vector<uint64_t>>(graph.values.size(), rc::gen::inRange<uint64_t>(0, 99));
  const MemoryPlan plan = plan_memory(graph, bytes, 16);
  std::vector<ValueId> arena(plan.bytes, -1);
  const auto intact = [&](ValueId value) {
    const auto first = arena.begin() + plan.offsets[value];
    return std::all_of(first, first + bytes[value], [=](ValueId stamp) { return stamp == value; });
  };
  for (const Node& node : graph.nodes) {
    for (const ValueId output : node.outputs) {
      RC_ASSERT(plan.offsets[output] % 16 == 0U);
      RC_ASSERT(plan.offsets[output] + bytes[output] <= plan.bytes);
      std::fill_n(arena.begin() + plan.offsets[output], bytes[output], output);
    }
    RC_ASSERT(std::ranges::all_of(node.inputs, intact) && std::ranges::all_of(node.outputs, intact));
  }
  RC_ASSERT(intact(*graph.logits) && (!graph.hidden || intact(*graph.hidden)));
}

TEST(MemoryPlan, NeedsOneLayersValuesHoweverDeep) {
  WeightStore store;
  const Graph graph = fuse(test::transformer(store, std::vector<int>(12)));
  // The residual, q, k, v and the attention's result.
  EXPECT_EQ(plan_memory(graph, f32_value_bytes(graph, 64, 1)).bytes, sizeof(float) * 5 * 64 * test::kWidth);
}

}  // namespace
}  // namespace ridge::graph
