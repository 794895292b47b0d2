#include <algorithm>
#include <charconv>
#include <cmath>

#include "format/hugging_face/families/families.h"
#include "format/hugging_face/tensor_edits.h"

namespace ridge::format {
namespace {

constexpr uint32_t kGemma4Period = 6;
constexpr float kStillPair = 1e30F;  // as a divisor of its frequency

void translate_local_rope(const Translation& t) {
  const JsonObject rope = t.config.object("rope_parameters").object("sliding_attention");
  for (const std::string& key : rope.keys()) {
    if (key != "rope_theta" && (key != "rope_type" || rope.string(key) != "default")) rope.refuse(key, kUnsupported);
  }
  t.set_number("rope.freq_base_swa", rope.has("rope_theta") ? rope.positive_number("rope_theta")
                                                            : t.config.positive_number("rope_local_base_freq"));
}

void translate_cap(const Translation& t) {
  constexpr std::string_view kKey = "final_logit_softcapping";
  if (t.config.number(kKey).value_or(0) != 0) t.set_number(kKey, t.config.positive_number(kKey));
}

void gemma3_keys(const Translation& t) {
  const JsonObject global = t.config.object("rope_parameters").object("full_attention");
  translate_rope(t, t.config.object("rope_scaling").with_defaults(global), translate_decoder(t));
  translate_local_rope(t);
  translate_window(t, true, t.config.count("sliding_window_pattern"));
  translate_cap(t);
  t.set_number("attention.scale", 1 / std::sqrt(t.config.positive_number("query_pre_attn_scalar")));
}

// Only the first pairs turn, at the frequencies that they would have in a whole rotation.
void translate_proportional_rope(const Translation& t, uint32_t head_size) {
  const JsonObject rope = t.config.object("rope_parameters").object("full_attention");
  if (rope.string("rope_type") != "proportional") rope.refuse("rope_type", kUnsupported);
  if (rope.number("factor").value_or(1) != 1) rope.refuse("factor", kUnsupported);
  const double share = rope.has("partial_rotary_factor") ? rope.positive_number("partial_rotary_factor") : 1;
  std::vector<float> divisors(head_size / 2, kStillPair);
  std::fill_n(divisors.begin(), static_cast<size_t>(std::min(share, 1.0) * head_size / 2), 1);
  t.contents.add("rope_freqs.weight", quant::Type::kF32, {std::ssize(divisors)}, divisors);
  t.set_number("rope.freq_base", rope.positive_number("rope_theta"));
}

struct Heads {
  uint32_t size = 0;
  uint32_t kv_heads = 0;

