#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "converted.h"
#include "support/refusal.h"

namespace ridge::test {
namespace {

using testing::HasSubstr;

// Why the model is refused once `patch` is merged into one of its files.
std::string why_refused(const std::string& name, std::string_view patch, const std::string& file = "config.json") {
  const RecordedModel model(name);
  nlohmann::json settings = nlohmann::json::parse(read_bytes(model.folder / file));
  settings.merge_patch(nlohmann::json::parse(patch));
  write_bytes(model.folder / file, settings.dump());
  return refusal([&] { models::build_model(model.as_folder()); });
}

TEST(Refusals, NameAConfigKeyThatWouldChangeTheResult) {
  const std::array<const char*, 3> cases[] = {
      {"qwen35", R"({"text_config": {"attn_output_gate": false}})", "text_config.attn_output_gate is false"},
      {"qwen35", R"({"text_config": {"model_type": "qwen3_next"}})", "\"qwen3_next\""},
      {"qwen35", R"({"quantization_config": {"quant_method": "awq"}})", "quantization_config"},
      {"gemma3", R"({"text_config": {"attn_logit_softcapping": 50}})", "attn_logit_softcapping is 50"},
      {"gemma3", R"({"text_config": {"use_bidirectional_attention": true}})", "use_bidirectional_attention"},
      {"gemma4", R"({"text_config": {"use_bidirectional_attention": "all"}})", "use_bidirectional_attention"},
      {"gemma4", R"({"text_config": {"hidden_activation": "silu"}})", "hidden_activation"},
      {"gemma4_experts", R"({"per_layer_config": {"1": {"sliding_window": 5}}})", "1.sliding_window is 5"},
      {"gemma4_experts", R"({"per_layer_config": {"0": {"head_dim": 64}}})", "must be alike"},
      {"gpt_oss", R"({"swiglu_limit": 5})", "swiglu_limit is 5"},
      {"deepseek_v2", R"({"norm_topk_prob": true})", "norm_topk_prob"},
      {"deepseek_v2", R"({"topk_method": "random"})", "topk_method"},
      {"deepseek_v3", R"({"rope_interleave": false})", "rope_interleave"},
      {"deepseek_v3", R"({"v_head_dim": 64})", "attn_kv_b"},
      {"mixtral", R"({"num_local_experts": 4})", "blk.0.ffn_"},
      {"phi3_short", R"({"rope_scaling": {"long_factor": [1]}})", "long_factor is [1], but must have 48"},
      {"gpt2", R"({"scale_attn_by_inverse_layer_idx": true})", "scale_attn_by_inverse_layer_idx"},
      {"gpt2", R"({"activation_function": "relu"})", "activation_function"},
      {"bert", R"({"position_embedding_type": "relative_key"})", "position_embedding_type"},
  };
  for (const auto& [name, patch, message] : cases) EXPECT_THAT(why_refused(name, patch), HasSubstr(message)) << patch;
}

TEST(Refusals, NamePoolingThatIsNotSupported) {
  EXPECT_THAT(why_refused("bert", R"({"pooling_mode_max_tokens": true})", "1_Pooling/config.json"),
              HasSubstr("pooling_mode_max_tokens is true"));
  EXPECT_THAT(why_refused("bert", R"([{"type": "sentence_transformers.models.Dense"}])", "modules.json"),
              HasSubstr("models.Dense"));
  EXPECT_THAT(why_refused("bert", R"([{"type": "a.Pooling", "path": "../b"}])", "modules.json"),
              HasSubstr("subfolder"));
  EXPECT_THAT(why_refused("bert", R"([{"type": "a.Pooling", "path": "b"}])", "modules.json"), HasSubstr("Download it"));
}

TEST(Refusals, NameAMissingExpert) {
  const RecordedModel model("mixtral");
  std::string bytes = read_bytes(model.folder / "model.safetensors");
  bytes.replace(bytes.find("experts.3.w1"), 9, "experts.9");
  write_bytes(model.folder / "model.safetensors", bytes);
  EXPECT_THAT(refusal([&] { model.as_folder(); }), HasSubstr("lack expert 3 of blk.0.ffn_gate_exps.weight"));
}

}  // namespace
}  // namespace ridge::test
