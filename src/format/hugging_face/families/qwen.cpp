#include "format/hugging_face/families/families.h"
#include "format/hugging_face/tensor_edits.h"

namespace ridge::format {
namespace {

void qwen_keys(const Translation& t) {
  translate_rope(t, rope_settings(t.config), translate_decoder(t));
  const bool has_experts = t.family.architecture == "qwen3moe";
  translate_window(t, t.config.boolean("use_sliding_window").value_or(false), 0,
                   has_experts ? 0 : t.config.integer("max_window_layers").value_or(0));
  if (!has_experts) return;
  translate_experts(t);
  t.set_flag("expert_weights_norm", t.config.boolean("norm_topk_prob").value_or(false));
}

constexpr auto kQwen3Tensors = std::to_array<Renaming>({{"score", "cls.output"}});

}  // namespace

const Family kQwen2 = {
    .model_type = "qwen2",
    .architecture = "qwen2",
    .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096,
                    "max_window_layers": 28})",
    .translate_keys = qwen_keys,
};

const Family kQwen3 = {
    .model_type = "qwen3",
    .architecture = "qwen3",
    .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 32, "sliding_window": 4096,
                    "max_window_layers": 28, "head_dim": 128})",
    .translate_keys = qwen_keys,
    .tensors = kQwen3Tensors,
};

const Family kQwen3Moe = {
    .model_type = "qwen3_moe",
    .architecture = "qwen3moe",
    .defaults = R"({"max_position_embeddings": 32768, "num_key_value_heads": 4, "sliding_window": 4096,
                    "moe_intermediate_size": 768, "num_local_experts": 128, "num_experts_per_tok": 8})",
    .fixed = R"({"num_experts": null, "num_local_experts": null})",
    .translate_keys = qwen_keys,
    .edit_tensors = split_experts,
};

}  // namespace ridge::format
