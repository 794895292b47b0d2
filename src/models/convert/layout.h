#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "format/model_file.h"

namespace ridge::models {

// Place i of a GGUF holds what a Hugging Face folder has at place order[i]. Empty where the two agree.
using Order = std::vector<int64_t>;

struct GgufOrder {
  Order rows;     // a vector's values count as rows
  Order columns;  // within each row
};

// How llama.cpp's converter reorders one of the model's tensors, whichever source the model has. Throws InputError if
// the tensor's shape and the model's keys disagree.
GgufOrder gguf_order(const format::ModelFile& model, const format::Tensor& tensor);

// The way back.
Order inverse(const Order& order);

// Reorders each run of order.size() items, where an item is `item_values` values.
std::vector<float> reordered(std::span<const float> values, const Order& order, int64_t item_values = 1);

// The file's tensor that a graph's matrix is, or is a range of rows of.
struct StoredRows {
  const format::Tensor* tensor = nullptr;  // null for a matrix that was computed
  int64_t first = 0;
};
StoredRows stored_rows(const format::ModelFile& model, const format::Tensor& matrix);

}  // namespace ridge::models
