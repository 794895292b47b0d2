#include "format/tensor_views.h"

#include <algorithm>
#include <cstdlib>
#include <new>
#include <utility>

namespace ridge::format {
namespace {

constexpr int64_t kBandRows = 64;

// Works in bands of rows, so that both sides stay in the cache.
void transpose_into(const Tensor& matrix, const Transposition& how, const Tensor& result, std::byte* out) {
  const int64_t columns = matrix.columns();
  const int64_t value_bytes = quant::bytes_for(result.type, 1);
  std::vector<float> band(kBandRows * columns);
  std::vector<float> column(kBandRows);
  for (int64_t first = 0; first < matrix.rows(); first += kBandRows) {
    const int64_t count = std::min(kBandRows, matrix.rows() - first);
    quant::info(matrix.type).decode(matrix.row(first), band.data(), count * columns);
    for (int64_t row = 0; row < result.shape[1]; ++row) {
      for (int64_t i = 0; i < count; ++i) column[i] = band[i * columns + how.first + row * how.step];
      quant::info(result.type).encode(column.data(), out + row * result.row_bytes() + first * value_bytes, count);
    }
  }
  matrix.release_rows(0, matrix.rows());
}

}  // namespace

Tensor row_view(const Tensor& matrix, std::string name, int64_t first, int64_t count) {
  Tensor view{std::move(name), matrix.type, matrix.shape, nullptr, matrix.mapped};
  view.shape[1] = count;
  if (!has_data(matrix)) return view;
  if (matrix.rows() == matrix.shape[1]) {
    view.data = matrix.row(first);
  } else {
    for (int64_t row = first; row < matrix.rows(); row += matrix.shape[1]) view.slices.push_back(matrix.row(row));
  }
  return view;
}

Tensor stack_view(Tensor matrix, int64_t count) {
  matrix.shape = {matrix.columns(), matrix.rows() / count, count};
  return matrix;
}

std::byte* allocate(Tensor& tensor, Storage& storage) {
  // NOLINTNEXTLINE(*-no-malloc): only calloc leaves the pages untouched.
  const std::shared_ptr<void> bytes(std::calloc(tensor.bytes(), 1), &std::free);
  if (!bytes) throw std::bad_alloc();
  storage.push_back(bytes);
  tensor.data = static_cast<std::byte*>(bytes.get());
  return static_cast<std::byte*>(bytes.get());
}

Tensor transposed(const Tensor& matrix, Storage& storage, const Transposition& how) {
  Tensor result{matrix.name, quant::is_float(matrix.type) ? matrix.type : quant::Type::kF16, matrix.shape};
  result.shape[0] = matrix.shape[1];
  result.shape[1] = matrix.shape[0] / how.step;
  if (!has_data(matrix)) return result;
  std::byte* out = allocate(result, storage);
  for (int64_t index = 0; !how.hollow && index < matrix.rows() / matrix.shape[1]; ++index) {
    transpose_into(matrix.slice(index), how, result, out + index * result.shape[1] * result.row_bytes());
  }
  return result;
}

}  // namespace ridge::format
