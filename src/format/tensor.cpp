#include "format/tensor.h"

#include <algorithm>

#include "base/mapped_file.h"

namespace ridge::format {

std::vector<float> Tensor::to_floats() const {
  std::vector<float> values(rows() * columns());
  for (int64_t index = 0; index < rows(); ++index) {
    quant::info(type).decode(row(index), values.data() + index * columns(), columns());
  }
  return values;
}

void Tensor::release_rows(int64_t first, int64_t count) const {
  for (const int64_t end = first + count; mapped && first < end;) {
    const int64_t adjacent = slices.empty() ? end - first : std::min(end - first, shape[1] - first % shape[1]);
    release_mapped_pages(row(first), row(first + adjacent - 1) - row(first) + row_bytes());
    first += adjacent;
  }
}

}  // namespace ridge::format
