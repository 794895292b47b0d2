#include "backends/cpu/panels.h"

#include <cstring>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/error.h"

namespace ridge::backends::cpu {

Input input_of(const format::Tensor& matrix, const Kernels& kernels) {
  if (!quant::is_float(matrix.type)) return Input::kInt8;
  const bool whole_groups = matrix.columns() % Int8Group::kValues == 0;
  return matrix.type == quant::Type::kBF16 && kernels.multiply_bf16 != nullptr && whole_groups ? Input::kBf16
                                                                                               : Input::kF32;
}

PanelLayout::PanelLayout(const format::Tensor& matrix, const Kernels& kernels)
    : matrix_(&matrix),
      input_(input_of(matrix, kernels)),
      kernel_(input_ == Input::kBf16 ? TypeKernel{kernels.multiply_bf16, {}} : kernels.for_type(matrix.type)),
      panel_rows_(kernels.panel_rows),
      slice_rows_(matrix.shape.size() > 1 ? matrix.shape[1] : 1),
      slice_panels_(ceil_div(slice_rows_, panel_rows_)),
      panels_(matrix.rows() / slice_rows_ * slice_panels_),
      row_bytes_(matrix.row_bytes()),
      block_bytes_(input_ == Input::kBf16 ? 4 : quant::info(matrix.type).block_bytes) {
  if (kernel_.multiply == nullptr) {
    throw InputError("the CPU has no kernel for {}, the type of {}", quant::info(matrix.type).name, matrix.name);
  }
}

// Calls copy(offset, size as a constant) for each field of a row.
template <class Copy>
void PanelLayout::for_each_field(const Copy& copy) const {
  const int64_t narrow_begin = kernel_.narrow.offset;
  const int64_t narrow_end = narrow_begin + int64_t{kernel_.narrow.count} * kernel_.narrow.bytes;
  const int64_t halves_end = kernel_.narrow.bytes == 2 ? narrow_end : 0;
  for (int64_t block = 0; block < row_bytes_; block += block_bytes_) {
    int64_t at = block;
    for (; at < block + narrow_begin; at += 4) copy(at, std::integral_constant<int64_t, 4>{});
    for (; at < block + halves_end; at += 2) copy(at, std::integral_constant<int64_t, 2>{});
    for (; at < block + narrow_end; ++at) copy(at, std::integral_constant<int64_t, 1>{});
    for (; at < block + block_bytes_; at += 4) copy(at, std::integral_constant<int64_t, 4>{});
  }
}

void PanelLayout::pack(int64_t panel, std::byte* target) const {
  constexpr int64_t kRowsAtOnce = 8;  // few enough streams for the first-level cache, whatever the rows' stride
  const int64_t rows = first_row(panel + 1) - first_row(panel);
  const std::byte* source = matrix_->row(first_row(panel));
  const int64_t stride = matrix_->row_stride != 0 ? matrix_->row_stride : row_bytes_;
  const int64_t height = panel_rows_;
  if (rows < height) std::memset(target, 0, panel_bytes());
  int64_t first = 0;
  const auto pack_rows = [&](auto count) {
    for (; first + count <= rows; first += count) {
      for_each_field([=, from = source + first * stride](int64_t offset, auto size) {
        std::byte* to = target + offset * height + first * size;
#pragma GCC unroll 8
        for (int64_t row = 0; row < count.value; ++row)
          std::memcpy(to + row * size, from + row * stride + offset, size);
      });
    }
  };
  pack_rows(std::integral_constant<int64_t, kRowsAtOnce>{});
  pack_rows(std::integral_constant<int64_t, 1>{});
}

void PanelLayout::unpack_row(const std::byte* panels, int64_t row, std::byte* target) const {
  const int64_t padded_row = row / slice_rows_ * slice_panels_ * panel_rows_ + row % slice_rows_;
  const std::byte* panel = panels + padded_row / panel_rows_ * panel_bytes();
  const int64_t lane = padded_row % panel_rows_;
  for_each_field([&](int64_t offset, auto size) {
    std::memcpy(target + offset, panel + offset * panel_rows_ + lane * size, size);
  });
}

}  // namespace ridge::backends::cpu
