#include "fuzz/tiny_llama.h"

#include <random>
#include <string>
#include <vector>

namespace ridge::fuzz {

format::ModelFile::Contents tiny_llama(format::Metadata keys, int64_t vocabulary, uint32_t width, uint32_t layers) {
  keys.set_string("general.architecture", "llama");
  keys.set_u32("llama.block_count", layers);
  keys.set_u32("llama.context_length", 2048);
  keys.set_u32("llama.embedding_length", width);
  keys.set_u32("llama.feed_forward_length", width);
  keys.set_u32("llama.attention.head_count", 1);
  keys.set_f32("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  format::ModelFile::Contents contents{.metadata = std::move(keys)};
  std::minstd_rand random;
  const auto add = [&](const std::string& name, const std::vector<int64_t>& shape) {
    std::vector<float> values(shape.size() == 1 ? shape[0] : shape[0] * shape[1]);
    for (float& value : values) value = static_cast<float>(random() % 64) / 64 - 0.5F;
    contents.add(name + ".weight", quant::Type::kF32, shape, values);
  };
  add("token_embd", {width, vocabulary});
  add("output", {width, vocabulary});
  add("output_norm", {width});
  for (uint32_t layer = 0; layer < layers; ++layer) {
    const std::string prefix = "blk." + std::to_string(layer) + ".";
    for (const char* name : {"attn_norm", "ffn_norm"}) add(prefix + name, {width});
    for (const char* name : {"attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"}) {
      add(prefix + name, {width, width});
    }
  }
  return contents;
}

}  // namespace ridge::fuzz
