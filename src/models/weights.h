#pragma once

#include <memory>
#include <string>
#include <unordered_set>
#include <vector>

#include "format/model_file.h"
#include "graph/graph.h"

namespace ridge::models {

// One of several projections that a file may hold as one matrix.
struct Part {
  std::string name;
  int64_t rows = 0;
};

// Hands out a file's tensors, checks the shape of each, and remembers which were taken.
class Weights {
 public:
  // `storage` comes to own every tensor that is made here.
  Weights(const format::ModelFile& file, std::vector<std::shared_ptr<const void>>& storage)
      : file_(file), storage_(storage) {}

  bool has(const std::string& name) const { return file_.find(name) != nullptr; }
  // For a size that no key gives.
  int64_t rows_of(const std::string& name) const { return file_.tensor(name).rows(); }

  // Shapes have the row length first. A missing tensor or another shape is an InputError.
  graph::Weight take(const std::string& name, const std::vector<int64_t>& shape);
  // Null if absent.
  graph::Weight take_if_present(const std::string& name, const std::vector<int64_t>& shape);
  // NAME.weight, and NAME.bias if the file has it. With a count, each is a stack of so many.
  graph::Projection projection(const std::string& name, int64_t inputs, int64_t outputs, int64_t count = 0);
  // The parts under their own names, or else as views of `joined`, whose rows are theirs in order.
  std::vector<graph::Projection> projections(const std::string& joined, int64_t inputs, const std::vector<Part>& parts,
                                             int64_t count = 0);

  // Makes a view last as long as the model.
  graph::Weight keep(format::Tensor tensor);
  // Each matrix of a stack, transposed. A block type becomes f16.
  graph::Weight transposed(const format::Tensor& stack);
  // A new f32 tensor.
  graph::Weight make(const std::string& name, const std::vector<int64_t>& shape, std::vector<float> values);

  // Marks every tensor whose name starts so as one that the model does not need.
  void skip(const std::string& prefix);
  // A tensor that nothing reads means that the file is some variant which would give wrong results.
  void refuse_unused() const;

 private:
  graph::Weight columns(graph::Weight bias, const std::string& name, int64_t first, int64_t count);

  const format::ModelFile& file_;
  std::vector<std::shared_ptr<const void>>& storage_;
  std::unordered_set<graph::Weight> taken_;
};

}  // namespace ridge::models
