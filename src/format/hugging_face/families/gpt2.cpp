#include "format/hugging_face/families/families.h"
#include "format/hugging_face/tensor_edits.h"
#include "format/tensor_views.h"

namespace ridge::format {
namespace {

void gpt2_keys(const Translation& t) {
  t.copy_counts({{"n_layer", "block_count"},
                 {"n_positions", "context_length"},
                 {"n_embd", "embedding_length"},
                 {"n_head", "attention.head_count"},
                 {"vocab_size", "vocab_size"}});
  t.set_count("feed_forward_length",
              t.config.has("n_inner") ? t.config.count("n_inner") : 4 * t.config.count("n_embd"));
  t.set_number("attention.layer_norm_epsilon", t.config.positive_number("layer_norm_epsilon"));
  const std::optional<std::string> activation = t.config.string("activation_function");
  if (activation != "gelu_new" && activation != "gelu_pytorch_tanh" && activation != "gelu_fast") {
    t.config.refuse("activation_function", kUnsupported);
  }
}

constexpr auto kGpt2Tensors = std::to_array<Renaming>({
    {"wte", "token_embd"},
    {"wpe", "position_embd"},
    {"ln_f", "output_norm"},
    {"#.ln_1", "attn_norm"},
    {"#.attn.c_attn", "attn_qkv"},
    {"#.attn.c_proj", "attn_output"},
    {"#.ln_2", "ffn_norm"},
    {"#.mlp.c_fc", "ffn_up"},
    {"#.mlp.c_proj", "ffn_down"},
});

// Its projections have a column for each output.
void edit_gpt2(const Translation& t) {
  for (const char* name : {"attn_qkv.weight", "attn_output.weight", "ffn_up.weight", "ffn_down.weight"}) {
    replace_each(t, name, [&](const Tensor& matrix) {
      require_shape(matrix, 2);
      return std::vector{transposed(matrix, t.contents.storage, {.hollow = t.hollow})};
    });
  }
}

}  // namespace

const Family kGpt2 = {
    .model_type = "gpt2",
    .architecture = "gpt2",
    .defaults = R"({"n_layer": 12, "n_positions": 1024, "n_embd": 768, "n_head": 12, "vocab_size": 50257,
                    "layer_norm_epsilon": 1e-5, "activation_function": "gelu_new", "tie_word_embeddings": true})",
    .fixed = R"({"scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false})",
    .translate_keys = gpt2_keys,
    .tensors = kGpt2Tensors,
    .edit_tensors = edit_gpt2,
};

}  // namespace ridge::format
