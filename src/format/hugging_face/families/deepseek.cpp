#include "format/hugging_face/families/families.h"
#include "format/hugging_face/tensor_edits.h"
#include "format/tensor_views.h"

namespace ridge::format {
namespace {

void translate_routing(const Translation& t) {
  constexpr uint32_t kSoftmax = 1;
  constexpr uint32_t kSigmoid = 2;
  const bool v3 = t.family.model_type == "deepseek_v3";
  translate_experts(t);
  t.set_count("leading_dense_block_count", t.count_or_zero("first_k_dense_replace"));
  t.set_count("expert_shared_count", t.count_or_zero("n_shared_experts"));
  t.set_count("expert_gating_func", v3 ? kSigmoid : kSoftmax);
  t.set_flag("expert_weights_norm", t.config.boolean("norm_topk_prob").value_or(false));
  t.set_number("expert_weights_scale", t.config.positive_number("routed_scaling_factor"));
  const std::string method = t.config.string("topk_method").value_or("greedy");
  if (v3 || method == "group_limited_greedy") {
    t.copy_counts({{"n_group", "expert_group_count"}, {"topk_group", "expert_group_used_count"}});
  } else if (method != "greedy") {
    t.config.refuse("topk_method", kUnsupported);
  }
}

void deepseek_keys(const Translation& t) {
  constexpr uint32_t kMaxRotated = 1 << 16;
  translate_decoder(t);
  const uint32_t rotated = t.config.count("qk_rope_head_dim");
  if (rotated % 2 != 0 || rotated > kMaxRotated) t.config.refuse("qk_rope_head_dim", kUnsupported);
  translate_rope(t, rope_settings(t.config), rotated, {.log_multiplier = 0.1, .damps_fully = true});
  // The cache holds one head: the latent, and the rotated columns after it.
  t.set_count("attention.head_count_kv", 1);
  t.set_count("attention.key_length", t.config.count("kv_lora_rank") + rotated);
  t.set_count("attention.key_length_mla", t.config.count("qk_nope_head_dim") + rotated);
  t.set_count("attention.q_lora_rank", t.count_or_zero("q_lora_rank"));
  t.copy_counts({{"kv_lora_rank", "attention.kv_lora_rank"},
                 {"kv_lora_rank", "attention.value_length"},
                 {"v_head_dim", "attention.value_length_mla"}});
  translate_routing(t);
}

constexpr auto kDeepSeekTensors = std::to_array<Renaming>({
    {"#.self_attn.q_a_proj", "attn_q_a"},
    {"#.self_attn.q_a_layernorm", "attn_q_a_norm"},
    {"#.self_attn.q_b_proj", "attn_q_b"},
    {"#.self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {"#.self_attn.kv_a_layernorm", "attn_kv_a_norm"},
    {"#.self_attn.kv_b_proj", "attn_kv_b"},
    {"#.mlp.gate.e_score_correction_bias", "exp_probs_b.bias"},
    {"#.mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
    {"#.mlp.shared_experts.up_proj", "ffn_up_shexp"},
    {"#.mlp.shared_experts.down_proj", "ffn_down_shexp"},
});

// Each head has the rows of its key, which are needed transposed, and then those of its value.
void edit_deepseek(const Translation& t) {
  constexpr std::string_view kJoined = "kv_b.weight";
  split_experts(t);
  replace_each(t, kJoined, [&](const Tensor& both) {
    const int64_t heads = t.config.count("num_attention_heads");
    const int64_t plain = t.config.count("qk_nope_head_dim");
    const int64_t value = t.config.count("v_head_dim");
    require_shape(both, 2, 1, heads * (plain + value));
    const Tensor stack = stack_view(both, heads);
    if (stack.shape[1] != plain + value) t.config.refuse("v_head_dim", "which does not suit " + both.name);
    const Tensor keys = row_view(stack, with_ending(both, kJoined, "k_b.weight"), 0, plain);
    return std::vector{transposed(keys, t.contents.storage, {.hollow = t.hollow}),
                       row_view(stack, with_ending(both, kJoined, "v_b.weight"), plain, value)};
  });
}

}  // namespace

const Family kDeepSeekV2 = {
    .model_type = "deepseek_v2",
    .architecture = "deepseek2",
    .defaults = R"({"max_position_embeddings": 2048, "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128,
                    "qk_rope_head_dim": 64, "head_dim": 64, "v_head_dim": 128, "n_routed_experts": 64,
                    "n_shared_experts": 2, "routed_scaling_factor": 1})",
    .fixed = R"({"scoring_func": "softmax", "norm_topk_prob": false, "moe_layer_freq": 1})",
    .translate_keys = deepseek_keys,
    .tensors = kDeepSeekTensors,
    .edit_tensors = edit_deepseek,
};

const Family kDeepSeekV3 = {
    .model_type = "deepseek_v3",
    .architecture = "deepseek2",
    .defaults = R"({"max_position_embeddings": 4096, "kv_lora_rank": 512, "q_lora_rank": 1536, "qk_nope_head_dim": 128,
                    "qk_rope_head_dim": 64, "head_dim": 64, "v_head_dim": 128, "n_routed_experts": 256,
                    "n_shared_experts": 1, "routed_scaling_factor": 2.5, "n_group": 8, "topk_group": 4,
                    "num_experts_per_tok": 8, "first_k_dense_replace": 3, "norm_topk_prob": true})",
    .fixed = R"({"scoring_func": "sigmoid", "topk_method": "noaux_tc", "rope_interleave": true, "moe_layer_freq": 1})",
    .translate_keys = deepseek_keys,
    .tensors = kDeepSeekTensors,
    .edit_tensors = edit_deepseek,
};

}  // namespace ridge::format
