#include <algorithm>
#include <cmath>

#include "base/affixes.h"
#include "base/error.h"
#include "base/mapped_file.h"
#include "format/diagnosis.h"
#include "format/hugging_face/folder.h"
#include "format/hugging_face/json_object.h"
#include "format/hugging_face/safetensors.h"
#include "models/adapter_file.h"
#include "text/tokenizer/pattern.h"

namespace ridge::models {
namespace {

namespace fs = std::filesystem;
using format::JsonObject;
using format::printable;
using format::Tensor;

constexpr std::string_view kTable = "token_embd.weight";
constexpr std::string_view kHead = "output.weight";

// Keys of adapter_config.json that make an adapter something other than a sum of low-rank updates, with their harmless
// values.
constexpr std::string_view kVariantKeys = R"({
  "peft_type": "LORA", "use_dora": false, "use_qalora": false, "use_bdlora": false, "lora_bias": false,
  "bias": "none", "alora_invocation_tokens": [], "layer_replication": [], "target_parameters": [],
  "trainable_token_indices": [], "arrow_config": {}, "kasa_config": {}
})";

// What follows a layer's number in a module's path, and the matrix's name in a GGUF.
constexpr std::pair<std::string_view, std::string_view> kLayerModules[] = {
    {"self_attn.q_proj", "attn_q"},
    {"self_attn.k_proj", "attn_k"},
    {"self_attn.v_proj", "attn_v"},
    {"self_attn.o_proj", "attn_output"},
    {"self_attn.qkv_proj", "attn_qkv"},
    {"self_attn.q_a_proj", "attn_q_a"},
    {"self_attn.q_b_proj", "attn_q_b"},
    {"self_attn.kv_a_proj_with_mqa", "attn_kv_a_mqa"},
    {"linear_attn.in_proj_qkv", "attn_qkv"},
    {"linear_attn.in_proj_z", "attn_gate"},
    {"linear_attn.in_proj_a", "ssm_alpha"},
    {"linear_attn.in_proj_b", "ssm_beta"},
    {"linear_attn.out_proj", "ssm_out"},
    {"mlp.gate_proj", "ffn_gate"},
    {"mlp.up_proj", "ffn_up"},
    {"mlp.gate_up_proj", "ffn_up"},
    {"mlp.down_proj", "ffn_down"},
    {"mlp.gate", "ffn_gate_inp"},
    {"block_sparse_moe.gate", "ffn_gate_inp"},
    {"mlp.shared_expert.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_expert.up_proj", "ffn_up_shexp"},
    {"mlp.shared_expert.down_proj", "ffn_down_shexp"},
    {"mlp.shared_experts.gate_proj", "ffn_gate_shexp"},
    {"mlp.shared_experts.up_proj", "ffn_up_shexp"},
    {"mlp.shared_experts.down_proj", "ffn_down_shexp"},
    {"per_layer_input_gate", "inp_gate"},
    {"per_layer_projection", "proj"},
    {"attn.c_attn", "attn_qkv"},
    {"attn.c_proj", "attn_output"},
    {"mlp.c_fc", "ffn_up"},
    {"mlp.c_proj", "ffn_down"},
    {"attention.self.query", "attn_q"},
    {"attention.self.key", "attn_k"},
    {"attention.self.value", "attn_v"},
    {"attention.output.dense", "attn_output"},
    {"intermediate.dense", "ffn_up"},
    {"output.dense", "ffn_down"},
};

// The matrix that a module such as "model.layers.3.self_attn.q_proj" multiplies by, or nothing.
std::string matrix_of(std::string_view module) {
  const std::string_view last = module.substr(module.rfind('.') + 1);
  if (last == "embed_tokens" || last == "wte" || last == "word_embeddings") return std::string(kTable);
  if (last == "lm_head") return std::string(kHead);
  for (const auto& [suffix, name] : kLayerModules) {
    if (!module.ends_with(fmt::format(".{}", suffix))) continue;
    const std::string_view before = module.substr(0, module.size() - suffix.size() - 1);
    const std::string_view layer = before.substr(before.rfind('.') + 1);
    if (!layer.empty() && layer.find_first_not_of("0123456789") == std::string_view::npos) {
      return fmt::format("blk.{}.{}.weight", layer, name);
    }
  }
  return "";
}

// Ridge leaves these parts of a model out.
bool is_for_other_senses(std::string_view module) {
  return std::ranges::any_of(std::initializer_list<std::string_view>{"vision_", "visual.", "audio_", "multi_modal_"},
                             [&](std::string_view part) { return module.find(part) != std::string_view::npos; });
}

void refuse_variants(const JsonObject& config) {
  const JsonObject harmless = JsonObject::parse(kVariantKeys, "");
  for (const std::string& key : harmless.keys()) {
    if (!config.has(key) || config.has_same(key, harmless)) continue;
    config.refuse(key, "which is not supported. Merge the adapter into its model with PEFT's merge_and_unload()");
  }
  if (!config.has_string("init_lora_weights")) return;
  const std::string method = *config.string("init_lora_weights");
  if (method != "gaussian" && method != "eva" && method != "orthogonal") {
    config.refuse("init_lora_weights",
                  "which changes the model's own weights. Save the adapter as a plain LoRA, with "
                  "path_initial_model_for_weight_conversion");
  }
}

