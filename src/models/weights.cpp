#include "models/weights.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace ridge::models {
namespace {

std::string shape_text(const std::vector<int64_t>& shape) {
  std::string text;
  for (const int64_t size : shape) text += (text.empty() ? "" : " x ") + std::to_string(size);
  return text;
}

bool has_data(const format::Tensor& tensor) { return tensor.data != nullptr || !tensor.slices.empty(); }

std::vector<int64_t> times(std::vector<int64_t> shape, int64_t count) {
  if (count != 0) shape.push_back(count);
  return shape;
}

}  // namespace

std::vector<float> values_of(graph::Weight weight) {
  return has_data(*weight) ? weight->to_floats() : std::vector<float>(weight->rows() * weight->columns(), 1);
}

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
    result.push_back({rows(whole.matrix, part.name + ".weight", first, part.rows),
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

graph::Weight Weights::rows(graph::Weight matrix, const std::string& name, int64_t first, int64_t count) {
  format::Tensor view{name, matrix->type, matrix->shape, nullptr, matrix->mapped};
  view.shape[1] = count;
  if (!has_data(*matrix)) return keep(view);
  if (matrix->rows() == matrix->shape[1]) {
    view.data = matrix->row(first);
  } else {
    for (int64_t row = first; row < matrix->rows(); row += matrix->shape[1]) view.slices.push_back(matrix->row(row));
  }
  return keep(view);
}

graph::Weight Weights::columns(graph::Weight bias, const std::string& name, int64_t first, int64_t count) {
  const std::vector<float> all = values_of(bias);
  std::vector<float> values;
  for (int64_t start = first; start < std::ssize(all); start += bias->columns()) {
    values.insert(values.end(), all.begin() + start, all.begin() + start + count);
  }
  std::vector<int64_t> shape = bias->shape;
  shape[0] = count;
  return make(name, shape, std::move(values));
}

graph::Weight Weights::stacked(graph::Weight matrix, int64_t count) {
  format::Tensor view = *matrix;
  view.shape = {matrix->columns(), matrix->rows() / count, count};
  return keep(view);
}

graph::Weight Weights::transposed(graph::Weight stack) {
  const int64_t columns = stack->shape[0];
  const int64_t rows = stack->shape[1];
  format::Tensor result{stack->name, quant::is_float(stack->type) ? stack->type : quant::Type::kF16, stack->shape};
  std::swap(result.shape[0], result.shape[1]);
  if (!has_data(*stack)) return keep(result);
  const auto bytes = std::make_shared<std::vector<std::byte>>(result.bytes());
  std::vector<float> turned(rows * columns);
  for (int64_t index = 0; index < stack->shape[2]; ++index) {
    const std::vector<float> values = stack->slice(index).to_floats();
    for (int64_t i = 0; i < rows * columns; ++i) turned[i % columns * rows + i / columns] = values[i];
    quant::info(result.type).encode(turned.data(), &(*bytes)[index * columns * result.row_bytes()], rows * columns);
  }
  storage_.push_back(bytes);
  result.data = bytes->data();
  return keep(result);
}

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
