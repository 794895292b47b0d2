#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>
#include <map>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "format/diagnosis.h"
#include "format/hugging_face/fp8.h"
#include "format/hugging_face/tensor_edits.h"

namespace ridge::format {
namespace {

constexpr auto kLlamaTensors = std::to_array<Renaming>({
    {"embed_tokens", "token_embd"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
    {"#.input_layernorm", "attn_norm"},
    {"#.self_attn.q_proj", "attn_q"},
    {"#.self_attn.k_proj", "attn_k"},
    {"#.self_attn.v_proj", "attn_v"},
    {"#.self_attn.q_norm", "attn_q_norm"},
    {"#.self_attn.k_norm", "attn_k_norm"},
    {"#.self_attn.o_proj", "attn_output"},
    {"#.post_attention_layernorm", "ffn_norm"},
    {"#.mlp.gate_proj", "ffn_gate"},
    {"#.mlp.up_proj", "ffn_up"},
    {"#.mlp.down_proj", "ffn_down"},
});

// Of any model with experts, which are saved one by one or as stacks.
constexpr auto kExpertTensors = std::to_array<Renaming>({
    {"#.mlp.gate", "ffn_gate_inp"},
    {"#.mlp.experts.#.gate_proj", "ffn_gate_exps"},
    {"#.mlp.experts.#.up_proj", "ffn_up_exps"},
    {"#.mlp.experts.#.down_proj", "ffn_down_exps"},
    {"#.mlp.experts.gate_up_proj", "ffn_gate_up_exps.weight"},
    {"#.mlp.experts.down_proj", "ffn_down_exps.weight"},
});

// What wraps a text model's names, outermost first.
constexpr std::array kWrappings = {"model.", "language_model.", "model.", "transformer.", "bert."};
constexpr std::array kLayerLists = {"layers.", "h.", "encoder.layer."};

// The towers for images and sound, the head that predicts further tokens, and those that BERT was trained with.
constexpr std::array kUnusedParts = {
    "visual.",          "vision_tower.",        "multi_modal_projector.", "embed_vision.",
    "vision_embedder.", "audio_tower.",         "embed_audio.",           "mtp.",
    "cls.predictions.", "cls.seq_relationship."};
// Old checkpoints save these, which follow from the config.
constexpr std::array kConstants = {"rotary_emb.inv_freq", "embeddings.position_ids", "embeddings.token_type_ids",
                                   ".attn.bias", ".attn.masked_bias"};

bool consume(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// Takes a number and its dot, or gives -1.
int consume_number(std::string_view& text) {
  int number = -1;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return number >= 0 && consume(text, fmt::format("{}.", number)) ? number : -1;
}

// A tensor's name as the tables spell it.
struct Name {
  std::string pattern;
  int layer = -1;
  int expert = -1;

  explicit Name(std::string_view rest) {
    for (const char* wrapping : kWrappings) consume(rest, wrapping);
    if (std::ranges::any_of(kLayerLists, [&](const char* list) { return consume(rest, list); })) {
      layer = consume_number(rest);
      pattern = layer < 0 ? "?" : "#.";
    }
    constexpr std::string_view kExperts = "experts.";
    if (const size_t at = rest.find(kExperts); at != std::string_view::npos) {
      pattern += rest.substr(0, at + kExperts.size());
      rest.remove_prefix(at + kExperts.size());
      expert = consume_number(rest);
      if (expert >= 0) pattern += "#.";
    }
    pattern += rest;
  }
};

bool is_unused(const Translation& t, const std::string& tensor) {
  const Name name(tensor);
  // DeepSeek keeps the layers that predict further tokens after the others.
  const bool predicts_further = t.family.architecture == "deepseek2" && std::cmp_greater_equal(name.layer, t.layers());
  return predicts_further || (name.pattern.starts_with("pooler.") && !t.classifies()) ||
         std::ranges::any_of(kUnusedParts, [&](const char* part) { return name.pattern.starts_with(part); }) ||
         std::ranges::any_of(kConstants, [&](const char* constant) { return tensor.ends_with(constant); });
}

std::optional<std::string> look_up(std::span<const Renaming> table, std::string_view pattern) {
  constexpr auto kSuffixes = std::to_array<Renaming>(
      {{"", ""}, {".weight", ".weight"}, {".bias", ".bias"}, {".gamma", ".weight"}, {".beta", ".bias"}});
  for (const Renaming& entry : table) {
    if (!pattern.starts_with(entry.from)) continue;
    const auto* suffix = std::ranges::find(kSuffixes, pattern.substr(entry.from.size()), &Renaming::from);
    if (suffix != kSuffixes.end()) return fmt::format("{}{}", entry.to, suffix->to);
  }
  return std::nullopt;
}

std::string gguf_name(const Translation& t, const Tensor& tensor, const Name& name) {
  std::optional<std::string> found = look_up(t.family.tensors, name.pattern);
  if (!found) found = look_up(kLlamaTensors, name.pattern);
  if (!found && t.contents.metadata.has(t.key("expert_count"))) found = look_up(kExpertTensors, name.pattern);
  if (!found) {
    throw InputError("the weights hold the tensor {}, which is no part of a supported architecture",
                     printable(tensor.name));
  }
  return name.layer < 0 ? *found : fmt::format("blk.{}.{}", name.layer, *found);
}

// A view of the experts' matrices, wherever each lies.
Tensor stack(const std::string& name, const std::map<int, Tensor>& experts) {
  const Tensor& first = experts.begin()->second;
  require_shape(first, 2);
  Tensor result{name, first.type, {first.shape[0], first.shape[1], std::ssize(experts)}, nullptr, true};
  for (const auto& [number, expert] : experts) {
    if (number != std::ssize(result.slices)) {
      throw InputError("the weights lack expert {} of {}", result.slices.size(), name);
    }
    if (expert.type != first.type || expert.shape != first.shape) {
      throw InputError("tensors {} and {} differ in type or shape", printable(first.name), printable(expert.name));
    }
    result.slices.push_back(expert.data);
    result.mapped = result.mapped && expert.mapped;
  }
  return result;
}

void rename_and_stack(const Translation& t) {
  std::map<std::string, std::map<int, Tensor>> experts;
  for (Tensor& tensor : std::exchange(t.contents.tensors, {})) {
    const Name name(tensor.name);
    std::string renamed = gguf_name(t, tensor, name);
    if (name.expert >= 0) {
      experts[renamed][name.expert] = std::move(tensor);
    } else {
      t.contents.tensors.emplace_back(std::move(tensor)).name = std::move(renamed);
    }
  }
  for (const auto& [name, matrices] : experts) t.contents.tensors.push_back(stack(name, matrices));
}

void sort_by_layer(std::vector<Tensor>& tensors) {
  std::ranges::sort(tensors, {}, [](const Tensor& tensor) {
    std::string_view rest = tensor.name;
    const int layer = consume(rest, "blk.") ? consume_number(rest) : -1;
    return std::pair(layer, rest);
  });
}

// Reads every row, since a fine-tune may have changed only those of a few tokens, and keeps none in memory.
bool are_equal(const Tensor& a, const Tensor& b) {
  constexpr int64_t kRowsAtOnce = 1024;
  if (a.type != b.type || a.shape != b.shape) return false;
  for (int64_t first = 0; first < a.rows(); first += kRowsAtOnce) {
    const int64_t count = std::min(kRowsAtOnce, a.rows() - first);
    if (std::memcmp(a.row(first), b.row(first), count * a.row_bytes()) != 0) return false;
    a.release_rows(0, first + count);
    b.release_rows(0, first + count);
  }
  return true;
}

// A tied model may be saved with either matrix or both. transformers leaves two that differ untied.
void resolve_tying(const Translation& t) {
  const JsonObject& config = t.config;
  std::vector<Tensor>& tensors = t.contents.tensors;
  const auto embedding = std::ranges::find(tensors, "token_embd.weight", &Tensor::name);
  const auto output = std::ranges::find(tensors, "output.weight", &Tensor::name);
  const bool tied = config.boolean("tie_word_embeddings").value_or(false);
  const bool has_head = t.family.architecture != "bert" && !t.contents.metadata.has(t.key("pooling_type"));
  if (has_head && !tied && output == tensors.end())
    config.refuse("tie_word_embeddings", "but the weights lack lm_head.weight");
  if (!tied || output == tensors.end()) return;
  if (embedding == tensors.end()) {
    output->name = "token_embd.weight";
  } else if (are_equal(*embedding, *output)) {
    tensors.erase(output);
  }
}

}  // namespace

void translate_tensors(const Translation& t) {
  std::vector<Tensor>& tensors = t.contents.tensors;
  const std::vector<Tensor> from_config = std::exchange(tensors, {});
  std::vector<RawTensor> raw = read_safetensors(t.contents.path, t.contents);
  keep_prediction_head(t, raw);
  const auto unused = [&](const auto& tensor) { return is_unused(t, tensor.name); };
  std::erase_if(tensors, unused);
  std::erase_if(raw, unused);
  convert_mxfp4(t, raw);
  convert_fp8(t, raw);
  if (!raw.empty()) {
    throw InputError("{}: {}.dtype is \"{}\", {}", t.contents.path.string(), printable(raw[0].name), raw[0].dtype,
                     kReadableTypes);
  }
  rename_and_stack(t);
  if (t.family.edit_tensors != nullptr) t.family.edit_tensors(t);
  resolve_tying(t);
  add_answer_classifier(t);
  sort_by_layer(tensors);
  tensors.insert(tensors.begin(), from_config.begin(), from_config.end());
}

}  // namespace ridge::format
