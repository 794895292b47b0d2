#include <algorithm>
#include <array>

#include "base/error.h"
#include "format/hugging_face/families/families.h"
#include "format/hugging_face/fp8.h"

namespace ridge::format {
namespace {

constexpr uint32_t kMaxLayers = 1 << 16;
constexpr uint32_t kMaxHeadSize = 1 << 16;

constexpr std::string_view kCommonDefaults = R"({"rms_norm_eps": 1e-6, "rope_theta": 10000})";

// Keys that change what a model computes and have no translation, each with its one harmless value. "none" stands for
// keys that have no such value.
constexpr std::string_view kCommonFixed = R"({
  "hidden_act": "silu", "partial_rotary_factor": 1, "rope_interleaved": false, "is_causal": true,
  "use_bidirectional_attention": false, "is_encoder_decoder": false, "attn_logit_softcapping": 0,
  "final_logit_softcapping": 0, "embedding_multiplier": 1, "residual_multiplier": 1, "logits_scaling": 1,
  "num_experts": 0, "num_local_experts": 0, "attention_multiplier": "none", "clip_qkv": "none",
  "no_rope_layers": "none", "per_layer_config": {}, "add_cross_attention": false
})";

// A model for images or sound, whose text part runs alone.
struct Wrapper {
  std::string_view model_type;
  std::string_view text_type;  // unless text_config names another
  bool tied = false;           // where neither config says
};

constexpr auto kWrappers = std::to_array<Wrapper>({
    {"qwen3_5", "qwen3_5_text"},
    {"qwen3_5_moe", "qwen3_5_moe_text"},
    {"gemma3", "gemma3_text", true},
    {"gemma4", "gemma4_text", true},
    {"gemma4_unified", "gemma4_unified_text", true},
    {"mistral3", "mistral", true},
});

JsonObject settings_of(std::string_view text) { return JsonObject::parse(text.empty() ? "{}" : text, "defaults"); }

JsonObject text_config(const JsonObject& config) {
  const auto* wrapper = std::ranges::find(kWrappers, config.string("model_type").value_or(""), &Wrapper::model_type);
  if (wrapper == kWrappers.end()) return config;
  const JsonObject text = config.object("text_config")
                              .with_defaults(settings_of(fmt::format(R"({{"model_type": "{}"}})", wrapper->text_type)));
  const bool tied = config.boolean("tie_word_embeddings").value_or(wrapper->tied) ||
                    text.boolean("tie_word_embeddings").value_or(false);
  return text.with_overrides(settings_of(fmt::format(R"({{"tie_word_embeddings": {}}})", tied)));
}

const Family& family_of(const JsonObject& config) {
  const std::optional<std::string> type = config.string("model_type");
  std::string known;
  for (const Family* family : kFamilies) {
    if (family->model_type == type) return *family;
    known += fmt::format("{}, ", family->model_type);
  }
  for (const Wrapper& wrapper : kWrappers) known += fmt::format("{}, ", wrapper.model_type);
  config.refuse("model_type", "and the supported architectures are " + known.substr(0, known.size() - 2));
}

void refuse_quantized(const JsonObject& config) {
  constexpr std::string_view kAdvice = "and Ridge reads only float, FP8 and MXFP4 folders: use one or a GGUF instead";
  if (config.has("quantization")) config.refuse("quantization", kAdvice);
  if (!config.has("quantization_config")) return;
  const std::optional<std::string> method = config.object("quantization_config").string("quant_method");
  if (method != "mxfp4" && !accept_fp8(config.object("quantization_config")))
    config.refuse("quantization_config", kAdvice);
}

void refuse_untranslated(const JsonObject& config, const Family& family) {
  const JsonObject harmless = settings_of(family.fixed).with_defaults(settings_of(kCommonFixed));
  for (const std::string& key : harmless.keys()) {
    if (config.has(key) && !config.has_same(key, harmless)) config.refuse(key, kUnsupported);
  }
}

uint32_t head_size(const JsonObject& config) {
  const bool given = config.has("head_dim");
  const uint32_t size =
      given ? config.count("head_dim") : config.count("hidden_size") / config.count("num_attention_heads");
  if (size == 0 || size % 2 != 0 || size > kMaxHeadSize) {
    config.refuse(given ? "head_dim" : "hidden_size",
                  fmt::format("but a head's size must be even and from 2 to {}, not {}", kMaxHeadSize, size));
  }
  return size;
}

}  // namespace

std::string Translation::key(std::string_view name) const { return fmt::format("{}.{}", family.architecture, name); }

