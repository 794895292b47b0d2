#include <gmock/gmock.h>

#include "backends/reference/reference_backend.h"
#include "base/error.h"
#include "engine/chained_program.h"
#include "recorded_models.h"

namespace ridge::engine {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

// The tokens and the logits of each sequence.
using Transcripts = std::map<SequenceId, std::pair<std::vector<Token>, std::vector<float>>>;

Transcripts generate(Engine& engine, const std::vector<Token>& tokens, const std::vector<int>& prompt_lengths) {
  for (const int length : prompt_lengths) {
    engine.start(engine.create(), {.prompt = {tokens.begin(), tokens.begin() + length},
                                   .max_tokens = 8,
                                   .sampling = {.temperature = 1, .top_k = 20},
                                   .seed = 7,
                                   .want_logits = true});
  }
  Transcripts transcripts;
  engine.run([&](const Event& event) {
    auto& [generated, logits] = transcripts[event.sequence];
    if (event.kind == Event::Kind::kToken) generated.push_back(event.token);
    logits.insert(logits.end(), event.logits.begin(), event.logits.end());
  });
  return transcripts;
}

TEST(Runtime, ASequenceAloneEqualsItselfInABatch) {
  const test::RecordedModel recorded("qwen2_mixed", quant::Type::kBF16);
  const models::Model model = models::build_model(recorded.as_folder());
  std::vector<std::string> devices = test::fast_devices();
  devices.emplace_back("reference");
  for (const std::string& device : devices) {
    Runtime alone(model, {.device = device, .deterministic = true});
    Runtime batch(model, {.device = device, .parallel = 3, .batch_rows = 23, .deterministic = true});
    const Transcripts expected = generate(alone.engine(), recorded.tokens, {61});
    ASSERT_EQ(expected.at(0).first.size(), 8U);
    EXPECT_EQ(generate(batch.engine(), recorded.tokens, {5, 61, 30, 2}).at(1), expected.at(0)) << device;
  }
}

TEST(Runtime, GivesHiddenStatesForAnyRow) {
  const test::RecordedModel recorded("qwen2");
  Runtime runtime(models::build_model(recorded.as_folder()), {.device = "reference", .hidden_states = true});
  const std::vector<float> head = runtime.model().file.tensor("output.weight").to_floats();
  runtime.engine().start(runtime.engine().create(),
                         {.prompt = {1, 2, 3, 4}, .report = {0, 2}, .want_logits = true, .want_hidden = true});
  std::vector<int> positions;
  runtime.engine().run([&](const Event& event) {
    if (event.kind != Event::Kind::kRow) return;
    positions.push_back(event.position);
    for (size_t id = 0; id < event.logits.size(); ++id) {
      const double logit = std::inner_product(event.hidden.begin(), event.hidden.end(), &head[id * 192], 0.0);
      EXPECT_NEAR(event.logits[id], logit, 1e-5);
    }
  });
  EXPECT_THAT(positions, testing::ElementsAre(0, 2));
}

// The reference backend, with as much memory as a test says.
class SmallCard final : public backends::Backend {
 public:
  explicit SmallCard(uint64_t free, bool shared = false) : free_(free), shared_(shared) {}

  std::string description() const override { return "a small card"; }
  std::vector<backends::Lever> levers() const override { return {}; }
  int preferred_rows() const override { return 16; }
  backends::Limits limits() override { return {}; }
  uint64_t free_bytes() const override { return free_; }
  bool runs_from_mapping() const override { return false; }
  bool shares_host_memory() const override { return shared_; }
  backends::MemoryNeed memory_need(const graph::Graph& graph, const backends::ProgramOptions& options) const override {
    return inner_->memory_need(graph, options);
  }
  std::unique_ptr<backends::Program> load(const graph::Graph& graph, const backends::ProgramOptions& options) override {
    return inner_->load(graph, options);
  }

