#pragma once

#include <deque>
#include <map>
#include <memory>
#include <vector>

#include "graph/split.h"

namespace ridge::graph {

// Consecutive columns, rows, heads or experts.
struct Run {
  int first = 0;
  int count = 0;

  int end() const { return first + count; }
  Run times(int size) const { return {first * size, count * size}; }
  bool operator==(const Run&) const = default;
};

using Runs = std::vector<Run>;

int total(const Runs& runs);
// Runs that touch become one.
Runs joined(const Runs& runs);

// Makes and owns parts of weights. One run is a view of the same bytes, and several are a copy. A part of null is
// null, a part of a tensor without data has none, and the whole of a tensor is that tensor.
class WeightViews {
 public:
  explicit WeightViews(ShareUse use) : use_(use) {}

  // Of a matrix; or one run, of each matrix of a stack.
  Weight rows(Weight tensor, const Runs& runs);
  // The runs start and end at blocks of the tensor's type.
  Weight columns(Weight tensor, const Runs& runs);
  // Some matrices of a stack.
  Weight members(Weight stack, Run run);

  Share share(Graph graph) const { return {std::move(graph), tensors_, copies_}; }

 private:
  format::Tensor* keep(format::Tensor tensor) { return &tensors_->emplace_back(std::move(tensor)); }
  // Gives `part`, which has been kept, bytes of its own, or null if `source` is not to be read.
  std::byte* allocate(format::Tensor& part, const format::Tensor& source);

  ShareUse use_;
  std::shared_ptr<std::deque<format::Tensor>> tensors_ = std::make_shared<std::deque<format::Tensor>>();
  std::map<Weight, std::shared_ptr<const void>> copies_;
};

}  // namespace ridge::graph
