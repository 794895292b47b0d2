#pragma once

#include "backends/cpu/kernels.h"
#include "base/host_memory.h"

namespace ridge::backends::cpu {

// A cache's pages, which the system commits as they are written. For each layer, a page holds each KV head as its
// HeadLayout says, or else a recurrent state.
class CachePool {
 public:
  static int64_t page_bytes(const graph::Cache& shape, const Kernels& kernels);

  CachePool(const graph::Cache& shape, int pages, const Kernels& kernels);

  const graph::Cache& shape() const { return shape_; }
  const HeadLayout& layout() const { return layout_; }
  int64_t page_bytes() const { return layer_bytes_ * shape_.layers; }

  std::byte* layer(int32_t page, int layer) const {
    return memory_.data() + page * page_bytes() + layer * layer_bytes_;
  }
  std::byte* head(int32_t page, int index, int kv_head) const { return layer(page, index) + kv_head * layout_.bytes; }

  // Writes one token into a head(). A latent cache ignores `value`.
  void store(std::byte* head, int slot, const float* key, const float* value) const;

  void copy(int32_t from, int32_t to) const;
  void release(int32_t page) { memory_.release(page * page_bytes(), page_bytes()); }

 private:
  void store_int8(const float* x, int64_t stride, std::byte* codes, std::byte* scales) const;

  const Kernels* kernels_;
  graph::Cache shape_;
  HeadLayout layout_;
  int64_t layer_bytes_;
  HostBuffer memory_;
};

}  // namespace ridge::backends::cpu
