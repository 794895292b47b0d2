#include "models/architectures/architectures.h"

namespace ridge::models {

// gpt-oss: every other layer has a window, each head has a sink, and the experts have biases and a clamped gate.
void build_gpt_oss(Net& net) {
  net.decoder([](Builder& b, const Layer& layer, Value x) {
    const graph::Weight sinks = layer.tensor("attn_sinks.weight", {layer.config.heads});
    x = x + attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), {.extras = {.sinks = sinks}});
    const Value normed = b.rms_norm(x, layer.norm("post_attention_norm"));
    return x + b.experts(normed, router_logits(b, layer, normed), experts_operation(layer, Activation::kClampedSwish));
  });
}

}  // namespace ridge::models
