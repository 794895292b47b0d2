#include <fmt/core.h>
#include <gmock/gmock.h>
#include <rapidcheck/gtest.h>

#include "cuda/virtual_card.h"
#include "perf/explain/record.h"
#include "perf/predict/prediction.h"
#include "quant/codebooks.h"

namespace ridge::test {
namespace {

// One layer of width 128.
format::ModelFile small_model() {
  constexpr int64_t kWidth = 128;
  format::ModelFile::Contents contents;
  contents.metadata.set_string("general.architecture", "llama");
  contents.metadata.set_f32("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  contents.metadata.set_u32("llama.block_count", 1);
  contents.metadata.set_u32("llama.attention.head_count", 2);
  for (const std::string key : {"embedding_length", "feed_forward_length", "context_length"}) {
    contents.metadata.set_u32("llama." + key, kWidth);
  }
  for (const std::string name : {"output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"}) {
    contents.add(name + ".weight", quant::Type::kF32, {kWidth}, std::vector(kWidth, 1.F));
  }
  for (const std::string name : {"token_embd", "blk.0.attn_q", "blk.0.attn_k", "blk.0.attn_v", "blk.0.attn_output",
                                 "blk.0.ffn_gate", "blk.0.ffn_up", "blk.0.ffn_down"}) {
    contents.add(name + ".weight", quant::Type::kQ8_0, {kWidth, kWidth}, std::vector(kWidth * kWidth, 0.01F));
  }
  return format::ModelFile(std::move(contents));
}

std::string launch_text(const backends::Kernel& kernel) {
  const backends::LaunchShape& launch = kernel.launch.value();
  return fmt::format("{} of node {}: {} blocks of {}", kernel.name, kernel.node, launch.blocks(), launch.block.threads);
}

TEST(Predictor, PlansTheLaunchesAndTheMemoryOfARealLoad) {
  if (!has_kernels(75)) GTEST_SKIP() << "this build has no kernels for sm_75";
  const engine::LoadOptions options{.device = "virtual:t4", .context = 100, .parallel = 2};
  const uint64_t free_before = backends::open_device(options.device, {}).backend->free_bytes();
  engine::Runtime runtime(models::build_model(small_model()), options);
  const perf::Subject subject = perf::file_subject("small", small_model(), "");
  const perf::Target target = perf::card_target(hardware::find_card("t4"));
  perf::Predictor predictor(subject, target, options, options.context);

  const perf::MemoryUse memory = predictor.memory();
  const auto [backend, program] = runtime.segments().front();
  // The codebooks in a module's own data count as the driver's memory, as its code does.
  using namespace quant;
  constexpr uint64_t kCodebookBytes = sizeof kCodebookValues<kIQ1Book> + sizeof kCodebookValues<kIQ2_XXSBook> +
                                      sizeof kCodebookValues<kIQ2_XSBook> + sizeof kCodebookValues<kIQ2_SBook> +
                                      sizeof kCodebookValues<kIQ3_XXSBook> + sizeof kCodebookValues<kIQ3_SBook>;
  EXPECT_NEAR(memory.weights + memory.cache + memory.work + kCodebookBytes, free_before - backend->free_bytes(), 4096);

  perf::Bench bench(runtime, {}, {});
  using Kind = perf::Workload::Kind;
  for (const perf::Workload& workload : {perf::Workload{Kind::kPrefill, 20}, {Kind::kDecode, 1, 0, 2}}) {
    bench.measure(workload);
    const auto timeline = dynamic_cast<backends::TimedProgram&>(*program).last_timeline(backends::Succession::kAwaited);
    std::vector<std::string> ran, planned;
    for (const backends::TimedKernel& each : timeline.kernels) ran.push_back(launch_text(each.kernel));
    for (const perf::PredictedKernel& each : predictor.step_model().kernels(perf::last_step_of(workload))) {
      planned.push_back(launch_text(each.kernel));
    }
    EXPECT_EQ(planned, ran);
  }
}

TEST(Predictor, CutsPromptsIntoTheSchedulersSteps) {
  const perf::Subject subject = perf::file_subject("small", small_model(), "");
  const perf::Target target = perf::card_target(hardware::find_card("t4"));
  const perf::Predictor predictor(subject, target, {.context = 100, .parallel = 2, .batch_rows = 32}, 100);
  std::string text;
  for (const graph::StepShape& step : predictor.steps_of({perf::Workload::Kind::kPrefill, 40, 5, 2})) {
    for (const auto& [position, rows] : step.spans) text += fmt::format("{}+{} ", position, rows);
    text += fmt::format("gives {}; ", step.outputs);
  }
  EXPECT_EQ(text, "5+32 gives 0; 37+8 5+24 gives 1; 29+16 gives 1; ");
}

RC_GTEST_PROP(Prediction, IsFiniteAndNeverFallsWithMoreBandwidth, ()) {
  const double parameters = 1e6 * *rc::gen::inRange(20, 3000);
  const char* type = *rc::gen::element<const char*>("int4", "Q4_K_M", "Q5_1", "Q6_K", "BF16");
  const perf::Subject subject = perf::bare_subject(parameters, std::nullopt, type);
  const auto cards = hardware::known_cards();
  const perf::Target target = perf::card_target(cards[*rc::gen::inRange<size_t>(0, cards.size())]);
  perf::Question question;
  question.load.parallel = *rc::gen::inRange(1, 9);
  question.prompt = *rc::gen::inRange(1, 300);
  question.depth = *rc::gen::inRange(0, 50'000);
  perf::Target faster = target;
  faster.card.figures.read_bytes_per_s *= 2;
  const perf::Prediction slow = perf::predict(subject, target, question),
                         fast = perf::predict(subject, faster, question);
  const double decode = slow.decode.value().tokens_per_s, prefill = slow.prefill.value().tokens_per_s;
  RC_ASSERT(decode > 0 && prefill > 0);
  RC_ASSERT(decode <= 1.000001 * question.load.parallel / slow.floor_seconds);
  RC_ASSERT(fast.decode.value().tokens_per_s >= decode);
  RC_ASSERT(fast.prefill.value().tokens_per_s >= prefill);
  RC_ASSERT(fast.decode.value().tokens_per_s <= 2.000001 * decode);
}

}  // namespace
}  // namespace ridge::test
