#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/tensor.h"

// Tensors made from others: views where the layout allows, and else copies.
namespace ridge::format {

// Owns the bytes of the copies.
using Storage = std::vector<std::shared_ptr<const void>>;

// False for a tensor of which only the shape is known. So are the tensors made from it.
inline bool has_data(const Tensor& tensor) { return tensor.data != nullptr || !tensor.slices.empty(); }

// Some rows of a matrix, or of each matrix of a stack.
Tensor row_view(const Tensor& matrix, std::string name, int64_t first, int64_t count);

// A matrix as a stack of `count` matrices.
Tensor stack_view(Tensor matrix, int64_t count);

// Points the tensor at zeroed bytes of its own, which take no memory until they are written, and returns them.
std::byte* allocate(Tensor& tensor, Storage& storage);

struct Transposition {
  int64_t first = 0;  // the columns that become rows: this one, and every `step`th after it
  int64_t step = 1;
  bool hollow = false;  // leaves the result zeroed, and reads nothing
};

// A matrix, or each matrix of a stack, transposed. A block type becomes f16.
Tensor transposed(const Tensor& matrix, Storage& storage, const Transposition& how = {});

}  // namespace ridge::format
