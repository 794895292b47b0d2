#include <cmath>
#include <utility>

#include "format/tensor_views.h"
#include "models/architectures/architectures.h"

namespace ridge::models {
namespace {

// The sizes of latent attention. A head's key is `plain` columns made from the latent, then `rotated` that all share.
struct Latent {
  int query_rank = 0;  // 0 if the queries have a single projection
  int rank = 0;
  int rotated = 0;
  int plain = 0;
  int value = 0;
  float scale = 1;
};

Latent read_latent(Net& net) {
  const Keys& keys = net.keys;
  // Older files have one matrix that gives each head's key and value, and these sizes under the usual keys.
  const std::string suffix = keys.has("attention.key_length_mla") ? "_mla" : "";
  const int rotated = 2 * static_cast<int>(net.rope.frequencies.size());
  const int key = keys.count("attention.key_length" + suffix, {}, rotated + 1, kMaxHeadDim);
  // YaRN sharpens the whole score here, rather than the rotated columns.
  const double multiplier = keys.positive_if_set("rope.scaling.yarn_log_multiplier", 0);
  if (multiplier != 0) net.rope.magnitude /= static_cast<float>(1 + 0.1 * net.rope.yarn_log);
  const double sharpening = 1 + multiplier * net.rope.yarn_log;
  return {.query_rank = keys.count("attention.q_lora_rank", 0, 0, kMaxWidth),
          .rank = keys.count("attention.kv_lora_rank", {}, 1, kMaxHeadDim),
          .rotated = rotated,
          .plain = key - rotated,
          .value = keys.count("attention.value_length" + suffix, {}, 1, kMaxHeadDim),
          .scale = static_cast<float>(sharpening * sharpening / std::sqrt(key))};
}

// For each head, the matrix that takes its query to the latent's space, and the one that takes the result back.
std::pair<graph::Weight, graph::Weight> head_matrices(const Layer& layer, const Latent& latent) {
  const int heads = layer.config.heads;
  if (!layer.has("attn_kv_b")) {
    return {layer.tensor("attn_k_b.weight", {latent.plain, latent.rank, heads}),
            layer.tensor("attn_v_b.weight", {latent.rank, latent.value, heads})};
  }
  Weights& weights = layer.weights;
  const int rows = heads * (latent.plain + latent.value);
  const format::Tensor both = format::stack_view(*layer.tensor("attn_kv_b.weight", {latent.rank, rows}), heads);
  return {weights.transposed(format::row_view(both, layer.prefix() + "attn_k_b.weight", 0, latent.plain)),
          weights.keep(format::row_view(both, layer.prefix() + "attn_v_b.weight", latent.plain, latent.value))};
}

// All heads attend over the latent itself, so the cache holds nothing else.
Value latent_attention(Builder& b, const Layer& layer, Value x, const Latent& latent) {
  const int width = layer.config.width;
  const int heads = layer.config.heads;
  const int queries = heads * (latent.plain + latent.rotated);
  const int cached = latent.rank + latent.rotated;
  Value q = b.linear(x, latent.query_rank != 0 ? layer.projection("attn_q_a", width, latent.query_rank)
                                               : layer.projection("attn_q", width, queries));
  const Value k = b.linear(x, layer.projection("attn_kv_a_mqa", width, cached));
  if (latent.query_rank != 0) {
    q = b.rms_norm(q, layer.norm("attn_q_a_norm", latent.query_rank));
    q = b.linear(q, layer.projection("attn_q_b", latent.query_rank, queries));
  }
  const graph::Attention operation{
      .heads = heads,
      .scale = latent.scale,
      .key_norm = layer.norm("attn_kv_a_norm", latent.rank),
      .rope = b.shared_rope({RopePairs::kAdjacent, layer.rope.frequencies, layer.rope.magnitude, latent.rank}),
      .growth = static_cast<float>(layer.keys.positive_if_set("attention.temperature_scale", 0)),
      .growth_period = layer.keys.count("attention.temperature_length", layer.config.trained_context)};
  const auto [to_latent, from_latent] = head_matrices(layer, latent);
  const Value blend = b.attention(b.head_linear(q, {to_latent, latent.rotated}), k, operation,
                                  {.kv_heads = 1, .head_dim = cached, .latent_values = latent.rank});
  return b.linear(b.head_linear(blend, {from_latent}), layer.projection("attn_output", heads * latent.value, width));
}

}  // namespace

// DeepSeek V2 and V3: latent attention, a few dense layers, and then shared and routed experts.
void build_deepseek2(Net& net) {
  const Latent latent = read_latent(net);
  const int dense_layers = net.keys.count("leading_dense_block_count", 0, 0);
  const int shared = net.keys.count("expert_shared_count", 0, 0, 1024);
  net.decoder([&](Builder& b, const Layer& layer, Value x) {
    x = x + latent_attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), latent);
    const Value normed = b.rms_norm(x, layer.norm("ffn_norm"));
    if (layer.index < dense_layers) return x + gated_ffn(b, layer, normed, Activation::kSilu);
    const graph::Experts experts = experts_operation(layer, Activation::kSilu, false);
    if (shared != 0) x = x + shared_expert(b, layer, normed, shared * static_cast<int>(experts.down.matrix->columns()));
    return x + b.experts(normed, router_logits(b, layer, normed), experts);
  });
}

}  // namespace ridge::models
