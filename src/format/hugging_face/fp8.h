#pragma once

#include <vector>

#include "format/hugging_face/translation.h"

// Checkpoints whose matrices are E4M3 numbers times a scale for each tensor, row or block.
namespace ridge::format {

// Whether a quantization_config is of a method that stores FP8. Refuses by name the settings that store anything else.
bool accept_fp8(const JsonObject& quantization);

// Takes the FP8 matrices from `raw` and adds them, times their scales, as F16. Drops the scales, and those for
// activations and the cache, which Ridge does not round to FP8.
void convert_fp8(const Translation& t, std::vector<RawTensor>& raw);

}  // namespace ridge::format
