#pragma once

#include <limits>
#include <span>
#include <vector>

#include "graph/graph.h"

namespace ridge::backends::reference {

// One cache's pages. A page takes memory once it is asked for, and holds NaN until written, so a wrong read shows.
class PagePool {
 public:
  PagePool(const graph::Cache& shape, int pages) : shape_(shape), pages_(pages) {}

  static int64_t layer_values(const graph::Cache& shape) {
    return shape.kind == graph::CacheKind::kRecurrent ? shape.state_values
                                                      : int64_t{graph::kPageTokens} * shape.token_values();
  }
  static int64_t page_values(const graph::Cache& shape) { return shape.layers * layer_values(shape); }

  const graph::Cache& shape() const { return shape_; }

  // Several threads may ask for a page that has its memory.
  std::span<float> page(int32_t id) {
    if (pages_[id].empty()) pages_[id].resize(page_values(shape_), std::numeric_limits<float>::quiet_NaN());
    return pages_[id];
  }
  std::span<float> layer(int32_t id, int slot) {
    return page(id).subspan(slot * layer_values(shape_), layer_values(shape_));
  }
  void copy_page(int32_t from, int32_t to) { pages_[to] = pages_[from]; }
  void release_page(int32_t id) { pages_[id] = std::vector<float>(); }

 private:
  graph::Cache shape_;
  std::vector<std::vector<float>> pages_;
};

}  // namespace ridge::backends::reference
