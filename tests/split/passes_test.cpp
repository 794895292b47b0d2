#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "engine/split/plan.h"
#include "graph/cost.h"
#include "graph/fusion.h"
#include "graph/random_graph.h"
#include "on_ranks.h"

namespace ridge::test {
namespace {

using quant::Type;

// As run_graph(), with each rank's share fused.
std::vector<float> logits_of_shares(int ranks, const std::function<graph::Share(int)>& share_of) {
  std::vector<float> logits;
  on_ranks(ranks, [&](const auto& link) {
    const graph::Share share = share_of(link->rank());
    const graph::Graph graph = graph::fuse(graph::select_rows_early(share.graph));
    const auto backend = backends::make_reference_backend({.threads = 1, .collectives = collectives::over_link(link)});
    const auto program = backend->load(graph, {.max_outputs = 2, .pages = std::vector<int>(graph.caches.size(), 1)});
    program->submit({.tokens = {3, 1, 4, 1, 5},
                     .spans = {{0, 5, std::vector<std::vector<int32_t>>(graph.caches.size(), {0})}},
                     .outputs = {{.row = 4}, {.row = 1}},
                     .want_logits = link->rank() == 0});
    if (link->rank() == 0) logits = program->collect().logits;
  });
  return logits;
}

bool are_near(const std::vector<float>& a, const std::vector<float>& b) {
  return std::ranges::equal(a, b, [](float x, float y) { return std::abs(x - y) < 1e-3; });
}

RC_GTEST_PROP(SplitTensors, KeepsTheResultsOfAnyWiring, (uint32_t seed)) {
  WeightStore store;
  const graph::Graph graph = random_graph(store, seed);
  const int ranks = *rc::gen::inRange(1, 4);
  const auto share_of = [&](int rank) { return graph::split_tensors(graph, rank, ranks); };
  RC_ASSERT(are_near(logits_of_shares(ranks, share_of), run_graph(graph).logits));
}

RC_GTEST_PROP(SplitLayers, KeepsTheResultsWhereverItCuts, (uint32_t seed)) {
  WeightStore store;
  const graph::Graph graph = random_graph(store, seed);
  const int select = static_cast<int>(graph.nodes.size()) - 4;
  std::vector<int> every_node(select);
  std::iota(every_node.begin(), every_node.end(), 1);
  const std::vector<double> capacities{1, *rc::gen::element(0.3, 1.0), *rc::gen::element(1.0, 4.0)};
  std::vector<int> starts;
  try {
    starts = graph::pipeline_starts(graph, every_node, capacities);
  } catch (const InputError&) {
    RC_DISCARD("too few places to cut");
  }
  const auto share_of = [&](int rank) { return graph::split_layers(graph, starts, rank); };
  RC_ASSERT(are_near(logits_of_shares(3, share_of), run_graph(graph).logits));
}

struct Sizes {
  const char* name;
  Type type;
  int layers, width, inner, heads, kv_heads, head_dim, vocabulary, experts = 0;
};

// A Llama of these sizes, whose weights have no data.
models::Model outline_of(const Sizes& sizes) {
  models::Model model{.file = format::ModelFile(format::ModelFile::Contents{})};
  const auto tensor = [&](const std::string& name, std::vector<int64_t> shape) {
    const Type type = shape.size() == 1 ? Type::kF32 : sizes.type;
    const auto owner = std::make_shared<format::Tensor>(format::Tensor{name, type, std::move(shape)});
    model.storage.push_back(owner);
    return graph::Weight{owner.get()};
  };
  graph::Builder b;
  const int width = sizes.width, queries = sizes.heads * sizes.head_dim, keys = sizes.kv_heads * sizes.head_dim;
  const auto norm = [&](graph::Wire x) { return b.rms_norm(x, {tensor("blk.norm", {width})}); };
  const auto linear = [&](graph::Wire x, int in, int out) { return b.linear(x, {tensor("blk.matrix", {in, out})}); };
  const auto stack = [&](int in, int out) { return graph::Projection{tensor("blk.stack", {in, out, sizes.experts})}; };
  const graph::Weight table = tensor("table", {width, sizes.vocabulary});
  graph::Wire x = b.embed(table);
  for (int layer = 0; layer < sizes.layers; ++layer) {
    model.layer_starts.push_back(b.nodes());
    graph::Wire n = norm(x);
    const graph::Wire heads =
        b.attention(linear(n, width, queries), linear(n, width, keys), linear(n, width, keys), {.heads = sizes.heads},
                    {.kv_heads = sizes.kv_heads, .head_dim = sizes.head_dim});
    x = x + linear(heads, queries, width);
    n = norm(x);
    const int inner = sizes.inner;
    if (sizes.experts == 0) {
      x = x + linear(b.gate(linear(n, width, inner), linear(n, width, inner), graph::Activation::kSilu), inner, width);
    } else {
      x = x + b.experts(n, linear(n, width, sizes.experts),
                        {{.used = 2}, stack(width, inner), stack(width, inner), stack(inner, width)});
    }
  }
  b.output(norm(b.select_rows(x)), {table});
  model.graph = std::move(b).finish();
  return model;
}

constexpr Sizes kRealSizes[] = {{"SmolLM2-135M", Type::kQ8_0, 30, 576, 1536, 9, 3, 64, 49152},
                                {"SmolLM2-360M", Type::kBF16, 32, 960, 2560, 15, 5, 64, 49152},
                                {"Qwen2.5-7B", Type::kQ4_K, 28, 3584, 18944, 28, 4, 128, 152064},
                                {"Llama-70B", Type::kQ4_K, 80, 8192, 28672, 64, 8, 128, 128256},
                                {"Qwen3-30B-A3B", Type::kQ4_K, 48, 2048, 768, 32, 4, 128, 151936, 128},
                                {"Mixtral", Type::kQ4_K, 32, 4096, 14336, 32, 8, 128, 32000, 8}};

std::vector<double> shares_of(const models::Model& model, engine::Split kind, const std::vector<uint64_t>& free) {
  const engine::SplitPlan plan = engine::plan_split(model, kind, free);
  std::vector<double> shares;
  for (int rank = 0; rank < plan.ranks; ++rank) {
    const graph::Share share = engine::share_of(model, {}, plan, rank, graph::ShareUse::kOutline);
    shares.push_back(1.0 * engine::layer_weight_bytes(share.graph) / engine::layer_weight_bytes(model.graph));
  }
  return shares;
}

TEST(Shares, OfRealModelsAreNearlyEqual) {
  for (const Sizes& sizes : kRealSizes) {
    const models::Model model = outline_of(sizes);
    for (const int ranks : {2, 3, 4, 8}) {
      for (const engine::Split kind : {engine::Split::kTensor, engine::Split::kPipeline}) {
        const std::vector<double> shares = shares_of(model, kind, std::vector<uint64_t>(ranks, 1 << 30));
        EXPECT_LE(std::ranges::max(shares), 1.15 / ranks) << sizes.name << " on " << ranks << ", kind " << int(kind);
        EXPECT_GE(std::accumulate(shares.begin(), shares.end(), 0.0), 1 - 1e-9);
      }
    }
  }
}

TEST(Shares, OfAPipelineFollowTheMemory) {
  const std::vector<double> shares = shares_of(outline_of(kRealSizes[3]), engine::Split::kPipeline, {24, 48, 8});
  EXPECT_THAT(shares, testing::Pointwise(testing::DoubleNear(0.04), {0.3, 0.6, 0.1}));
}

TEST(Shares, HaveTwoSumsInALayerAndTheirPartOfTheCost) {
  for (const Sizes& sizes : {kRealSizes[2], kRealSizes[4], kRealSizes[5]}) {
    const models::Model model = outline_of(sizes);
    const graph::Share share = graph::split_tensors(model.graph, 1, 4);
    const auto sums = [](const graph::Node& node) { return node.name.ends_with(".sum"); };
    EXPECT_EQ(std::ranges::count_if(share.graph.nodes, sums), 2 * sizes.layers);
    const auto bytes = [](const graph::Graph& graph) {
      return graph::step_cost(graph, {{{100, 1}}, 1}).memory_bytes();
    };
    EXPECT_NEAR(bytes(share.graph) / bytes(model.graph), 0.25, 0.02) << sizes.name;
  }
}

}  // namespace
}  // namespace ridge::test
