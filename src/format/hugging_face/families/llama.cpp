#include "format/hugging_face/families/families.h"
#include "format/hugging_face/tensor_edits.h"

namespace ridge::format {
namespace {

void llama_keys(const Translation& t) {
  translate_rope(t, rope_settings(t.config), translate_decoder(t));
  translate_window(t, t.family.model_type != "llama");
}

void mixtral_keys(const Translation& t) {
  llama_keys(t);
  translate_experts(t);
}

void ministral3_keys(const Translation& t) {
  const JsonObject rope = rope_settings(t.config);
  translate_rope(t, rope, translate_decoder(t),
                 {.log_multiplier = 1, .own_keys = {"llama_4_scaling_beta", "max_position_embeddings"}});
  translate_window(t, true);
  if (rope.number("llama_4_scaling_beta").value_or(0) == 0) return;
  t.set_number("attention.temperature_scale", rope.positive_number("llama_4_scaling_beta"));
  t.set_count("rope.scaling.original_context_length", rope.count("original_max_position_embeddings"));
}

constexpr auto kMixtralTensors = std::to_array<Renaming>({
    {"#.block_sparse_moe.gate", "ffn_gate_inp"},
    {"#.block_sparse_moe.experts.#.w1", "ffn_gate_exps"},
    {"#.block_sparse_moe.experts.#.w2", "ffn_down_exps"},
    {"#.block_sparse_moe.experts.#.w3", "ffn_up_exps"},
});

}  // namespace

const Family kLlama = {"llama", "llama", R"({"max_position_embeddings": 2048})", {}, llama_keys};

const Family kMistral = {"mistral",
                         "llama",
                         R"({"max_position_embeddings": 131072, "num_key_value_heads": 8, "sliding_window": 4096})",
                         {},
                         llama_keys};

const Family kMixtral = {
    .model_type = "mixtral",
    .architecture = "llama",
    .defaults = R"({"max_position_embeddings": 131072, "num_key_value_heads": 8, "rms_norm_eps": 1e-5,
                    "rope_theta": 1e6, "num_local_experts": 8, "num_experts_per_tok": 2})",
    .fixed = R"({"num_experts": null, "num_local_experts": null})",
    .translate_keys = mixtral_keys,
    .tensors = kMixtralTensors,
    .edit_tensors = split_experts,
};

const Family kMinistral3 = {
    .model_type = "ministral3",
    .architecture = "mistral3",
    .defaults = R"({"max_position_embeddings": 262144, "num_key_value_heads": 8, "head_dim": 128, "rms_norm_eps": 1e-5,
                    "rope_parameters": {"type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
                                        "mscale_all_dim": 1, "original_max_position_embeddings": 16384,
                                        "llama_4_scaling_beta": 0.1}})",
    .translate_keys = ministral3_keys,
};

}  // namespace ridge::format
