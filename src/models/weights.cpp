#include "models/weights.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "format/tensor_views.h"

namespace ridge::models {
namespace {

std::string shape_text(const std::vector<int64_t>& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : " x ") + std::to_string(size);
  return text;
}

std::vector<int64_t> times(std::vector<int64_t> shape, int64_t count) {
  if (count != 0) shape.push_back(count);
  return shape;
}

}  // namespace

graph::Weight Weights::take(const std::string& name, const std::vector<int64_t>& shape) {
  const format::Tensor& tensor = file_.tensor(name);
  std::vector<int64_t> actual = tensor.shape;
  while (actual.size() > shape.size() && actual.back() == 1) actual.pop_back();
  if (actual.size() == 1 && shape.size() == 2) actual.push_back(1);  // a matrix of one row may be stored as a vector
  if (actual != shape) {
    throw InputError("tensor {} has shape {}, and the model's configuration calls for {}", name,
                     shape_text(tensor.shape), shape_text(shape));
  }
  taken_.insert(&tensor);
  return &tensor;
}

graph::Weight Weights::take_if_present(const std::string& name, const std::vector<int64_t>& shape) {
  return file_.find(name) != nullptr ? take(name, shape) : nullptr;
}

graph::Projection Weights::projection(const std::string& name, int64_t inputs, int64_t outputs, int64_t count) {
  return {take(name + ".weight", times({inputs, outputs}, count)),
          take_if_present(name + ".bias", times({outputs}, count))};
}

std::vector<graph::Projection> Weights::projections(const std::string& joined, int64_t inputs,
                                                    const std::vector<Part>& parts, int64_t count) {
  std::vector<graph::Projection> result;
  if (!has(joined + ".weight")) {
    for (const Part& part : parts) result.push_back(projection(part.name, inputs, part.rows, count));
    return result;
  }
  int64_t total = 0;
  for (const Part& part : parts) total += part.rows;
  const graph::Projection whole = projection(joined, inputs, total, count);
  for (int64_t first = 0; const Part& part : parts) {
    result.push_back({keep(format::row_view(*whole.matrix, part.name + ".weight", first, part.rows)),
                      whole.bias == nullptr ? take_if_present(part.name + ".bias", times({part.rows}, count))
                                            : columns(whole.bias, part.name + ".bias", first, part.rows)});
    first += part.rows;
  }
  return result;
}

graph::Weight Weights::keep(format::Tensor tensor) {
  const auto owner = std::make_shared<const format::Tensor>(std::move(tensor));
  storage_.push_back(owner);
  return owner.get();
}

graph::Weight Weights::columns(graph::Weight bias, const std::string& name, int64_t first, int64_t count) {
  const std::vector<float> all =
      format::has_data(*bias) ? bias->to_floats() : std::vector<float>(bias->rows() * bias->columns());
  std::vector<float> values;
  for (int64_t start = first; start < std::ssize(all); start += bias->columns()) {
    values.insert(values.end(), all.begin() + start, all.begin() + start + count);
  }
  std::vector<int64_t> shape = bias->shape;
  shape[0] = count;
  return make(name, shape, std::move(values));
}

graph::Weight Weights::transposed(const format::Tensor& stack) { return keep(format::transposed(stack, storage_)); }

graph::Weight Weights::make(const std::string& name, const std::vector<int64_t>& shape, std::vector<float> values) {
  const auto owner = std::make_shared<const std::vector<float>>(std::move(values));
  storage_.push_back(owner);
  return keep({name, quant::Type::kF32, shape, reinterpret_cast<const std::byte*>(owner->data())});
}

void Weights::skip(const std::string& prefix) {
  for (const format::Tensor& tensor : file_.tensors()) {
    if (tensor.name.starts_with(prefix)) taken_.insert(&tensor);
  }
}

void Weights::refuse_unused() const {
  for (const format::Tensor& tensor : file_.tensors()) {
    if (taken_.contains(&tensor)) continue;
    throw InputError("tensor {} is no part of the {} architecture, and ignoring it would give wrong results",
                     tensor.name, file_.architecture());
  }
}

}  // namespace ridge::models
