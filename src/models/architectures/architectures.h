#pragma once

#include <array>
#include <string_view>

#include "models/blocks.h"

namespace ridge::models {

void build_bert(Net& net);
void build_deepseek2(Net& net);
void build_gemma3(Net& net);
void build_gemma4(Net& net);
void build_gpt2(Net& net);
void build_gpt_oss(Net& net);
void build_llama(Net& net);
void build_mistral3(Net& net);
void build_phi3(Net& net);
void build_qwen2(Net& net);
void build_qwen3(Net& net);
void build_qwen35(Net& net);
void build_qwen35_head(Net& net, const Layer& layer);

struct Architecture {
  std::string_view name;  // general.architecture
  void (*build)(Net& net);
  Conventions conventions;
};

inline constexpr std::array kArchitectures = {
    Architecture{"llama", build_llama},
    Architecture{"qwen2", build_qwen2},
    Architecture{"qwen3", build_qwen3},
    Architecture{"qwen3moe", build_qwen3},
    Architecture{"qwen35", build_qwen35},
    Architecture{"qwen35moe", build_qwen35},
    Architecture{"gemma3", build_gemma3, {.window_period = 6, .local_rope_base = 10000}},
    Architecture{"gemma4", build_gemma4, {.window_period = 6, .local_rope_base = 10000}},
    Architecture{"gpt-oss", build_gpt_oss, {.window_period = 2, .yarn_rounds = false}},
    Architecture{"deepseek2", build_deepseek2, {.latent = true}},
    Architecture{"mistral3", build_mistral3},
    Architecture{"phi3", build_phi3},
    Architecture{"gpt2", build_gpt2, {.layer_norm = true}},
    Architecture{"bert", build_bert, {.layer_norm = true, .causal = false}},
};

}  // namespace ridge::models
