#include "models/architectures/architectures.h"

namespace ridge::models {

// Llama 2 and 3, Mistral, Mixtral and SmolLM.
void build_llama(Net& net) {
  net.decoder([](Builder& b, const Layer& layer, Value x) {
    x = x + attention(b, layer, b.rms_norm(x, layer.norm("attn_norm")), {.rope = llama_pairs(layer)});
    return x + experts_or_ffn(b, layer, b.rms_norm(x, layer.norm("ffn_norm")), Activation::kSilu);
  });
}

}  // namespace ridge::models
