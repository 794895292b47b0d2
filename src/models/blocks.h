#pragma once

#include <string>

#include "models/net.h"

// What an architecture's layers are written with.
namespace ridge::models {

using graph::Activation;
using graph::RopePairs;

struct AttentionStyle {
  bool qk_norm = false;
  std::optional<RopePairs> rope = RopePairs::kHalves;
  graph::Attention extras;  // sinks, a gate and the like
};

// The pairs that rotate in Llama and its kin, whose GGUF has the rows of Q and K permuted to make them adjacent.
RopePairs llama_pairs(const Layer& layer);

// The layer's attention over projections that are already made. The scale is the file's, or 1 / sqrt(head size).
graph::Attention attention_operation(Builder& b, const Layer& layer, const AttentionStyle& style);
graph::Cache attention_cache(const Layer& layer);

// Grouped-query attention with its four projections, each with a bias if the file has one.
Value attention(Builder& b, const Layer& layer, Value x, const AttentionStyle& style);

// down(activation(up(x))).
Value plain_ffn(Builder& b, const Layer& layer, Value x, Activation activation);

// down(activation(gate(x)) * up(x)).
Value gated_ffn(Builder& b, const Layer& layer, Value x, Activation activation);

// The gated FFN that every token passes through beside its experts, times the sigmoid of its own gate if it has one.
Value shared_expert(Builder& b, const Layer& layer, Value x, int width);

// The layer's experts and the routing that the file asks for. `renormalise` holds where the file does not say.
graph::Experts experts_operation(const Layer& layer, Activation activation, bool renormalise = true);
Value router_logits(Builder& b, const Layer& layer, Value x);

// The layer's routed experts if it has a router, and else its gated FFN.
Value experts_or_ffn(Builder& b, const Layer& layer, Value x, Activation activation);

}  // namespace ridge::models
