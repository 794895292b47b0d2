#include "backends/cuda/kernel_images.h"

#define RIDGE_IMAGE RIDGE_EMBED_IMAGE
#include "kernel_images.inc"
#undef RIDGE_IMAGE

namespace ridge::backends::cuda {

// Visible, because the Python package makes this file a shared library of its own.
[[gnu::visibility("default")]] std::vector<KernelImage> kernel_images() {
  return {
#define RIDGE_IMAGE RIDGE_LIST_IMAGE
#include "kernel_images.inc"  // NOLINT(readability-duplicate-include)
#undef RIDGE_IMAGE
  };
}

}  // namespace ridge::backends::cuda
