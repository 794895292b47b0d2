#include "models/architectures/architectures.h"

namespace ridge::models {

// Phi-3 and Phi-4, which store Q, K and V as one matrix, and the FFN's gate and up as another.
void build_phi3(Net& net) {
  net.decoder([](Builder& b, const Layer& layer, Value x) {
    x = x + attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), {.rope = RopePairs::kHalves});
    return x + gated_ffn(b, layer, b.rms_norm(x, layer.norm("ffn_norm")), Activation::kSilu);
  });
}

}  // namespace ridge::models