  bool operator==(const Heads&) const = default;
};

// Of the layers without a window. Newer configs give them for each such layer.
Heads global_heads(const Translation& t, const Heads& local, const std::vector<bool>& slides) {
  if (!t.config.has("per_layer_config")) {
    const bool own = t.config.boolean("attention_k_eq_v").value_or(false) && t.config.has("num_global_key_value_heads");
    return {t.config.count("global_head_dim"), own ? t.config.count("num_global_key_value_heads") : local.kv_heads};
  }
  const JsonObject listed = t.config.object("per_layer_config");
  std::vector<Heads> heads(slides.size(), local);
  for (const std::string& number : listed.keys()) {
    size_t layer = heads.size();
    std::from_chars(number.data(), number.data() + number.size(), layer);
    if (layer >= heads.size()) listed.refuse(number, "but the model has no such layer");
    const JsonObject own = listed.object(number);
    for (const std::string& key : own.keys()) {
      if (key != "head_dim" && key != "num_key_value_heads") own.refuse(key, kUnsupported);
      (key == "head_dim" ? heads[layer].size : heads[layer].kv_heads) = own.count(key);
    }
  }
  for (size_t layer = 0; layer < heads.size(); ++layer) {
    if (heads[layer] != (slides[layer] ? local : heads.back())) {
      t.config.refuse("per_layer_config", "but layers of one kind must be alike");
    }
  }
  return heads.back();
}

void translate_gemma4_layers(const Translation& t, const Heads& local) {
  constexpr uint32_t kMaxHeadSize = 1 << 16;
  std::vector<bool> slides = layers_of_kind(t, "sliding_attention", kGemma4Period);
  slides.back() = false;  // transformers insists
  const Heads global = global_heads(t, local, slides);
  if (global.size < 2 || global.size > kMaxHeadSize) t.config.refuse("global_head_dim", kUnsupported);
  for (const std::string key : {"attention.key_length", "attention.value_length", "rope.dimension_count"}) {
    t.set_count(key, global.size);
    t.set_count(key + "_swa", local.size);
  }
  translate_proportional_rope(t, global.size);

  const uint32_t shared = t.count_or_zero("num_kv_shared_layers");
  const bool doubled = t.config.boolean("use_double_wide_mlp").value_or(false);
  std::vector<int32_t> kv_heads;
  std::vector<int32_t> ffn_widths;
  for (size_t layer = 0; layer < slides.size(); ++layer) {
    const uint32_t times = doubled && layer + shared >= slides.size() ? 2 : 1;
    kv_heads.push_back(static_cast<int32_t>((slides[layer] ? local : global).kv_heads));
    ffn_widths.push_back(static_cast<int32_t>(times * t.config.count("intermediate_size")));
  }
  Metadata& metadata = t.contents.metadata;
  metadata.set_bools(t.key("attention.sliding_window_pattern"), slides);
  metadata.set_i32s(t.key("attention.head_count_kv"), kv_heads);
  if (doubled) metadata.set_i32s(t.key("feed_forward_length"), ffn_widths);
  t.set_count("attention.shared_kv_layers", shared);
}

void gemma4_keys(const Translation& t) {
  // "vision" lets only an image's tokens see each other.
  constexpr std::string_view kBidirectional = "use_bidirectional_attention";
  if (t.config.string(kBidirectional).value_or("vision") != "vision") t.config.refuse(kBidirectional, kUnsupported);
  translate_gemma4_layers(t, {translate_decoder(t), t.config.count("num_key_value_heads")});
  translate_local_rope(t);
  translate_cap(t);
  t.copy_counts({{"sliding_window", "attention.sliding_window"}});
  const bool unified = t.family.model_type == "gemma4_unified_text";
  t.set_count("embedding_length_per_layer_input", unified ? 0 : t.count_or_zero("hidden_size_per_layer_input"));
  if (t.config.boolean("enable_moe_block").value_or(false)) translate_experts(t);
}

constexpr auto kGemmaTensors = std::to_array<Renaming>({
    {"embed_tokens_per_layer", "per_layer_token_embd"},
    {"per_layer_model_projection", "per_layer_model_proj"},
    {"per_layer_projection_norm", "per_layer_proj_norm"},
    {"#.post_attention_layernorm", "post_attention_norm"},
    {"#.pre_feedforward_layernorm", "ffn_norm"},
    {"#.post_feedforward_layernorm", "post_ffw_norm"},
    {"#.pre_feedforward_layernorm_2", "pre_ffw_norm_2"},
    {"#.post_feedforward_layernorm_1", "post_ffw_norm_1"},
    {"#.post_feedforward_layernorm_2", "post_ffw_norm_2"},
    {"#.router.proj", "ffn_gate_inp"},
    {"#.router.scale", "ffn_gate_inp.scale"},
    {"#.router.per_expert_scale", "ffn_down_exps.scale"},
    {"#.experts.gate_up_proj", "ffn_gate_up_exps.weight"},
    {"#.experts.down_proj", "ffn_down_exps.weight"},
    {"#.experts.#.gate_proj", "ffn_gate_exps"},
    {"#.experts.#.up_proj", "ffn_up_exps"},
    {"#.experts.#.down_proj", "ffn_down_exps"},
    {"#.per_layer_input_gate", "inp_gate"},
    {"#.per_layer_projection", "proj"},
    {"#.post_per_layer_input_norm", "post_norm"},
    {"#.layer_scalar", "layer_output_scale.weight"},
});

void edit_gemma3(const Translation& t) {
  change_values(t, "norm.weight", [](float gain) { return gain + 1; });
}

constexpr std::string_view kGemma4Defaults = R"({
  "vocab_size": 262144, "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
  "max_position_embeddings": 131072, "hidden_size_per_layer_input": 256, "rope_local_base_freq": 1e4,
  "tie_word_embeddings": true,
  "rope_parameters": {"full_attention": {"rope_type": "proportional", "rope_theta": 1e6, "partial_rotary_factor": 0.25}}
})";
constexpr std::string_view kGemma4Fixed = R"({
  "hidden_activation": "gelu_pytorch_tanh", "hidden_act": null, "final_logit_softcapping": null,
  "use_bidirectional_attention": null, "num_experts": null, "per_layer_config": null})";

}  // namespace

const Family kGemma3 = {
    .model_type = "gemma3_text",
    .architecture = "gemma3",
    .defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                    "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "query_pre_attn_scalar": 256,
                    "max_position_embeddings": 131072, "sliding_window": 4096, "sliding_window_pattern": 6,
                    "rope_theta": 1e6, "rope_local_base_freq": 1e4, "tie_word_embeddings": true})",
    .fixed = R"({"hidden_activation": "gelu_pytorch_tanh", "hidden_act": null, "final_logit_softcapping": null})",
    .translate_keys = gemma3_keys,
    .tensors = kGemmaTensors,
    .edit_tensors = edit_gemma3,
};

const Family kGemma4 = {"gemma4_text", "gemma4", kGemma4Defaults, kGemma4Fixed, gemma4_keys, kGemmaTensors};

// The 12B model, which never has inputs for each layer.
const Family kGemma4Unified = {"gemma4_unified_text", "gemma4",    kGemma4Defaults,
                               kGemma4Fixed,          gemma4_keys, kGemmaTensors};

}  // namespace ridge::format