 private:
  uint64_t free_;
  bool shared_;
  std::unique_ptr<Backend> inner_ = backends::make_reference_backend({.threads = 1});
};

class PlacementTest : public testing::Test {
 protected:
  PlacementTest() { model_.trained_context = 100'000; }

  Placement place_on(uint64_t card_bytes, const LoadOptions& options) {
    SmallCard card(card_bytes);
    std::vector<backends::Backend*> backends = {&card};
    if (options.gpu_layers) backends.push_back(&host_);
    return place(model_, backends, options);
  }

  // 1.05 MB of weights, and 1 KB of cache a token in each of two layers.
  test::RecordedModel recorded_{"llama"};
  models::Model model_ = models::build_model(recorded_.as_folder());
  SmallCard host_{1 << 30};
};

TEST_F(PlacementTest, TheDefaultContextIsTheLargestThatFits) {
  EXPECT_EQ(place_on(1 << 30, {}).options.max_context, 100'000);
  const int context = place_on(10'000'000, {}).options.max_context;
  EXPECT_NEAR(context, (10'000'000 - 1'050'000) / 2048.0, 300);
  EXPECT_THAT([&] { place_on(10'000'000, {.context = context + 1}); },
              ThrowsMessage<DeviceError>(HasSubstr(fmt::format("-c {},", context))));
  EXPECT_NEAR(place_on(10'000'000, {.parallel = 4}).options.max_context, context / 4.0, 64);
}

TEST_F(PlacementTest, MemoryThatACardSharesWithTheHostCountsOnce) {
  const auto on_shared = [&](uint64_t bytes, const LoadOptions& options) {
    SmallCard card(bytes, true);
    SmallCard host(bytes);
    const std::vector<backends::Backend*> backends = {&card, &host};
    return place(model_, std::span(backends).first(options.gpu_layers ? 2 : 1), options);
  };
  const int whole = place_on(10'000'000, {}).options.max_context;
  EXPECT_GT(place_on(10'000'000, {.gpu_layers = 1}).options.max_context, 2 * whole);
  EXPECT_NEAR(on_shared(10'000'000, {.gpu_layers = 1}).options.max_context, whole, 200);
  // A card with as much memory of its own would take one layer.
  EXPECT_THAT([&] { on_shared(1'400'000, {}); }, ThrowsMessage<DeviceError>(testing::Not(HasSubstr("-ngl"))));
  EXPECT_THROW(on_shared(1'400'000, {.gpu_layers = 1, .context = 512}), DeviceError);
}

TEST_F(PlacementTest, ARefusalNamesFlagsThatFit) {
  EXPECT_THAT([&] { place_on(1'400'000, {}); },
              ThrowsMessage<DeviceError>(AllOf(HasSubstr("needs 2.2 MB"), HasSubstr("1.4 MB is free"),
                                               HasSubstr("-ngl 1 -c 512"), HasSubstr("--device cpu"))));
  EXPECT_EQ(place_on(1'400'000, {.gpu_layers = 1, .context = 512}).segments.size(), 2U);
}

TEST_F(PlacementTest, ASplitModelGivesTheSameTokens) {
  const Placement placement = place_on(1 << 30, {.gpu_layers = 1, .context = 128});
  ASSERT_EQ(placement.segments.front().device, 1);
  std::vector<std::unique_ptr<backends::Program>> programs;
  programs.reserve(placement.segments.size());
  for (const graph::Segment& segment : placement.segments)
    programs.push_back(host_.load(segment.graph, placement.options));
  const auto chain = chain_programs(std::move(programs));
  Engine split(*chain, {model_.graph.caches, placement.options, model_.vocabulary});
  Runtime whole(model_, {.device = "reference", .context = 128});
  EXPECT_EQ(generate(split, recorded_.tokens, {60}), generate(whole.engine(), recorded_.tokens, {60}));
}

}  // namespace
}  // namespace ridge::engine
