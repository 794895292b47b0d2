#pragma once

#include <cstdint>

#include "format/model_file.h"

namespace ridge::fuzz {

// A Llama with one head and small random weights, beside any `keys`. Its head is a tensor of its own, with no bias.
format::ModelFile::Contents tiny_llama(format::Metadata keys, int64_t vocabulary, uint32_t width, uint32_t layers);

}  // namespace ridge::fuzz
