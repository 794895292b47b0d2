#include "models/architectures/architectures.h"

namespace ridge::models {
namespace {

Value gated_delta_net(Builder& b, const Layer& layer, Value x) {
  const Keys& keys = layer.keys;
  graph::DeltaNet net{.key_heads = keys.count("ssm.group_count", {}, 1, kMaxHeads),
                      .value_heads = keys.count("ssm.time_step_rank", {}, 1, kMaxHeads),
                      .key_dim = keys.count("ssm.state_size", {}, 1, kMaxHeadDim),
                      // A GGUF has the value heads reordered.
                      .tiled = keys.flag("ssm.v_head_reordered", layer.source == format::Source::kGguf)};
  const int inner = keys.count("ssm.inner_size", {}, net.value_heads, kMaxWidth);
  net.value_dim = inner / net.value_heads;
  net.convolution = layer.tensor("ssm_conv1d.weight", {keys.count("ssm.conv_kernel", {}, 2, 64), net.channels()});
  net.decay = layer.tensor("ssm_a", {net.value_heads});
  const bool bare = layer.weights.has(layer.prefix() + "ssm_dt");  // as Ollama names it
  net.alpha_bias = layer.tensor(bare ? "ssm_dt" : "ssm_dt.bias", {net.value_heads});
  net.norm = layer.norm("ssm_norm", net.value_dim);

  const int width = layer.config.width;
  const auto wide = layer.projections("attn_qkv_gate", width, {{"attn_qkv", net.channels()}, {"attn_gate", inner}});
  const auto narrow =
      layer.projections("ssm_beta_alpha", width, {{"ssm_beta", net.value_heads}, {"ssm_alpha", net.value_heads}});
  const Value qkv = b.linear(x, wide[0]);
  const Value z = b.linear(x, wide[1]);
  const Value beta = b.linear(x, narrow[0]);
  const Value alpha = b.linear(x, narrow[1]);
  return b.linear(b.delta_net(qkv, z, beta, alpha, net), layer.projection("ssm_out", inner, width));
}

Value add_feed_forward(Builder& b, const Layer& layer, Value x) {
  const Value normed = b.rms_norm(x, layer.norm("post_attention_norm"));
  if (layer.has("ffn_up_shexp")) {
    x = x + shared_expert(b, layer, normed, layer.keys.count("expert_shared_feed_forward_length", {}, 1, kMaxWidth));
  }
  return x + experts_or_ffn(b, layer, normed, Activation::kSilu);
}

}  // namespace

// Qwen3.5 and later, dense or with experts: three layers in four are gated delta nets, and the fourth gates its heads.
void build_qwen35(Net& net) {
  const std::vector<bool> recurrent = net.keys.pattern("attention.recurrent_layers", net.config.stored_layers,
                                                       net.keys.count("full_attention_interval", 4));
  net.decoder([&](Builder& b, const Layer& layer, Value x) {
    const Value normed = b.rms_norm(x, layer.norm("attn_norm"));
    x = x + (recurrent[layer.index] ? gated_delta_net(b, layer, normed)
                                    : attention(b, layer, normed, {.qk_norm = true, .extras = {.gated = true}}));
    return add_feed_forward(b, layer, x);
  });
}

// Its multi-token prediction head is one more layer of attention, over a blend of a token and the state before it.
void build_qwen35_head(Net& net, const Layer& layer) {
  Builder& b = net.b;
  const int width = net.config.width;
  const Value before = b.rms_norm(b.receive(width), layer.norm("nextn.hnorm"));
  const Value token = b.rms_norm(net.embed_tokens(), layer.norm("nextn.enorm"));
  Value x = b.linear(b.join(token, before), layer.projection("nextn.eh_proj", 2 * width, width));
  x = x + attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), {.qk_norm = true, .extras = {.gated = true}});
  net.head(b.rms_norm(b.select_rows(add_feed_forward(b, layer, x)), layer.norm("nextn.shared_head_norm")));
}

}  // namespace ridge::models
