#pragma once

#include <string>

#include "engine/recorded_models.h"

namespace ridge::test {

// The model as `ridge quantize` writes it, in a file within its folder.
format::ModelFile quantized(const RecordedModel& model, const std::string& mix);

// The GGUF that llama.cpp's converter made of the model: the keys that were recorded, over the tensors of Ridge's own
// GGUF. Fails the test unless those have the recorded names, shapes and checksums.
format::ModelFile as_converted(const format::ModelFile& own, const std::string& name);

// Those of fast_devices(), and a virtual H100 where the build has kernels.
std::vector<std::string> devices_with_a_gpu();

}  // namespace ridge::test
