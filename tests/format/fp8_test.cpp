#include <gmock/gmock.h>

#include "format/hugging_face/safetensors.h"
#include "support/hugging_face_folder.h"
#include "support/refusal.h"

namespace ridge::format {
namespace {

using testing::HasSubstr;

class Fp8 : public testing::Test {
 protected:
  static std::string fixture(const std::string& name) {
    return test::read_bytes(test::source_path("tests/fixtures/formats/" + name + ".safetensors"));
  }

  ModelFile open(std::string_view quantization, const std::string& weights = fixture("fp8")) const {
    folder_.configure(fmt::format(R"({{"quantization_config": {}}})", quantization));
    folder_.write("model.safetensors", weights);
    return folder_.open();
  }

  std::string why_not(std::string_view quantization, const std::string& weights = fixture("fp8")) const {
    return test::refusal([&] { open(quantization, weights); });
  }

  static std::string compressed(std::string_view weights, std::string_view more = R"("format": "float-quantized")") {
    return fmt::format(R"({{"quant_method": "compressed-tensors", {}, "config_groups": {{"g": {{"weights": {}}}}}}})",
                       more, weights);
  }

  test::HuggingFaceFolder folder_;
};

TEST_F(Fp8, GivesWhatTransformersDoesForEachKindOfScale) {
  const std::map<std::string, std::string> names = {{"self_attn.q_proj", "attn_q"},
                                                    {"self_attn.k_proj", "attn_k"},
                                                    {"mlp.up_proj", "ffn_up"},
                                                    {"mlp.gate_proj", "ffn_gate"}};
  const std::string expected = fixture("fp8_expected");
  for (const std::string& quantization :
       {std::string(R"({"quant_method": "fp8", "fmt": "e4m3", "weight_block_size": [128, 128]})"),
        std::string(R"({"quant_method": "fbgemm_fp8", "activation_scale_ub": 1200.0})"),
        compressed(R"({"type": "float", "num_bits": 8, "strategy": "block", "block_structure": [128, 128]})")}) {
    const ModelFile model = open(quantization);
    ASSERT_EQ(model.tensors().size(), names.size() + 1);
    for (const Tensor& tensor : parse_safetensors(expected, "expected")) {
      const Tensor& actual = model.tensor("blk.0." + names.at(tensor.name) + ".weight");
      EXPECT_EQ(actual.shape, tensor.shape);
      EXPECT_TRUE(actual.to_floats() == tensor.to_floats()) << tensor.name;
    }
  }
}

TEST_F(Fp8, RefusesOtherSchemesByName) {
  EXPECT_THAT(why_not(R"({"quant_method": "awq"})"), HasSubstr("quantization_config"));
  EXPECT_THAT(why_not(R"({"quant_method": "fp8", "fmt": "e5m2"})"), HasSubstr("e5m2"));
  EXPECT_THAT(why_not(R"({"quant_method": "fp8", "weight_block_size": [0, 128]})"), HasSubstr("weight_block_size"));
  EXPECT_THAT(why_not(compressed(R"({"type": "int"})")), HasSubstr("weights.type"));
  EXPECT_THAT(why_not(compressed(R"({"num_bits": 4})")), HasSubstr("num_bits"));
  EXPECT_THAT(why_not(compressed(R"({"strategy": "tensor_group"})")), HasSubstr("tensor_group"));
  EXPECT_THAT(why_not(compressed("{}", R"("format": "pack-quantized")")), HasSubstr("pack-quantized"));
  EXPECT_THAT(why_not(compressed("{}", R"("transform_config": {"config_groups": {}})")), HasSubstr("transform_config"));
}

TEST_F(Fp8, NamesATensorThatCannotBeScaled) {
  constexpr std::string_view kPlain = R"({"quant_method": "fp8"})";
  EXPECT_THAT(why_not(R"({"quant_method": "fp8", "weight_block_size": [32, 32]})"), HasSubstr("block of 32x32"));
  nlohmann::json header = {{"lm_head.weight", {{"dtype", "F8_E4M3"}, {"shape", {2, 2}}, {"data_offsets", {0, 4}}}}};
  EXPECT_THAT(why_not(kPlain, test::safetensors_with(header, "1234")), HasSubstr("lm_head.weight_scale"));
  header["lm_head.weight_scale"] = {{"dtype", "F32"}, {"shape", {1}}, {"data_offsets", {4, 8}}};
  EXPECT_THAT(why_not(kPlain, test::safetensors_with(header,
                                                     "123\x7f"
                                                     "1234")),
              HasSubstr("not finite in row 1"));
  EXPECT_THAT(why_not("null"), HasSubstr("F8_E"));
}

}  // namespace
}  // namespace ridge::format
