#include "format/hugging_face/families/families.h"
#include "format/hugging_face/tensor_edits.h"
#include "format/tensor_views.h"

namespace ridge::format {
namespace {

void gpt_oss_keys(const Translation& t) {
  translate_rope(t, rope_settings(t.config), translate_decoder(t), {.unrounded_yarn = true});
  translate_window(t, true, 2);
  translate_experts(t);
}

constexpr auto kGptOssTensors = std::to_array<Renaming>({
    {"#.self_attn.sinks", "attn_sinks.weight"},
    {"#.post_attention_layernorm", "post_attention_norm"},
    {"#.mlp.router", "ffn_gate_inp"},
    {"#.mlp.experts.gate_up_proj_bias", "ffn_gate_up_exps.bias"},
    {"#.mlp.experts.down_proj_bias", "ffn_down_exps.bias"},
    {"#.mlp.experts.gate_up_proj.even", "ffn_gate_exps.weight"},
    {"#.mlp.experts.gate_up_proj.odd", "ffn_up_exps.weight"},
    {"#.mlp.experts.down_proj.all", "ffn_down_exps.weight"},
});

// The outputs of gate and up alternate. Experts that are not MXFP4 have a column for each output.
void edit_gpt_oss(const Translation& t) {
  constexpr std::array kParts = {"gate_exps", "up_exps"};
  replace_each(t, "gate_up_exps.bias", [&](const Tensor& both) {
    require_shape(both, 2, 0, 2);
    const std::vector<float> values = both.to_floats();
    for (size_t part = 0; part < kParts.size(); ++part) {
      std::vector<float> half;
      for (size_t i = part; i < values.size(); i += 2) half.push_back(values[i]);
      t.contents.add(with_ending(both, "gate_up_exps.bias", kParts[part]) + ".bias", quant::Type::kF32,
                     {both.shape[0] / 2, both.shape[1]}, half);
    }
    return std::vector<Tensor>();
  });
  replace_each(t, "gate_up_exps.weight", [&](const Tensor& both) {
    require_shape(both, 3, 0, 2);
    std::vector<Tensor> parts;
    for (const char* part : kParts) {
      parts.push_back(transposed(both, t.contents.storage, {std::ssize(parts), 2, t.hollow}));
      parts.back().name = with_ending(both, "gate_up_exps.weight", part) + ".weight";
    }
    return parts;
  });
  replace_each(t, "down_exps.weight", [&](const Tensor& down) {
    require_shape(down, 3);
    return std::vector{quant::is_float(down.type) ? transposed(down, t.contents.storage, {.hollow = t.hollow}) : down};
  });
}

}  // namespace

const Family kGptOss = {
    .model_type = "gpt_oss",
    .architecture = "gpt-oss",
    .defaults = R"({"max_position_embeddings": 131072, "num_key_value_heads": 8, "head_dim": 64, "sliding_window": 128,
                    "rms_norm_eps": 1e-5, "rope_theta": 150000, "num_local_experts": 128, "num_experts_per_tok": 4,
                    "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                                        "original_max_position_embeddings": 4096}})",
    .fixed = R"({"num_experts": null, "num_local_experts": null, "swiglu_limit": 7, "swiglu_alpha": 1.702})",
    .translate_keys = gpt_oss_keys,
    .tensors = kGptOssTensors,
    .edit_tensors = edit_gpt_oss,
};

}  // namespace ridge::format
