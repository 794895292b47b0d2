#include <array>
#include <cmath>

#include "base/error.h"
#include "models/architectures/architectures.h"

namespace ridge::models {
namespace {

float root(int size) { return static_cast<float>(std::sqrt(size)); }

// The last layer with keys and values of its own, among those with a window and among those without.
using Lenders = std::array<std::optional<Value>, 2>;

Value gemma4_attention(Builder& b, const Layer& layer, Value x, bool borrows, Lenders& lenders) {
  const graph::Cache cache = attention_cache(layer);
  const int width = layer.config.width;
  const int inner = layer.config.heads * cache.head_dim;
  const int kv = cache.kv_heads * cache.head_dim;
  graph::Attention operation = attention_operation(b, layer, {});
  operation.scale = 1;
  operation.query_norm = layer.norm("attn_q_norm", cache.head_dim);
  const Value q = b.linear(x, layer.projection("attn_q", width, inner));
  std::optional<Value>& lender = lenders[cache.window != 0 ? 1 : 0];
  if (borrows) {
    if (!lender) throw InputError("layer {} shares its keys, and no earlier layer of its kind has any", layer.index);
    for (const char* unused : {"attn_k.", "attn_k_norm.", "attn_v."}) layer.weights.skip(layer.prefix() + unused);
    return b.linear(b.borrowed_attention(q, *lender, operation), layer.projection("attn_output", inner, width));
  }
  const Value k = b.linear(x, layer.projection("attn_k", width, kv));
  const Value v = layer.has("attn_v") ? b.linear(x, layer.projection("attn_v", width, kv)) : k;
  operation.key_norm = layer.norm("attn_k_norm", cache.head_dim);
  operation.value_norm = {layer.weights.make(layer.prefix() + "attn_v_norm.weight", {cache.head_dim},
                                             std::vector<float>(cache.head_dim, 1)),
                          layer.config.norm_epsilon};
  lender = b.attention(q, k, v, operation, cache);
  return b.linear(*lender, layer.projection("attn_output", inner, width));
}

// The experts run beside the dense FFN, and they, it and the router each have their own norm of x.
Value gemma4_feed_forward(Builder& b, const Layer& layer, Value x) {
  const Value dense = gated_ffn(b, layer, b.rms_norm(x, layer.norm("ffn_norm")), Activation::kGeluTanh);
  if (!layer.has("ffn_gate_inp")) return dense;
  const Value shared = b.rms_norm(dense, layer.norm("post_ffw_norm_1"));
  const int width = layer.config.width;
  std::vector<float> gains = layer.tensor("ffn_gate_inp.scale", {width})->to_floats();
  for (float& gain : gains) gain /= root(width);
  const graph::Weight router_gain = layer.weights.make(layer.prefix() + "ffn_gate_inp_norm.weight", {width}, gains);
  const Value logits = router_logits(b, layer, b.rms_norm(x, {router_gain, layer.config.norm_epsilon}));
  const Value routed =
      b.experts(b.rms_norm(x, layer.norm("pre_ffw_norm_2")), logits, experts_operation(layer, Activation::kGeluTanh));
  return shared + b.rms_norm(routed, layer.norm("post_ffw_norm_2"));
}

// `size` columns for each layer: a second embedding of the token, and a projection of the first.
Value per_layer_inputs(Net& net, Value tokens, int size) {
  Builder& b = net.b;
  const Config& config = net.config;
  const int all = size * config.layers;
  const graph::Weight table = net.weights.take("per_layer_token_embd.weight", {all, net.model.vocabulary});
  const Value own = b.scale(b.embed(table), {root(size)});
  const Value projected = b.linear(tokens, net.weights.projection("per_layer_model_proj", config.width, all));
  // The model divides the projection by sqrt(width) before the norm, which comes to the same as this epsilon.
  const graph::Norm norm{net.weights.take("per_layer_proj_norm.weight", {size}),
                         config.norm_epsilon * static_cast<float>(config.width)};
  return b.scale(own + b.rms_norm(projected, norm), {1 / root(2)});
}

Value per_layer_block(Builder& b, const Layer& layer, Value x, Value inputs, int size) {
  const Value gate = b.linear(x, layer.projection("inp_gate", layer.config.width, size));
  const Value mixed = b.gate(gate, b.columns(inputs, layer.index * size, size), Activation::kGeluTanh);
  return b.rms_norm(b.linear(mixed, layer.projection("proj", size, layer.config.width)), layer.norm("post_norm"));
}

}  // namespace

// Gemma 4, dense or with experts. E2B and E4B give each layer an input of its own, and their last layers attend over
// the keys and values of earlier ones.
void build_gemma4(Net& net) {
  const int own_keys = net.config.layers - net.keys.count("attention.shared_kv_layers", 0, 0, net.config.layers);
  const int input_size = net.keys.count("embedding_length_per_layer_input", 0, 0, kMaxHeadDim);
  const Value tokens = net.b.scale(net.embed_tokens(), {root(net.config.width)});
  const Value inputs = input_size != 0 ? per_layer_inputs(net, tokens, input_size) : Value{};
  Lenders lenders;
  net.output(net.layers(tokens, [&](Builder& b, const Layer& layer, Value x) {
    const Value normed = b.rms_norm(x, layer.norm("attn_norm"));
    const Value attended = gemma4_attention(b, layer, normed, layer.index >= own_keys, lenders);
    x = x + b.rms_norm(attended, layer.norm("post_attention_norm"));
    x = x + b.rms_norm(gemma4_feed_forward(b, layer, x), layer.norm("post_ffw_norm"));
    if (input_size != 0) x = x + per_layer_block(b, layer, x, inputs, input_size);
    if (!layer.has("layer_output_scale")) return x;
    return b.scale(x, {layer.tensor("layer_output_scale.weight", {1})->to_floats()[0]});
  }));
}

}  // namespace ridge::models
