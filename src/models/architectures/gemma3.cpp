#include <cmath>

#include "models/architectures/architectures.h"

namespace ridge::models {

// Gemma 3: five layers in six have a window, and each block's result is normalised too.
void build_gemma3(Net& net) {
  const Config& config = net.config;
  AttentionStyle style{.qk_norm = true};
  // The 27B model scales its scores by its width per head, and a GGUF does not say so.
  if (constexpr int kLayersOf27B = 62; config.layers == kLayersOf27B && !net.keys.has("attention.scale")) {
    style.extras.scale = static_cast<float>(std::sqrt(1.0 * config.shapes[0].head_dim * config.heads / config.width));
  }
  const Value tokens = net.b.scale(net.embed_tokens(), {static_cast<float>(std::sqrt(config.width))});
  net.output(net.layers(tokens, [&](Builder& b, const Layer& layer, Value x) {
    const Value attended = attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), style);
    x = x + b.rms_norm(attended, layer.norm("post_attention_norm"));
    const Value fed = gated_ffn(b, layer, b.rms_norm(x, layer.norm("ffn_norm")), Activation::kGeluTanh);
    return x + b.rms_norm(fed, layer.norm("post_ffw_norm"));
  }));
}

}  // namespace ridge::models
