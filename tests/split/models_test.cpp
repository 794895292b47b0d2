#include <gmock/gmock.h>

#include "backends/cpu/cpu_backend.h"
#include "base/error.h"
#include "collectives/collectives.h"
#include "engine/split/seat.h"
#include "graph/split.h"
#include "models/converted.h"

namespace ridge::test {
namespace {

using engine::Split;

engine::LoadOptions on_each(const std::string& device, int ranks, Split kind) {
  engine::LoadOptions options{.device = device, .backend = {.threads = 1}, .context = 192, .split = kind};
  for (int rank = 1; rank < ranks; ++rank) options.device += "," + device;
  return options;
}

// Past the window and the first page.
void shorten(RecordedModel& model, int tokens = 70) {
  model.tokens.resize(tokens);
  std::erase_if(model.rows, [&](int row) { return row >= tokens; });
  model.logprobs.resize(model.rows.size());
}

// A rounding that makes a router pick another expert changes a few rows a lot.
double median_kl(const Rows& expected, const Rows& actual) {
  std::vector<double> rows(expected.size());
  for (size_t row = 0; row < expected.size(); ++row) rows[row] = mean_kl({expected[row]}, {actual.at(row)});
  std::ranges::sort(rows);
  return rows[rows.size() / 2];
}

class SplitModel : public testing::TestWithParam<std::string> {};

TEST_P(SplitModel, AgreesWithTransformersOnTheReference) {
  RecordedModel model(GetParam());
  shorten(model);
  for (const auto& [ranks, kind] :
       {std::pair(2, Split::kTensor), {3, Split::kTensor}, {4, Split::kTensor}, {2, Split::kPipeline}}) {
    const Rows rows = recorded_rows(model, model.as_folder(), on_each("reference", ranks, kind));
    EXPECT_LT(largest_logprob_error(model.logprobs, rows), 2e-3) << ranks << " ranks, kind " << int(kind);
  }
}

TEST_P(SplitModel, AgreesWithTransformersOnTheCpu) {
  RecordedModel model(GetParam(), quant::Type::kBF16);
  shorten(model);
  for (const int ranks : {2, 4}) {
    const Rows rows = recorded_rows(model, model.as_folder(), on_each("cpu", ranks, Split::kTensor));
    EXPECT_LT(median_kl(model.logprobs, rows), 1e-3) << ranks;
  }
}

INSTANTIATE_TEST_SUITE_P(Split, SplitModel,
                         testing::Values("llama", "qwen2_mixed", "qwen3moe", "mixtral", "mistral3", "phi3", "gpt2",
                                         "gpt_oss", "gemma3", "gemma4", "gemma4_small", "gemma4_experts",
                                         "deepseek_v2_lite", "deepseek_v3", "qwen35", "qwen35moe"),
                         [](const auto& info) { return info.param; });

// A GGUF has a key head's value heads apart from one another.
TEST(SplitModels, CutADeltaNetAsLlamaCppLaysItOut) {
  RecordedModel model("qwen35");
  shorten(model);
  const format::ModelFile file = as_converted(quantized(model, "F32"), "qwen35");
  const models::Model built = models::build_model(file);
  const auto state_values = [](const graph::Graph& graph) {
    return std::ranges::find(graph.caches, graph::CacheKind::kRecurrent, &graph::Cache::kind)->state_values;
  };
  EXPECT_EQ(2 * state_values(graph::split_tensors(built.graph, 1, 2).graph), state_values(built.graph));
  EXPECT_LT(largest_logprob_error(model.logprobs, recorded_rows(model, file, on_each("reference", 2, Split::kTensor))),
            2e-3);
}

TEST(SplitModels, HoldAGatheredMatrixOnceOnTheCpu) {
  const RecordedModel model("qwen35");
  const models::Model built = models::build_model(as_converted(quantized(model, "F32"), "qwen35"));
  const auto gathered_matrices = [&](const backends::LeverSet& disabled) {
    graph::Share share = graph::split_tensors(built.graph, 1, 2);
    const auto backend = backends::make_cpu_backend(
        {.threads = 1, .disabled = disabled, .collectives = collectives::over_link(collectives::link_threads(2)[1])});
    const auto program = engine::load_share(*backend, share, {.pages = std::vector(share.graph.caches.size(), 1)});
    return std::ranges::count_if(share.graph.nodes, [&](const graph::Node& node) {
      const auto* linear = std::get_if<graph::Linear>(&node.operation);
      return linear != nullptr && share.copies.contains(linear->parts[0].matrix);
    });
  };
  EXPECT_EQ(gathered_matrices({}), 0);
  EXPECT_GT(gathered_matrices({"repack"}), 0);  // it then runs from them
}

TEST(SplitModels, AgreeWithTransformersOnGpus) {
  const std::string gpu = devices_with_a_gpu().back();
  if (gpu == "cpu") GTEST_SKIP() << "the build has no kernels";
  for (const auto& [name, ranks] : {std::pair("qwen35moe", 2), {"deepseek_v3", 3}, {"gpt_oss", 2}}) {
    RecordedModel model(name, quant::Type::kBF16);
    shorten(model, 24);
    EXPECT_LT(median_kl(model.logprobs, recorded_rows(model, model.as_folder(), on_each(gpu, ranks, Split::kTensor))),
              1e-3)
        << name;
  }
}

TEST(SplitModels, SurviveABadStep) {
  const RecordedModel model("llama");
  engine::Runtime runtime(models::build_model(model.as_folder()), on_each("cpu", 2, Split::kTensor));
  backends::Step step{.tokens = {1 << 30}, .spans = {{0, 1, {{0}}}}, .outputs = {{}}};
  EXPECT_THROW(runtime.program().submit(step), InputError);
  step.tokens = {1};
  runtime.program().submit(step);
  EXPECT_EQ(runtime.program().collect().tokens.size(), 1);
}

}  // namespace
}  // namespace ridge::test