void Translation::set_count(std::string_view name, uint32_t value) const {
  contents.metadata.set_u32(key(name), value);
}

void Translation::set_number(std::string_view name, double value) const {
  contents.metadata.set_f32(key(name), static_cast<float>(value));
}

void Translation::set_flag(std::string_view name, bool value) const { contents.metadata.set_bool(key(name), value); }

void Translation::copy_counts(std::initializer_list<Renaming> counts) const {
  for (const Renaming& count : counts) set_count(count.to, config.count(count.from));
}

uint32_t Translation::count_or_zero(std::string_view name) const {
  return config.integer(name).value_or(0) == 0 ? 0 : config.count(name);
}

uint32_t Translation::layers() const {
  const uint32_t count = config.count("num_hidden_layers");
  if (count > kMaxLayers) config.refuse("num_hidden_layers", fmt::format("and the limit is {}", kMaxLayers));
  return count;
}

bool Translation::classifies() const {
  const std::vector<std::string> classes = config.strings("architectures");
  return !classes.empty() && classes[0].ends_with("ForSequenceClassification");
}

uint32_t translate_decoder(const Translation& t) {
  t.set_count("block_count", t.layers());
  t.copy_counts({{"max_position_embeddings", "context_length"},
                 {"hidden_size", "embedding_length"},
                 {"num_attention_heads", "attention.head_count"},
                 {"vocab_size", "vocab_size"}});
  if (t.config.has("intermediate_size") || !t.config.has("moe_intermediate_size")) {
    t.copy_counts({{"intermediate_size", "feed_forward_length"}});
  }
  t.set_count("attention.head_count_kv",
              t.config.count(t.config.has("num_key_value_heads") ? "num_key_value_heads" : "num_attention_heads"));
  const uint32_t size = head_size(t.config);
  t.set_count("attention.key_length", size);
  t.set_count("attention.value_length", size);
  t.set_number("attention.layer_norm_rms_epsilon", t.config.positive_number("rms_norm_eps"));
  return size;
}

std::vector<bool> layers_of_kind(const Translation& t, std::string_view kind, int64_t period, int64_t first) {
  const std::vector<std::string> types = t.config.strings("layer_types");
  std::vector<bool> result(t.layers());
  if (!types.empty() && types.size() != result.size()) {
    t.config.refuse("layer_types", "but must have an entry for each layer");
  }
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    result[i] = types.empty() ? i >= first && (period == 0 || (i + 1) % period != 0) : types[i] == kind;
    if (!types.empty() && !result[i] && types[i] != "full_attention") t.config.refuse("layer_types", kUnsupported);
  }
  return result;
}

void translate_window(const Translation& t, bool enabled, int64_t period, int64_t first) {
  enabled = enabled && t.config.has("sliding_window");
  const std::vector<bool> slides = layers_of_kind(t, "sliding_attention", period, enabled ? first : kMaxLayers);
  const auto count = std::count(slides.begin(), slides.end(), true);
  if (count == 0) return;
  if (!enabled) t.config.refuse("layer_types", "but the model has no sliding window in use");
  t.copy_counts({{"sliding_window", "attention.sliding_window"}});
  if (period != 0 || count < std::ssize(slides)) {
    t.contents.metadata.set_bools(t.key("attention.sliding_window_pattern"), slides);
  }
}

void translate_experts(const Translation& t) {
  const auto first_of = [&](std::initializer_list<std::string_view> names) {
    const auto* found = std::ranges::find_if(names, [&](std::string_view name) { return t.config.has(name); });
    return t.config.count(found != names.end() ? *found : *names.begin());
  };
  t.set_count("expert_count", first_of({"num_experts", "num_local_experts", "n_routed_experts"}));
  t.set_count("expert_used_count", first_of({"num_experts_per_tok", "top_k_experts"}));
  t.set_count("expert_feed_forward_length",
              first_of({"moe_intermediate_size", "expert_intermediate_size", "intermediate_size"}));
}

Translation translate_config(const JsonObject& config, ModelFile::Contents& contents, bool hollow) {
  const JsonObject text = text_config(config);
  const Family& family = family_of(text);
  refuse_quantized(config);
  Translation t{family, text.with_defaults(settings_of(family.defaults)).with_defaults(settings_of(kCommonDefaults)),
                contents, hollow, config.object("quantization_config")};
  refuse_untranslated(t.config, family);
  contents.metadata.set_string("general.architecture", family.architecture);
  family.translate_keys(t);
  return t;
}

}  // namespace ridge::format
