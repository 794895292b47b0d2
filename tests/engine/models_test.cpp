#include <gmock/gmock.h>

#include "base/error.h"
#include "recorded_models.h"

namespace ridge::test {
namespace {

using Contents = format::ModelFile::Contents;

class Transformers : public testing::TestWithParam<std::string> {};

TEST_P(Transformers, AgreesWithTheReference) {
  const RecordedModel model(GetParam());
  const Rows folder = recorded_rows(model, model.as_folder(), {.device = "reference"});
  EXPECT_LT(largest_logprob_error(model.logprobs, folder), 2e-3);
  const engine::LoadOptions plain{.device = "reference", .backend = {.disabled = {"fusion", "early-select"}}};
  EXPECT_LT(largest_logprob_error(folder, recorded_rows(model, model.as_gguf(), plain)), 1e-5);
}

TEST_P(Transformers, AgreesWithTheFastBackends) {
  const RecordedModel model(GetParam(), quant::Type::kBF16);
  for (const std::string& device : fast_devices()) {
    EXPECT_LT(mean_kl(model.logprobs, recorded_rows(model, model.as_folder(), {.device = device})), 1e-3) << device;
    EXPECT_LT(mean_kl(model.logprobs, recorded_rows(model, model.as_gguf(), {.device = device})), 1e-3) << device;
  }
}

INSTANTIATE_TEST_SUITE_P(Models, Transformers,
                         testing::Values("llama", "llama_linear", "llama_llama3", "llama_yarn", "mistral", "qwen2",
                                         "qwen2_mixed", "qwen3", "qwen3_yarn"),
                         [](const auto& info) { return info.param; });

TEST(Models, SplitBetweenAGpuAndTheCpu) {
  const RecordedModel model("qwen2_mixed", quant::Type::kBF16);
  for (const std::string& device : fast_devices()) {
    const Rows rows = recorded_rows(model, model.as_folder(), {.device = device, .gpu_layers = 1});
    EXPECT_LT(mean_kl(model.logprobs, rows), 1e-3) << device;
  }
}

// As in real models, the norms that follow shrink the one huge column and restore the others.
void add_huge_residual(Contents& contents) {
  constexpr float kHuge = 70'000;
  std::vector<float> bias(128);
  bias[5] = kHuge;
  contents.add("blk.0.ffn_down.bias", quant::Type::kF32, {128}, bias);
  for (const char* name : {"blk.1.attn_norm.weight", "blk.1.ffn_norm.weight", "output_norm.weight"}) {
    change_tensor(contents, name, [](std::vector<float>& gain) {
      for (float& value : gain) value *= kHuge / 11;
      gain[5] = 0.1F;
    });
  }
}

TEST(Models, SurviveAResidualOf70000) {
  const RecordedModel model("qwen3");
  const format::ModelFile file = model.as_gguf(add_huge_residual);
  const Rows expected = recorded_rows(model, file, {.device = "reference"});
  for (const std::string& device : fast_devices()) {
    EXPECT_LT(mean_kl(expected, recorded_rows(model, file, {.device = device})), 1e-3) << device;
  }
}

TEST(Models, NanLogitsAreAnError) {
  const RecordedModel model("qwen2");
  std::vector<std::string> devices = fast_devices();
  devices.emplace_back("reference");
  for (const char* tensor : {"output.weight", "blk.0.ffn_up.weight"}) {
    const format::ModelFile file = model.as_gguf(
        [&](Contents& contents) { change_tensor(contents, tensor, [](auto& values) { values[1000] = NAN; }); });
    for (const std::string& device : devices) {
      EXPECT_THAT([&] { recorded_rows(model, file, {.device = device}); },
                  testing::ThrowsMessage<InputError>(testing::HasSubstr("NaN")))
          << device << " " << tensor;
    }
  }
}

TEST(Models, RefuseWhatTheyWouldGetWrong) {
  const RecordedModel model("qwen3");
  const auto expect_refused = [&](const std::function<void(Contents&)>& change, const std::string& message) {
    EXPECT_THAT([&] { models::build_model(model.as_gguf(change)); },
                testing::ThrowsMessage<InputError>(testing::HasSubstr(message)));
  };
  expect_refused([](Contents& c) { c.metadata.set_string("general.architecture", "mamba"); }, "'mamba'");
  expect_refused([](Contents& c) { c.metadata.set_u32("qwen3.feed_forward_length", 96); },
                 "blk.0.ffn_gate.weight has shape 128 x 160, and the model's configuration calls for 128 x 96");
  expect_refused([](Contents& c) { c.metadata.set_u32("qwen3.block_count", 3); }, "blk.2.attn_norm.weight");
  expect_refused([](Contents& c) { c.metadata.set_u32("qwen3.block_count", 1); }, "blk.1.");
  expect_refused([](Contents& c) { c.metadata.set_u32("qwen3.block_count", 1 << 30); }, "qwen3.block_count");
  expect_refused([](Contents& c) { c.metadata.set_u32("qwen3.attention.head_count", 0); }, "head_count is 0");
  expect_refused([](Contents& c) { c.metadata.set_f32("qwen3.attn_logit_softcapping", 50); }, "softcapping");
  expect_refused([](Contents& c) { c.metadata.set_u32("qwen3.rope.dimension_count", 130); }, "dimension_count");
  expect_refused([](Contents& c) { c.metadata.set_f32("qwen3.rope.freq_base", NAN); }, "freq_base");
  expect_refused([](Contents& c) { c.metadata.set_string("qwen3.rope.scaling.type", "longrope"); }, "'longrope'");
  expect_refused([](Contents& c) { c.add("blk.0.attn_sinks.weight", quant::Type::kF32, {1}, {0}); }, "attn_sinks");
}

}  // namespace
}  // namespace ridge::test
