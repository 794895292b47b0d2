#include "base/error.h"
#include "models/architectures/architectures.h"

namespace ridge::models {
namespace {

Value bert_embedding(Net& net) {
  Value x = net.embed_tokens();
  x = x + net.embed_positions();
  if (const std::string name = "token_types.weight"; net.weights.has(name)) {
    graph::Weight types = net.weights.take(name, {net.config.width, net.weights.rows_of(name)});
    if (types->rows() == 1) {  // then it serves both segments
      const std::vector<float> row = types->to_floats();
      std::vector<float> twice = row;
      twice.insert(twice.end(), row.begin(), row.end());
      types = net.weights.make(name, {net.config.width, 2}, twice);
    }
    x = x + net.b.embed_position({types, true});
  }
  return net.b.layer_norm(x, net.layer_norm("token_embd_norm"));
}

Value bert_layer(Builder& b, const Layer& layer, Value x) {
  x = x + attention(b, layer, x, {.rope = std::nullopt, .extras = {.causal = false}});
  x = b.layer_norm(x, layer.layer_norm("attn_output_norm"));
  x = x + plain_ffn(b, layer, x, Activation::kGelu);
  return b.layer_norm(x, layer.layer_norm("layer_output_norm"));
}

}  // namespace

// BERT: an encoder, whose norms follow each sum. As a cross-encoder, it scores the first token through its pooler.
void build_bert(Net& net) {
  const int width = net.config.width;
  const Value hidden = net.b.select_rows(net.layers(bert_embedding(net), bert_layer));
  if (net.model.pooling != Pooling::kRank) {
    net.weights.skip("cls.");
    net.b.output(hidden);
    return;
  }
  if (!net.weights.has("cls.weight")) {
    throw InputError(
        "the cross-encoder lacks its pooler, cls.weight, without which its scores would be wrong. Use the model's "
        "Hugging Face folder, or quantize that with Ridge");
  }
  const Value pooled =
      net.b.activate(net.b.linear(hidden, net.weights.projection("cls", width, width)), Activation::kTanh);
  net.b.output(net.b.linear(pooled, net.weights.projection("cls.output", width, 1)));
}

}  // namespace ridge::models
