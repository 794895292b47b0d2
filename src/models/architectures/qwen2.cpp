#include "models/architectures/architectures.h"

namespace ridge::models {

// Qwen2 and Qwen2.5, whose Q, K and V projections have biases.
void build_qwen2(Net& net) {
  net.decoder([](Builder& b, const Layer& layer, Value x) {
    x = x + attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), {.rope = RopePairs::kHalves});
    return x + gated_ffn(b, layer, b.rms_norm(x, layer.norm("ffn_norm")), Activation::kSilu);
  });
}

}  // namespace ridge::models
