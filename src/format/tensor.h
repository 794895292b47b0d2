#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "quant/type.h"

namespace ridge::format {

// A view of a tensor's bytes, which its model file owns.
struct Tensor {
  std::string name;
  quant::Type type = quant::Type::kF32;
  std::vector<int64_t> shape;       // row length first, as in GGUF
  const std::byte* data = nullptr;  // at any alignment
  bool mapped = false;              // whether the bytes lie in a file mapping
  // If not empty, `data` is null, and this is where each matrix of a stack of three dimensions starts.
  std::vector<const std::byte*> slices;
  int64_t row_stride = 0;  // if not 0, this views some columns of wider rows, which lie so many bytes apart

  int64_t columns() const { return shape.front(); }
  int64_t rows() const {
    int64_t count = 1;
    for (size_t i = 1; i < shape.size(); ++i) count *= shape[i];
    return count;
  }
  int64_t row_bytes() const { return quant::bytes_for(type, columns()); }
  int64_t bytes() const { return rows() * row_bytes(); }
  const std::byte* row(int64_t index) const {
    const int64_t stride = row_stride != 0 ? row_stride : row_bytes();
    return slices.empty() ? data + index * stride : slices[index / shape[1]] + index % shape[1] * stride;
  }
  // One matrix of a stack.
  Tensor slice(int64_t index) const {
    return {name, type, {shape[0], shape[1]}, row(index * shape[1]), mapped, {}, row_stride};
  }

  // Every value, decoded. For small tensors such as norms and biases.
  std::vector<float> to_floats() const;

  // Drops these rows' mapped pages from the process once a backend has its own copy. They stay readable.
  void release_rows(int64_t first, int64_t count) const;
};

}  // namespace ridge::format
