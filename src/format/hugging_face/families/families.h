#pragma once

#include <array>

#include "format/hugging_face/translation.h"

// The model types of transformers that Ridge reads. A new one adds a file here, and its name below.
namespace ridge::format {

extern const Family kLlama;
extern const Family kMistral;
extern const Family kMixtral;
extern const Family kMinistral3;
extern const Family kQwen2;
extern const Family kQwen3;
extern const Family kQwen3Moe;
extern const Family kQwen35;
extern const Family kQwen35Moe;
extern const Family kGemma3;
extern const Family kGemma4;
extern const Family kGemma4Unified;
extern const Family kGptOss;
extern const Family kDeepSeekV2;
extern const Family kDeepSeekV3;
extern const Family kPhi3;
extern const Family kGpt2;
extern const Family kBert;

inline constexpr std::array kFamilies = {
    &kLlama,  &kMistral, &kMixtral,       &kMinistral3, &kQwen2,      &kQwen3,      &kQwen3Moe, &kQwen35, &kQwen35Moe,
    &kGemma3, &kGemma4,  &kGemma4Unified, &kGptOss,     &kDeepSeekV2, &kDeepSeekV3, &kPhi3,     &kGpt2,   &kBert};

}  // namespace ridge::format
