#include <gmock/gmock.h>
#include <rapidcheck.h>

#include "backends/check/trial.h"
#include "backends/cuda/delta_layout.h"
#include "backends/cuda/kernels/delta_parameters.h"
#include "backends/cuda/program.h"
#include "base/error.h"
#include "graph/builder.h"
#include "virtual_card.h"

namespace ridge::test {
namespace {

// A delta net and then attention, so that the keys and the tokens depend on the state.
graph::Graph small_hybrid(backends::check::Weights& weights, int dim = 32, int taps = 4) {
  constexpr int kWidth = 64, kVocabulary = 300;
  const auto floats = [&](int columns, int rows) { return weights.random(quant::Type::kF32, columns, rows, 0.3F); };
  graph::Builder b;
  const auto project = [&](graph::Wire x, int rows) { return b.linear(x, {floats(b.width(x), rows)}); };
  const graph::Wire x = b.embed(floats(kWidth, kVocabulary));
  const std::vector<float> decays{-0.01F, -0.1F};
  const graph::DeltaNet net{
      1, 2, dim, dim, false, floats(taps, 4 * dim), weights.floats(decays, 2), floats(2, 1), weights.norm(dim)};
  const graph::Wire y = b.delta_net(project(x, 4 * dim), project(x, 2 * dim), project(x, 2), project(x, 2), net);
  const graph::Wire attended = b.attention(project(y, kWidth), project(y, kWidth), project(y, kWidth),
                                           {.heads = 1, .scale = 0.1F}, {.kv_heads = 1, .head_dim = kWidth});
  b.output(b.select_rows(attended), {floats(kWidth, kVocabulary)});
  return std::move(b).finish();
}

class DeltaNetOnCard : public testing::Test {
 protected:
  void SetUp() override {
    if (!has_kernels(90)) GTEST_SKIP() << "this build has no kernels for sm_90";
    hardware::Card model = hardware::find_card("h100-sxm");
    model.sm_count = 4;
    card_.emplace(model);
  }

  std::unique_ptr<backends::Program> load(const graph::Graph& graph) const {
    return card_->backend().load(graph, {.max_rows = 70, .max_context = 128, .pages = {2, 2}});
  }

  backends::check::Random random_{"hybrid"};
  backends::check::Weights weights_{random_};
  std::optional<VirtualCard> card_;
};

TEST_F(DeltaNetOnCard, TimingAStepAgainChangesNoLaterOne) {
  using backends::cuda::CudaProgram;
  const graph::Graph graph = small_hybrid(weights_);
  // Each step after the first takes the token that the one before it sampled.
  const auto last_logits = [&](const std::function<void(CudaProgram&)>& time) {
    const auto program = load(graph);
    std::vector<float> logits;
    for (int position = 0; const int rows : {40, 26, 1, 1}) {
      backends::Step step{.tokens = backends::check::row_step(rows, {}).tokens,
                          .spans = {{position, rows, {{1}, {1, 0}}}}};
      if (position > 0) step.tokens[0] = -1;
      step.outputs = {{.row = rows - 1, .draw = 0.5F}};
      step.want_logits = true;
      logits = backends::check::run_step(*program, step).logits;
      if (position > 0) time(dynamic_cast<CudaProgram&>(*program));
      position += rows;
    }
    return logits;
  };
  const std::vector<float> untimed = last_logits([](CudaProgram&) {});
  EXPECT_EQ(last_logits([](CudaProgram& program) { program.time_last_step(); }), untimed);
  EXPECT_EQ(last_logits([](CudaProgram& program) { program.trace_last_step(); }), untimed);
  EXPECT_EQ(last_logits([](CudaProgram& program) { program.last_timeline(backends::Succession::kQueued); }), untimed);
}

TEST_F(DeltaNetOnCard, RefusesWhatItsKernelsCannotTake) {
  using testing::HasSubstr, testing::ThrowsMessage;
  EXPECT_THAT([&] { load(small_hybrid(weights_, 256)); }, ThrowsMessage<InputError>(HasSubstr("heads of 256 and 256")));
  EXPECT_THAT([&] { load(small_hybrid(weights_, 30)); }, ThrowsMessage<InputError>(HasSubstr("multiples of 4")));
  EXPECT_THAT([&] { load(small_hybrid(weights_, 32, 5)); }, ThrowsMessage<InputError>(HasSubstr("convolves 5 tokens")));
}

TEST(DeltaChunks, AnyStepFitsItsRecordsAndChunksItsLongestSpan) {
  namespace cuda = backends::cuda;
  graph::Graph graph;
  graph.nodes.push_back({"net", graph::DeltaNet{.value_heads = 1}});
  EXPECT_TRUE(rc::check([&] {
    constexpr int kRecurrentRows = 24;
    const auto lengths = *rc::gen::nonEmpty(rc::gen::container<std::vector<int>>(rc::gen::inRange(1, 300)));
    std::vector<cuda::QueryTile> spans;
    spans.reserve(lengths.size());
    int rows = 0;
    for (const int length : lengths) spans.push_back({std::exchange(rows, rows + length), length});
    const cuda::ChunkedSpans chunked = cuda::choose_chunked(spans, kRecurrentRows);
    const backends::ProgramOptions options{.max_rows = rows, .max_spans = static_cast<int>(spans.size())};
    RC_ASSERT(chunked.chunks * sizeof(cuda::DeltaRecord) <= cuda::delta_record_bytes(graph, options));
    RC_ASSERT((chunked.spans > 0) == (std::ranges::max(lengths) > kRecurrentRows));
  }));
}

}  // namespace
}  // namespace ridge::test
