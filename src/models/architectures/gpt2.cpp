#include "models/architectures/architectures.h"

namespace ridge::models {

// GPT-2: learned positions, layer norms, and an FFN without a gate.
void build_gpt2(Net& net) {
  const Value tokens = net.embed_tokens();
  const Value last = net.layers(tokens + net.embed_positions(), [](Builder& b, const Layer& layer, Value x) {
    x = x + attention(b, layer, b.layer_norm(x, layer.layer_norm("attn_norm")), {.rope = std::nullopt});
    return x + plain_ffn(b, layer, b.layer_norm(x, layer.layer_norm("ffn_norm")), Activation::kGeluTanh);
  });
  net.head(net.b.layer_norm(net.b.select_rows(last), net.layer_norm("output_norm")));
}

}  // namespace ridge::models
