#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "format/model_file.h"

namespace ridge::format {

inline constexpr std::string_view kReadableTypes = "and Ridge reads F32, F16 and BF16 from safetensors";

// A tensor of integers, or of floats that are of no use without a scale.
struct RawTensor {
  std::string name;
  std::string dtype;
  std::vector<int64_t> shape;  // row length first
  const std::byte* data = nullptr;
  int64_t bytes = 0;
};

// The float tensors of one safetensors file, under their own names. They point into `bytes`; `origin` names it in
// errors. Other tensors are added to `raw`, or without it refused.
std::vector<Tensor> parse_safetensors(std::string_view bytes, const std::string& origin,
                                      std::vector<RawTensor>* raw = nullptr);

// Maps the folder's weights, sharded or not, adds the float ones to `contents` under their own names, and returns the
// rest.
std::vector<RawTensor> read_safetensors(const std::filesystem::path& folder, ModelFile::Contents& contents);

}  // namespace ridge::format