// rank_pattern needs no reading, since the tensors show their rank.
class Scales {
 public:
  explicit Scales(const JsonObject& config)
      : alpha_(config.number("lora_alpha").value_or(8)), stabilised_(config.boolean("use_rslora").value_or(false)) {
    const JsonObject patterns = config.object("alpha_pattern");
    for (const std::string& key : patterns.keys()) {
      patterns_.emplace_back(text::Pattern(fmt::format(R"(\A(.*\.)?({})\z)", key)), *patterns.number(key));
    }
  }

  float of(std::string_view module, int64_t rank) const {
    const auto found = std::ranges::find_if(
        patterns_, [&](const auto& entry) { return !text::Matcher(entry.first).find_all(module).empty(); });
    const auto size = static_cast<double>(rank);
    return static_cast<float>((found == patterns_.end() ? alpha_ : found->second) /
                              (stabilised_ ? std::sqrt(size) : size));
  }

 private:
  double alpha_;
  bool stabilised_;
  std::vector<std::pair<text::Pattern, double>> patterns_;
};

Tensor transposed(const Tensor& tensor, Adapter& adapter) {
  const std::vector<float> values = tensor.to_floats();
  const auto turned = std::make_shared<std::vector<float>>(values.size());
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    (*turned)[i % tensor.columns() * tensor.rows() + i / tensor.columns()] = values[i];
  }
  adapter.storage.push_back(turned);
  return {tensor.name,
          quant::Type::kF32,
          {tensor.rows(), tensor.columns()},
          reinterpret_cast<const std::byte*>(turned->data())};
}

void add_tensor(const Tensor& tensor, const Scales& scales, const format::ModelFile& base, Adapter& adapter) {
  constexpr std::string_view kPrefix = "base_model.model.";
  std::string_view module = tensor.name;
  if (module.starts_with(kPrefix)) module.remove_prefix(kPrefix.size());
  if (is_for_other_senses(module)) return;
  const bool is_table = cut_suffix(module, ".lora_embedding_A");
  const bool is_down = is_table || cut_suffix(module, ".lora_A.weight");
  const bool is_up = !is_down && (cut_suffix(module, ".lora_B.weight") || cut_suffix(module, ".lora_embedding_B"));
  // A wrapped matrix is the model's own, and so still tied. One of modules_to_save is a copy.
  const bool is_wrapped = cut_suffix(module, ".base_layer.weight");
  const bool is_whole = is_wrapped || (!is_down && !is_up && cut_suffix(module, ".weight"));
  const std::string matrix = matrix_of(module);
  if (matrix.empty() || !(is_down || is_up || (is_whole && (matrix == kTable || matrix == kHead)))) {
    throw InputError("it changes {}, which is not supported. Merge it into its model with PEFT's merge_and_unload()",
                     printable(tensor.name));
  }
  if (is_whole) {
    adapter.replacements[matrix] = tensor;
    if (is_wrapped && base.find(kHead) == nullptr) adapter.replacements.try_emplace(std::string(kHead), tensor);
  } else if (is_down) {
    adapter.updates[matrix].down = is_table ? transposed(tensor, adapter) : tensor;
  } else {
    adapter.updates[matrix].up = tensor;
    adapter.updates[matrix].scale = scales.of(module, tensor.columns());
  }
}

}  // namespace

Adapter read_peft_adapter(const fs::path& folder, const format::ModelFile& base) {
  const std::optional<fs::path> config_path = format::find_in_folder(folder, "adapter_config.json");
  if (!config_path) {
    throw InputError("{} has no adapter_config.json. Give a PEFT adapter's folder or a GGUF adapter", folder.string());
  }
  const JsonObject config = JsonObject::read(*config_path);
  refuse_variants(config);
  const std::optional<fs::path> path = format::find_in_folder(folder, "adapter_model.safetensors");
  if (!path) {
    throw InputError("{} has no adapter_model.safetensors, and Ridge does not read PyTorch checkpoints",
                     folder.string());
  }
  const auto file = std::make_shared<const MappedFile>(*path);
  const std::vector<Tensor> tensors = format::parse_safetensors(file->bytes(), path->string());
  const Scales scales(config);
  Adapter adapter{.source = format::Source::kHuggingFace, .storage = {file}};
  format::naming_file(folder.string(), [&] {
    for (const Tensor& tensor : tensors) add_tensor(tensor, scales, base, adapter);
    for (const auto& [matrix, update] : adapter.updates) {
      if (update.down.shape.empty() || update.up.shape.empty()) throw InputError("it lacks half of {}'s pair", matrix);
    }
  });
  return adapter;
}

}  // namespace ridge::models
