#pragma once

#include <cstddef>
#include <cstdint>

#include "backends/cpu/kernels.h"
#include "format/tensor.h"

namespace ridge::backends::cpu {

Input input_of(const format::Tensor& matrix, const Kernels& kernels);

// A panel is Kernels::panel_rows rows of a matrix, transposed field by field so that one vector load gives the same
// field of many rows: the field of 1, 2 or 4 bytes at byte `offset` of row r lies at offset * panel_rows + r * its
// size. No bit is added, lost or moved within a field. A matrix's last panel is padded with rows of zeros, and the
// matrices of a stack follow one another.
class PanelLayout {
 public:
  // Throws InputError for a type that has no kernel.
  PanelLayout(const format::Tensor& matrix, const Kernels& kernels);

  int64_t panels() const { return panels_; }
  int64_t slice_panels() const { return slice_panels_; }  // of one matrix of a stack
  int64_t slice_rows() const { return slice_rows_; }
  int64_t columns() const { return matrix_->columns(); }
  // The tensor's row at which a panel starts. That of panels() is its row count.
  int64_t first_row(int64_t panel) const {
    return panel / slice_panels_ * slice_rows_ + panel % slice_panels_ * panel_rows_;
  }
  int64_t panel_bytes() const { return row_bytes_ * panel_rows_; }
  int64_t bytes() const { return panels_ * panel_bytes(); }
  const TypeKernel& kernel() const { return kernel_; }
  Input input() const { return input_; }
  // Of one row. The pattern of fields repeats after so many, which is the type's block or a pair of BF16.
  int64_t block_bytes() const { return block_bytes_; }

  void pack(int64_t panel, std::byte* target) const;

  // Restores the file's bytes of one row from all the `panels`.
  void unpack_row(const std::byte* panels, int64_t row, std::byte* target) const;

 private:
  template <class Copy>
  void for_each_field(const Copy& copy) const;

  const format::Tensor* matrix_;
  Input input_;
  TypeKernel kernel_;
  int64_t panel_rows_;
  int64_t slice_rows_;
  int64_t slice_panels_;
  int64_t panels_;
  int64_t row_bytes_;
  int64_t block_bytes_;
};

}  // namespace ridge::backends::cpu
