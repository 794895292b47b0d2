#include <algorithm>
#include <cmath>

#include "format/hugging_face/families/families.h"
#include "format/hugging_face/tensor_edits.h"

namespace ridge::format {
namespace {

// For text, the three parts of a multimodal position are equal, so only llama.cpp has a use for their sections.
void translate_sections(const Translation& t, const JsonObject& rope) {
  const std::vector<int64_t> stated = rope.integers("mrope_section");
  std::vector<int32_t> sections = {11, 11, 10};
  if (!stated.empty()) sections.assign(stated.begin(), stated.end());
  sections.resize(4);
  t.contents.metadata.set_i32s(t.key("rope.dimension_sections"), sections);
}

void qwen35_keys(const Translation& t) {
  const JsonObject rope = rope_settings(t.config);
  translate_rope(t, rope, translate_decoder(t), {.partial = true, .own_keys = {"mrope_section", "mrope_interleaved"}});
  translate_sections(t, rope);
  t.contents.metadata.set_bools(t.key("attention.recurrent_layers"),
                                layers_of_kind(t, "linear_attention", t.config.count("full_attention_interval")));
  t.copy_counts({{"full_attention_interval", "full_attention_interval"},
                 {"linear_conv_kernel_dim", "ssm.conv_kernel"},
                 {"linear_key_head_dim", "ssm.state_size"},
                 {"linear_num_key_heads", "ssm.group_count"},
                 {"linear_num_value_heads", "ssm.time_step_rank"}});
  const uint64_t inner = uint64_t{t.config.count("linear_num_value_heads")} * t.config.count("linear_value_head_dim");
  t.set_count("ssm.inner_size", std::min<uint64_t>(inner, UINT32_MAX));
  if (t.family.architecture != "qwen35moe") return;
  translate_experts(t);
  t.copy_counts({{"shared_expert_intermediate_size", "expert_shared_feed_forward_length"}});
}

constexpr auto kQwen35Tensors = std::to_array<Renaming>({
    {"#.post_attention_layernorm", "post_attention_norm"},
    {"#.linear_attn.in_proj_qkv", "attn_qkv"},
    {"#.linear_attn.in_proj_z", "attn_gate"},
    {"#.linear_attn.in_proj_b", "ssm_beta"},
    {"#.linear_attn.in_proj_a", "ssm_alpha"},
    {"#.linear_attn.conv1d", "ssm_conv1d"},
    {"#.linear_attn.A_log", "ssm_a"},
    {"#.linear_attn.dt_bias", "ssm_dt.bias"},
    {"#.linear_attn.norm", "ssm_norm"},
    {"#.linear_attn.out_proj", "ssm_out"},
    {"#.mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"#.mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {"#.mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {"#.mlp.shared_expert_gate", "ffn_gate_inp_shexp"},
    {"#.mtp.fc", "nextn.eh_proj"},
    {"#.mtp.pre_fc_norm_embedding", "nextn.enorm"},
    {"#.mtp.pre_fc_norm_hidden", "nextn.hnorm"},
    {"#.mtp.norm", "nextn.shared_head_norm"},
});

void edit_qwen35(const Translation& t) {
  split_experts(t);
  change_values(t, ".ssm_a", [](float logarithm) { return -std::exp(logarithm); });
  // Every norm but the delta net's is saved less 1.
  for (const std::string name :
       {"output_", "attn_", "attn_q_", "attn_k_", "post_attention_", "nextn.e", "nextn.h", "shared_head_"}) {
    change_values(t, name + "norm.weight", [](float gain) { return gain + 1; });
  }
  for (Tensor& tensor : t.contents.tensors) {
    const bool squeezed =
        tensor.name.ends_with("ssm_conv1d.weight") && tensor.shape.size() == 3 && tensor.shape[1] == 1;
    if (squeezed) tensor.shape.erase(tensor.shape.begin() + 1);
  }
}

constexpr std::string_view kQwen35Defaults = R"({
  "max_position_embeddings": 32768, "head_dim": 256, "partial_rotary_factor": 0.25, "full_attention_interval": 4,
  "linear_conv_kernel_dim": 4, "linear_key_head_dim": 128, "linear_value_head_dim": 128, "linear_num_key_heads": 16,
  "linear_num_value_heads": 32})";
constexpr std::string_view kQwen35Fixed = R"({
  "partial_rotary_factor": null, "num_experts": null, "attn_output_gate": true, "output_gate_type": "swish",
  "norm_topk_prob": true})";

}  // namespace

const Family kQwen35 = {"qwen3_5_text", "qwen35",       kQwen35Defaults, kQwen35Fixed,
                        qwen35_keys,    kQwen35Tensors, edit_qwen35};
const Family kQwen35Moe = {"qwen3_5_moe_text", "qwen35moe",    kQwen35Defaults, kQwen35Fixed,
                           qwen35_keys,        kQwen35Tensors, edit_qwen35};

}  // namespace ridge::format
