#include "format/hugging_face/families/families.h"

namespace ridge::format {
namespace {

void bert_keys(const Translation& t) {
  t.copy_counts({{"num_hidden_layers", "block_count"},
                 {"max_position_embeddings", "context_length"},
                 {"hidden_size", "embedding_length"},
                 {"intermediate_size", "feed_forward_length"},
                 {"num_attention_heads", "attention.head_count"},
                 {"vocab_size", "vocab_size"}});
  t.set_number("attention.layer_norm_epsilon", t.config.positive_number("layer_norm_eps"));
  t.set_flag("attention.causal", false);
  t.contents.metadata.set_u32("tokenizer.ggml.token_type_count", t.config.count("type_vocab_size"));
}

constexpr auto kBertTensors = std::to_array<Renaming>({
    {"embeddings.word_embeddings", "token_embd"},
    {"embeddings.position_embeddings", "position_embd"},
    {"embeddings.token_type_embeddings", "token_types"},
    {"embeddings.LayerNorm", "token_embd_norm"},
    {"pooler.dense", "cls"},
    {"classifier", "cls.output"},
    {"#.attention.self.query", "attn_q"},
    {"#.attention.self.key", "attn_k"},
    {"#.attention.self.value", "attn_v"},
    {"#.attention.output.dense", "attn_output"},
    {"#.attention.output.LayerNorm", "attn_output_norm"},
    {"#.intermediate.dense", "ffn_up"},
    {"#.output.dense", "ffn_down"},
    {"#.output.LayerNorm", "layer_output_norm"},
});

}  // namespace

const Family kBert = {
    .model_type = "bert",
    .architecture = "bert",
    .defaults = R"({"max_position_embeddings": 512, "type_vocab_size": 2, "layer_norm_eps": 1e-12})",
    .fixed =
        R"({"hidden_act": "gelu", "position_embedding_type": "absolute", "is_decoder": false, "is_causal": false})",
    .translate_keys = bert_keys,
    .tensors = kBertTensors,
};

}  // namespace ridge::format
