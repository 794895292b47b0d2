#include "models/architectures/architectures.h"

namespace ridge::models {

// Ministral 3 and Devstral 2: Llama, with queries that grow with each multiple of the original context.
void build_mistral3(Net& net) {
  const double damping = net.keys.positive_if_set("rope.scaling.yarn_log_multiplier", 0);
  net.rope.magnitude /= static_cast<float>(1 + 0.1 * damping * net.rope.yarn_log);
  const graph::Attention growth{
      .growth = static_cast<float>(net.keys.positive_if_set("attention.temperature_scale", 0)),
      .growth_period = net.keys.count("rope.scaling.original_context_length", net.config.trained_context)};
  net.decoder([&](Builder& b, const Layer& layer, Value x) {
    x = x + attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), {.rope = llama_pairs(layer), .extras = growth});
    return x + experts_or_ffn(b, layer, b.rms_norm(x, layer.norm("ffn_norm")), Activation::kSilu);
  });
}

}  // namespace ridge::models
