#include <gmock/gmock.h>

#include "backends/open.h"
#include "base/error.h"
#include "converted.h"

namespace ridge::test {
namespace {

using models::Pooling;

struct EncoderCase {
  std::string name;
  Pooling pooling;
  int scored_row = -1;  // for a reranker
  int second_segment = INT32_MAX;
};

std::vector<float> hidden_states(const RecordedModel& recorded, const format::ModelFile& file, const EncoderCase& test,
                                 const std::string& device) {
  const models::Model model = models::build_model(file);
  EXPECT_EQ(model.pooling, test.pooling);
  EXPECT_FALSE(model.graph.logits);
  const auto length = static_cast<int>(recorded.tokens.size());
  backends::Step step{.tokens = recorded.tokens, .want_hidden = true};
  step.spans = {{.rows = length, .pages = {{0, 1, 2}}, .second_segment = test.second_segment}};
  for (const int row : test.scored_row < 0 ? recorded.rows : std::vector{test.scored_row})
    step.outputs.push_back({row});
  const backends::OpenedDevice opened = backends::open_device(device, {});
  const auto program =
      opened.backend->load(model.graph, {.max_rows = length, .max_outputs = 32, .max_context = 192, .pages = {3}});
  program->submit(step);
  return program->collect().hidden;
}

class Encoder : public testing::TestWithParam<EncoderCase> {
 protected:
  void expect_close(const format::ModelFile& file, const std::string& device, float tolerance) const {
    std::vector<float> expected;
    for (const std::vector<float>& row : model_.logprobs) expected.insert(expected.end(), row.begin(), row.end());
    EXPECT_THAT(hidden_states(model_, file, GetParam(), device),
                testing::Pointwise(testing::FloatNear(tolerance), expected))
        << device;
  }

  const RecordedModel model_{GetParam().name, quant::Type::kBF16};
};

TEST_P(Encoder, AgreesWithTransformers) {
  expect_close(model_.as_folder(), "reference", 2e-4);
  const format::ModelFile own = quantized(model_, "F32");
  expect_close(own, "reference", 2e-4);
  if (GetParam().pooling != Pooling::kRank) expect_close(as_converted(own, GetParam().name), "reference", 2e-4);
}

TEST_P(Encoder, FastBackendsAgree) {
  for (const std::string& device : devices_with_a_gpu()) expect_close(model_.as_folder(), device, 5e-2);
}

INSTANTIATE_TEST_SUITE_P(Architectures, Encoder,
                         testing::Values(EncoderCase{"bert", Pooling::kMean},
                                         EncoderCase{"bert_cross_encoder", Pooling::kRank, 0, 70},
                                         EncoderCase{"qwen3_embedding", Pooling::kLast},
                                         EncoderCase{"qwen3_classifier", Pooling::kRank, 149},
                                         EncoderCase{"qwen3_reranker", Pooling::kRank, 149}),
                         [](const auto& info) { return info.param.name; });

TEST(Architectures, ACrossEncoderWithoutItsPoolerIsRefused) {
  const RecordedModel model("bert_cross_encoder");
  const format::ModelFile file = model.as_gguf([](format::ModelFile::Contents& contents) {
    std::erase_if(contents.tensors, [](const auto& tensor) { return tensor.name == "cls.weight"; });
  });
  EXPECT_THAT([&] { models::build_model(file); }, testing::ThrowsMessage<InputError>(testing::HasSubstr("pooler")));
}

}  // namespace
}  // namespace ridge::test
