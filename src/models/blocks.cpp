#include "models/blocks.h"

#include <cmath>

#include "base/error.h"

namespace ridge::models {
namespace {

// For a size that some layers may lack, but not this one.
int required(const Layer& layer, std::string_view key, int value) {
  if (value == 0) throw InputError("{} is absent or 0, and layer {} needs it", layer.keys.full(key), layer.index);
  return value;
}

int ffn_width(const Layer& layer) { return required(layer, "feed_forward_length", layer.shape.ffn_width); }

int expert_count(const Layer& layer) { return layer.keys.count("expert_count", {}, 1, kMaxExperts); }

Value gated(Builder& b, Value x, const std::vector<graph::Projection>& gate_and_up, Activation activation) {
  const Value gate = b.linear(x, gate_and_up[0]);
  return b.gate(gate, b.linear(x, gate_and_up[1]), activation);
}

graph::Routing read_routing(const Layer& layer, bool renormalise) {
  const Keys& keys = layer.keys;
  constexpr int kSigmoid = 2;  // after 0 for unstated and 1 for softmax
  // Some files do not name their scoring, and only sigmoid scores come with a bias.
  const int unstated = layer.weights.has(layer.prefix() + "exp_probs_b.bias") ? kSigmoid : 0;
  const bool sigmoid = keys.count("expert_gating_func", unstated, 0, kSigmoid) == kSigmoid;
  graph::Routing routing{.used = keys.count("expert_used_count"),
                         .scoring = sigmoid ? graph::Scoring::kSigmoid : graph::Scoring::kSoftmax,
                         .renormalise = keys.flag("expert_weights_norm", renormalise),
                         .scale = static_cast<float>(keys.positive_if_set("expert_weights_scale", 1))};
  if (const int groups = keys.count("expert_group_count", 0, 0); groups > 1) {
    routing.groups = groups;
    routing.groups_used = keys.count("expert_group_used_count");
    routing.group_terms = sigmoid ? 2 : 1;
  }
  return routing;
}

}  // namespace

RopePairs llama_pairs(const Layer& layer) {
  return layer.source == format::Source::kGguf ? RopePairs::kAdjacent : RopePairs::kHalves;
}

graph::Attention attention_operation(Builder& b, const Layer& layer, const AttentionStyle& style) {
  const int head_dim = layer.shape.head_dim;
  graph::Attention operation = style.extras;
  operation.heads = layer.config.heads;
  operation.scale *= static_cast<float>(layer.keys.positive_if_set("attention.scale", 1 / std::sqrt(head_dim)));
  if (style.rope) operation.rope = b.shared_rope({*style.rope, layer.rope.frequencies, layer.rope.magnitude});
  if (style.qk_norm) {
    operation.query_norm = layer.norm("attn_q_norm", head_dim);
    operation.key_norm = layer.norm("attn_k_norm", head_dim);
  }
  return operation;
}

graph::Cache attention_cache(const Layer& layer) {
  return {.kind = layer.shape.window == 0 ? graph::CacheKind::kFull : graph::CacheKind::kSlidingWindow,
          .kv_heads = required(layer, "attention.head_count_kv", layer.shape.kv_heads),
          .head_dim = layer.shape.head_dim,
          .window = layer.shape.window};
}

Value attention(Builder& b, const Layer& layer, Value x, const AttentionStyle& style) {
  const graph::Cache cache = attention_cache(layer);
  const int width = layer.config.width;
  const int inner = layer.config.heads * cache.head_dim;
  const int kv = cache.kv_heads * cache.head_dim;
  const auto parts = layer.projections(
      "attn_qkv", width, {{"attn_q", style.extras.gated ? 2 * inner : inner}, {"attn_k", kv}, {"attn_v", kv}});
  const Value q = b.linear(x, parts[0]);
  const Value k = b.linear(x, parts[1]);
  const Value v = b.linear(x, parts[2]);
  const Value heads = b.attention(q, k, v, attention_operation(b, layer, style), cache);
  return b.linear(heads, layer.projection("attn_output", inner, width));
}

Value plain_ffn(Builder& b, const Layer& layer, Value x, Activation activation) {
  const int inner = ffn_width(layer);
  const Value up = b.linear(x, layer.projection("ffn_up", layer.config.width, inner));
  return b.linear(b.activate(up, activation), layer.projection("ffn_down", inner, layer.config.width));
}

Value gated_ffn(Builder& b, const Layer& layer, Value x, Activation activation) {
  const int width = layer.config.width;
  const int inner = ffn_width(layer);
  // Phi-3 keeps the gate's rows at the start of ffn_up.
  const bool joined = layer.has("ffn_up") && !layer.has("ffn_gate") &&
                      layer.weights.rows_of(layer.prefix() + "ffn_up.weight") == int64_t{2} * inner;
  const auto parts =
      layer.projections(joined ? "ffn_up" : "ffn_gate_up", width, {{"ffn_gate", inner}, {"ffn_up", inner}});
  return b.linear(gated(b, x, parts, activation), layer.projection("ffn_down", inner, width));
}

Value shared_expert(Builder& b, const Layer& layer, Value x, int width) {
  const int outer = layer.config.width;
  const auto parts =
      layer.projections("ffn_gate_up_shexp", outer, {{"ffn_gate_shexp", width}, {"ffn_up_shexp", width}});
  Value inner = gated(b, x, parts, Activation::kSilu);
  if (layer.has("ffn_gate_inp_shexp")) {
    // Applied before the down projection, which is linear, so that the residual can be fused into that.
    inner = b.gate(b.linear(x, layer.projection("ffn_gate_inp_shexp", outer, 1)), inner, Activation::kSigmoid);
  }
  return b.linear(inner, {layer.tensor("ffn_down_shexp.weight", {width, outer})});
}

graph::Experts experts_operation(const Layer& layer, Activation activation, bool renormalise) {
  const int width = layer.config.width;
  const int count = expert_count(layer);
  const std::string_view key = "expert_feed_forward_length";
  const int inner = required(
      layer, key, layer.keys.counts(key, layer.config.stored_layers, layer.shape.ffn_width, kMaxWidth)[layer.index]);
  const auto parts =
      layer.projections("ffn_gate_up_exps", width, {{"ffn_gate_exps", inner}, {"ffn_up_exps", inner}}, count);
  graph::Experts experts{read_routing(layer, renormalise), parts[0], parts[1],
                         layer.projection("ffn_down_exps", inner, width, count), activation};
  experts.routing.choice_bias = layer.weights.take_if_present(layer.prefix() + "exp_probs_b.bias", {count});
  experts.routing.expert_scales = layer.weights.take_if_present(layer.prefix() + "ffn_down_exps.scale", {count});
  return experts;
}

Value router_logits(Builder& b, const Layer& layer, Value x) {
  return b.linear(x, layer.projection("ffn_gate_inp", layer.config.width, expert_count(layer)));
}

Value experts_or_ffn(Builder& b, const Layer& layer, Value x, Activation activation) {
  if (!layer.has("ffn_gate_inp")) return gated_ffn(b, layer, x, activation);
  return b.experts(x, router_logits(b, layer, x), experts_operation(layer, activation));
}

}  // namespace ridge::models
