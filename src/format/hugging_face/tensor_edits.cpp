#include "format/hugging_face/tensor_edits.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "base/error.h"
#include "format/tensor_views.h"

namespace ridge::format {

void replace_each(const Translation& t, std::string_view ending,
                  const std::function<std::vector<Tensor>(const Tensor&)>& replacement) {
  std::vector<Tensor>& tensors = t.contents.tensors;
  for (Tensor& tensor : std::exchange(tensors, {})) {
    if (tensor.name.ends_with(ending)) {
      std::ranges::move(replacement(tensor), std::back_inserter(tensors));
    } else {
      tensors.push_back(std::move(tensor));
    }
  }
}

void change_values(const Translation& t, std::string_view ending, const std::function<float(float)>& change) {
  replace_each(t, ending, [&](const Tensor& tensor) {
    std::vector<float> values = tensor.to_floats();
    std::ranges::transform(values, values.begin(), change);
    t.contents.add(tensor.name, quant::Type::kF32, tensor.shape, values);
    return std::vector<Tensor>();
  });
}

std::string with_ending(const Tensor& tensor, std::string_view old_ending, std::string_view ending) {
  return tensor.name.substr(0, tensor.name.size() - old_ending.size()).append(ending);
}

void require_shape(const Tensor& tensor, size_t dimensions, size_t axis, int64_t divisor) {
  if (tensor.shape.size() != dimensions) {
    throw InputError("tensor {} has {} dimensions, and must have {}", tensor.name, tensor.shape.size(), dimensions);
  }
  if (tensor.shape[axis] % divisor != 0) {
    throw InputError("tensor {} has a dimension of {}, which must be a multiple of {}", tensor.name, tensor.shape[axis],
                     divisor);
  }
}

void split_experts(const Translation& t) {
  constexpr std::string_view kJoined = "gate_up_exps.weight";
  replace_each(t, kJoined, [&](const Tensor& both) {
    require_shape(both, 3, 1, 2);
    const int64_t rows = both.shape[1] / 2;
    return std::vector{row_view(both, with_ending(both, kJoined, "gate_exps.weight"), 0, rows),
                       row_view(both, with_ending(both, kJoined, "up_exps.weight"), rows, rows)};
  });
}

}  // namespace ridge::format
