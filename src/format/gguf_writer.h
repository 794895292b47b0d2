#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "base/atomic_file.h"
#include "format/metadata.h"
#include "format/tensor.h"

namespace ridge::format {

// Streams a GGUF v3 file, which appears only when finish() succeeds.
class GgufWriter {
 public:
  // Uses the tensors' names, types and shapes, and not their data. With `keys`, it writes those in that order, and
  // keeps the metadata's alignment.
  GgufWriter(const std::filesystem::path& path, const Metadata& metadata, std::span<const Tensor> tensors,
             const std::vector<std::string>& keys = {});

  // The next bytes of the tensors, in order, cut anywhere and without padding.
  void write(std::span<const std::byte> bytes);
  void finish();

 private:
  AtomicFile file_;
  uint64_t alignment_;
  std::vector<uint64_t> sizes_;
  size_t current_ = 0;
  uint64_t written_ = 0;  // of the current tensor
};

// A whole GGUF in memory, for small models.
std::string to_gguf_bytes(const Metadata& metadata, std::span<const Tensor> tensors);

}  // namespace ridge::format
