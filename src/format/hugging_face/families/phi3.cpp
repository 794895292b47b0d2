#include "format/hugging_face/families/families.h"

namespace ridge::format {
namespace {

void phi3_keys(const Translation& t) {
  translate_rope(t, rope_settings(t.config), translate_decoder(t), {.partial = true, .long_rope = true});
  translate_window(t, true);
}

constexpr auto kPhi3Tensors = std::to_array<Renaming>({
    {"#.self_attn.qkv_proj", "attn_qkv"},
    {"#.mlp.gate_up_proj", "ffn_up"},
});

}  // namespace

const Family kPhi3 = {
    .model_type = "phi3",
    .architecture = "phi3",
    .defaults = R"({"max_position_embeddings": 4096, "original_max_position_embeddings": 4096, "rms_norm_eps": 1e-5})",
    .fixed = R"({"partial_rotary_factor": null})",
    .translate_keys = phi3_keys,
    .tensors = kPhi3Tensors,
};

}  // namespace ridge::format
