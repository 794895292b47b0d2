#pragma once

#include <filesystem>
#include <string>
#include <vector>

// NVIDIA's compiler as a library, which stands in for nvcc where there is no toolkit.
namespace ridge::vgpu::tools {

struct NvrtcResult {
  std::string ptx;  // empty if the source does not compile
  std::string log;
};

// `library` is a libnvrtc.so, with CUDA's headers in ../include. `instance` names a kernel to instantiate, or is empty.
// Throws IoError if the library cannot be loaded.
NvrtcResult run_nvrtc(const std::filesystem::path& library, const std::string& name, const std::string& source,
                      std::vector<std::string> flags, const std::string& instance);

}  // namespace ridge::vgpu::tools
