#include "models/architectures/architectures.h"

namespace ridge::models {

// Qwen3, dense or with experts, which normalises each head of Q and K. Also its embedding models and rerankers.
void build_qwen3(Net& net) {
  net.decoder([](Builder& b, const Layer& layer, Value x) {
    x = x + attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), {.qk_norm = true, .rope = RopePairs::kHalves});
    return x + experts_or_ffn(b, layer, b.rms_norm(x, layer.norm("ffn_norm")), Activation::kSilu);
  });
}

}  // namespace ridge::models
