#include <gmock/gmock.h>

#include "base/error.h"
#include "converted.h"
#include "format/outline.h"
#include "graph/fusion.h"

namespace ridge::test {
namespace {

constexpr double kTolerance = 2e-3;

// Longer than the prompt, and no longer than the original context of "phi3_short".
engine::LoadOptions on(const std::string& device) { return {.device = device, .context = 192}; }

double error_on_reference(const RecordedModel& model, const format::ModelFile& file) {
  return largest_logprob_error(model.logprobs, recorded_rows(model, file, on("reference")));
}

// A rounding that makes a router pick another expert changes a few rows a lot, so this gives a quantile over the rows.
double usual_kl(const Rows& expected, const Rows& actual, size_t percent = 75) {
  std::vector<double> rows(expected.size());
  for (size_t row = 0; row < expected.size(); ++row) rows[row] = mean_kl({expected[row]}, {actual.at(row)});
  std::ranges::sort(rows);
  return rows[rows.size() * percent / 100];
}

class Decoder : public testing::TestWithParam<std::string> {};

TEST_P(Decoder, FolderAgreesWithTransformers) {
  const RecordedModel model(GetParam());
  EXPECT_LT(error_on_reference(model, model.as_folder()), kTolerance);
}

TEST_P(Decoder, GgufIsWhatLlamaCppConvertsAndAgreesWithTransformers) {
  const RecordedModel model(GetParam());
  const format::ModelFile own = quantized(model, "F32");
  engine::LoadOptions plain = on("reference");
  plain.backend.disabled = {"fusion", "early-select"};
  EXPECT_LT(largest_logprob_error(model.logprobs, recorded_rows(model, own, plain)), kTolerance);
  EXPECT_LT(error_on_reference(model, as_converted(own, GetParam())), kTolerance);
}

TEST_P(Decoder, RunsQuantized) {
  const RecordedModel model(GetParam());
  EXPECT_LT(usual_kl(model.logprobs, recorded_rows(model, quantized(model, "Q8_0"), on("cpu")), 50), 0.1);
}

// The CPU's products with a block type round their inputs to 8 bits, to which random weights are sensitive.
double kl_limit(const std::string& name, const std::string& device) {
  return name.ends_with("mxfp4") && device == "cpu" ? 2e-2 : 1e-3;
}

TEST_P(Decoder, FastBackendsAgree) {
  const RecordedModel model(GetParam(), quant::Type::kBF16);
  for (const std::string& device : devices_with_a_gpu()) {
    EXPECT_LT(usual_kl(model.logprobs, recorded_rows(model, model.as_folder(), on(device))),
              kl_limit(GetParam(), device))
        << device;
  }
}

TEST_P(Decoder, AgreesWhenSplitBetweenTheCpuAndAGpu) {
  constexpr int kTokens = 66;  // past the window and the first page
  const std::string gpu = devices_with_a_gpu().back();
  if (gpu == "cpu") GTEST_SKIP() << "the build has no kernels";
  RecordedModel model(GetParam(), quant::Type::kBF16);
  model.tokens.resize(kTokens);
  std::erase_if(model.rows, [](int row) { return row >= kTokens; });
  model.logprobs.resize(model.rows.size());
  engine::LoadOptions options = on(gpu);
  options.gpu_layers = models::build_model(model.as_folder()).layers() - 1;
  const double on_cpu = usual_kl(model.logprobs, recorded_rows(model, model.as_folder(), on("cpu")));
  EXPECT_LT(usual_kl(model.logprobs, recorded_rows(model, model.as_folder(), options)), std::max(1e-3, 1.5 * on_cpu));
}

TEST_P(Decoder, BuildsFromShapesAlone) {
  const RecordedModel model(GetParam());
  const format::ModelFile outline = format::open_outline(model.folder.path());
  format::ModelFile::Contents contents{.source = outline.source(), .metadata = outline.metadata()};
  for (const format::Tensor& tensor : outline.tensors()) {
    contents.tensors.push_back(tensor.rows() == 1 ? tensor : format::Tensor{tensor.name, tensor.type, tensor.shape});
  }
  EXPECT_EQ(models::build_model(format::ModelFile(contents)).graph.nodes.size(),
            models::build_model(model.as_folder()).graph.nodes.size());
  EXPECT_EQ(outline.weight_bytes(), model.as_folder().weight_bytes());
}

// Whatever a file's keys say, building its model either works or names the cause.
TEST_P(Decoder, WrongKeysAreRefusedOrHarmless) {
  const RecordedModel model(GetParam());
  const format::ModelFile file = model.as_folder();
  int refused = 0;
  for (const auto& [key, unused] : file.metadata().entries()) {
    for (const int64_t value : {-1, 0, 1, 3, 4096, 1 << 20, 1 << 30}) {
      format::ModelFile::Contents contents{.metadata = file.metadata(), .tensors = file.tensors()};
      value < 0 ? contents.metadata.erase(key) : contents.metadata.set_u32(key, value);
      try {
        models::build_model(format::ModelFile(contents));
      } catch (const InputError&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 30);
}

INSTANTIATE_TEST_SUITE_P(Architectures, Decoder,
                         testing::Values("mixtral", "qwen3moe", "qwen35", "qwen35moe", "gemma3", "gemma4",
                                         "gemma4_experts", "gemma4_small", "gemma4_unified", "gpt_oss", "gpt_oss_mxfp4",
                                         "deepseek_v2", "deepseek_v2_lite", "deepseek_v3", "mistral3", "phi3",
                                         "phi3_long", "phi3_short", "gpt2"),
                         [](const auto& info) { return info.param; });

// Each head's rows of attn_kv_b are its attn_k_b transposed, and then its attn_v_b.
void join_head_matrices(format::ModelFile::Contents& contents, const format::ModelFile& split,
                        const std::string& layer) {
  const format::Tensor& keys = split.tensor(layer + "attn_k_b.weight");
  const format::Tensor& values = split.tensor(layer + "attn_v_b.weight");
  std::vector<float> joined;
  for (int64_t head = 0; head < keys.shape[2]; ++head) {
    const std::vector<float> key = keys.slice(head).to_floats();
    for (int64_t i = 0; i < std::ssize(key); ++i)
      joined.push_back(key[i % keys.shape[1] * keys.shape[0] + i / keys.shape[1]]);
    std::ranges::copy(values.slice(head).to_floats(), std::back_inserter(joined));
  }
  std::erase_if(contents.tensors,
                [&](const auto& tensor) { return tensor.name == keys.name || tensor.name == values.name; });
  contents.add(layer + "attn_kv_b.weight", quant::Type::kF32, {values.columns(), std::ssize(joined) / values.columns()},
               joined);
}

TEST(Architectures, DeepSeekRunsFromOlderGgufsAndCachesOnlyTheLatent) {
  const RecordedModel model("deepseek_v2_lite");
  const format::ModelFile split = model.as_folder();
  format::ModelFile::Contents contents{.metadata = split.metadata(), .tensors = split.tensors()};
  for (const char* layer : {"blk.0.", "blk.1."}) join_head_matrices(contents, split, layer);
  contents.metadata.set_u32("deepseek2.attention.head_count_kv", 4);
  for (const std::string key : {"deepseek2.attention.key_length", "deepseek2.attention.value_length"}) {
    contents.metadata.set_u32(key, contents.metadata.integer(key + "_mla"));
    contents.metadata.erase(key + "_mla");
  }
  const format::ModelFile older(contents);
  EXPECT_LT(error_on_reference(model, older), kTolerance);
  EXPECT_EQ(models::build_model(older).graph.caches.at(0).token_values(), 512 + 64);
}

TEST(Architectures, LayersThatPredictFurtherTokensAndTowersAreSkipped) {
  const RecordedModel model("qwen35");
  const format::ModelFile own = quantized(model, "F32");
  format::ModelFile::Contents contents{.metadata = own.metadata(), .tensors = own.tensors()};
  contents.add("blk.3.nextn.enorm.weight", quant::Type::kF32, {1}, {0});
  contents.add("v.blk.0.attn_q.weight", quant::Type::kF32, {1}, {0});
  EXPECT_THAT([&] { models::build_model(format::ModelFile(contents)); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("blk.3.nextn.enorm")));
  contents.metadata.set_u32("qwen35.block_count", 4);
  contents.metadata.set_u32("qwen35.nextn_predict_layers", 1);
  contents.metadata.set_bools("qwen35.attention.recurrent_layers", {true, false, true, false});
  EXPECT_LT(error_on_reference(model, format::ModelFile(contents)), kTolerance);
}

TEST(Architectures, LargeTensorsOfAFolderAreNotCopied) {
  for (const char* name : {"mixtral", "qwen3moe", "qwen35moe", "gemma4_experts", "deepseek_v3"}) {
    const RecordedModel recorded(name);
    const models::Model model = models::build_model(recorded.as_folder());
    int found = 0;
    for (const graph::Node& node : model.graph.nodes) {
      const auto* experts = std::get_if<graph::Experts>(&node.operation);
      if (experts == nullptr) continue;
      EXPECT_TRUE(experts->gate.matrix->mapped && experts->up.matrix->mapped && experts->down.matrix->mapped) << name;
      ++found;
    }
    EXPECT_GT(found, 0) << name;
  }
}

// Each node is at least one launch on a GPU.
TEST(Architectures, FuseIntoFewNodes) {
  const std::pair<const char*, size_t> limits[] = {{"qwen3moe", 13},  {"gpt_oss", 13}, {"qwen35", 20},
                                                   {"qwen35moe", 29}, {"gemma4", 21},  {"deepseek_v3", 22}};
  for (const auto& [name, nodes] : limits) {
    const RecordedModel recorded(name);
    const models::Model model = models::build_model(recorded.as_folder());
    EXPECT_LE(graph::fuse(model.graph).nodes.size(), nodes) << name;
  }
}

}  // namespace
}  // namespace ridge::test
