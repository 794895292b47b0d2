#include <algorithm>
#include <array>

#include "base/error.h"
#include "format/diagnosis.h"
#include "format/ollama/model.h"

namespace ridge::format::ollama {
namespace {

// llama.cpp keeps these in files of their own.
bool is_not_for_text(const Tensor& tensor) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"v.", "mm.", "a.", "mtp.", "model.vision_tower."},
                             [&](std::string_view prefix) { return tensor.name.starts_with(prefix); });
}

void rename_key(Metadata& keys, const std::string& from, std::string_view to) {
  if (const Value* value = keys.find(from); value != nullptr && !keys.has(to)) keys.set(to, *value);
  keys.erase(from);
}

void set_default(Metadata& keys, std::string_view key, float value) {
  if (!keys.has(key)) keys.set_f32(key, value);
}

// Ollama's first files state the wrong things, and it corrects them by their count of layers as it loads them.
void correct_gemma3(Metadata& keys) {
  constexpr int64_t kLayersOf1B = 26;
  constexpr std::array<int64_t, 3> kLayersOfLarger = {34, 48, 62};
  constexpr int64_t kScaledContext = 131072;  // every size but 1B
  const int64_t layers = keys.find_integer("gemma3.block_count").value_or(0);
  if (layers == kLayersOf1B) keys.erase("gemma3.final_logit_softcapping");
  const bool scaled =
      std::ranges::count(kLayersOfLarger, layers) != 0 || keys.find_integer("gemma3.context_length") >= kScaledContext;
  if (!scaled || keys.has("gemma3.rope.scaling.type")) return;
  keys.set_string("gemma3.rope.scaling.type", "linear");
  set_default(keys, "gemma3.rope.scaling.factor", 8);
}

void translate_gemma3(ModelFile::Contents& contents) {
  Metadata& keys = contents.metadata;
  const bool is_ollamas = std::erase_if(contents.tensors, is_not_for_text) != 0 ||
                          keys.has("gemma3.mm.tokens_per_image") || keys.has("gemma3.rope.global.freq_base") ||
                          keys.has("tokenizer.ggml.add_padding_token") ||
                          !keys.has("gemma3.attention.layer_norm_rms_epsilon");
  if (!is_ollamas) return;
  if (keys.has("gemma3.pooling_type")) throw InputError("Ollama's embeddinggemma is not supported");
  rename_key(keys, "gemma3.rope.global.freq_base", "gemma3.rope.freq_base");
  rename_key(keys, "gemma3.rope.local.freq_base", "gemma3.rope.freq_base_swa");
  rename_key(keys, "gemma3.rope.scaling.beta_fast", "gemma3.rope.scaling.yarn_beta_fast");
  rename_key(keys, "gemma3.rope.scaling.beta_slow", "gemma3.rope.scaling.yarn_beta_slow");
  set_default(keys, "gemma3.attention.layer_norm_rms_epsilon", 1e-6F);
  set_default(keys, "gemma3.rope.freq_base", 1e6F);
  set_default(keys, "gemma3.rope.freq_base_swa", 1e4F);
  // Ollama never puts a space before a text, and so writes no key to turn that off.
  if (!keys.has("tokenizer.ggml.add_space_prefix")) keys.set_bool("tokenizer.ggml.add_space_prefix", false);
  correct_gemma3(keys);
}

void translate_gpt_oss(ModelFile::Contents& contents) {
  constexpr std::string_view kPrefix = "gptoss.";
  constexpr std::pair<std::string_view, std::string_view> kEndings[] = {
      {".attn_out.weight", ".attn_output.weight"},
      {".attn_out.bias", ".attn_output.bias"},
      {".attn_sinks", ".attn_sinks.weight"},
      {".ffn_norm.weight", ".post_attention_norm.weight"}};
  Metadata& keys = contents.metadata;
  const Metadata before = keys;
  for (const auto& [key, value] : before.entries()) {
    if (key.starts_with(kPrefix)) rename_key(keys, key, "gpt-oss." + key.substr(kPrefix.size()));
  }
  keys.set_string("general.architecture", "gpt-oss");
  keys.set_string("tokenizer.ggml.pre", "gpt-4o");
  if (!keys.has("gpt-oss.rope.scaling.type")) keys.set_string("gpt-oss.rope.scaling.type", "yarn");
  for (Tensor& tensor : contents.tensors) {
    // Under this name every other GGUF has all the gate's rows first.
    if (tensor.name.ends_with(".ffn_gate_up_exps.weight")) {
      throw InputError(
          "this is Ollama's older GGUF of gpt-oss, whose {} alternates the rows of gate and up. Use one from Hugging "
          "Face, as hf:OWNER/REPO:QUANT",
          printable(tensor.name));
    }
    for (const auto& [from, to] : kEndings) {
      if (tensor.name.ends_with(from)) tensor.name.replace(tensor.name.size() - from.size(), from.size(), to);
    }
    if (tensor.name == "blk.0.ffn_gate_exps.weight" && tensor.shape.size() == 3) {
      keys.set_u32("gpt-oss.expert_feed_forward_length", static_cast<uint32_t>(tensor.shape[1]));
    }
  }
}

}  // namespace

void translate_dialect(ModelFile::Contents& contents) {
  const std::string architecture(contents.metadata.find_string("general.architecture").value_or(""));
  if (architecture == "gemma3") return translate_gemma3(contents);
  if (architecture == "gptoss") return translate_gpt_oss(contents);
  if (std::ranges::any_of(contents.tensors, is_not_for_text)) {
    throw InputError(
        "this is Ollama's own GGUF of {}, whose keys and layout differ from llama.cpp's. Use one from Hugging Face, as "
        "hf:OWNER/REPO:QUANT",
        printable(architecture));
  }
}

}  // namespace ridge::format::ollama
