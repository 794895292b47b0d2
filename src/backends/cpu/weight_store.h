#pragma once

#include <map>
#include <span>
#include <vector>

#include "backends/cpu/panels.h"
#include "backends/cpu/workers.h"
#include "base/progress.h"

namespace ridge::backends::cpu {

struct Matrix {
  PanelLayout layout;
  // Null for a matrix that stays in its file: each panel is then packed as it is needed, to the same bytes.
  const std::byte* panels = nullptr;
};

// What a graph multiplies by, once each: in order of first use, but the experts last, since a step reads few of them.
std::vector<graph::Weight> matrices_of(const graph::Graph& graph);

// A graph's matrices as panels in huge pages. The file's pages are released as they are copied.
class WeightStore {
 public:
  // Matrices that would take the copies past `budget` bytes stay in their files.
  WeightStore(const graph::Graph& graph, uint64_t budget, Workers& workers, const Progress& progress);

  const Matrix& matrix(graph::Weight weight) const { return matrices_.at(weight); }

  // Decodes a row of any table, from its panels if it has them. `scratch` has room for the row's bytes.
  void decode_row(graph::Weight table, int64_t row, std::byte* scratch, float* values) const;

  std::span<const std::byte> copies() const { return {memory_.data(), memory_.size()}; }
  // What most of the weights are multiplied by.
  Input main_input() const { return main_input_; }
  bool mostly_floats() const { return main_input_ != Input::kInt8; }

 private:
  std::map<graph::Weight, Matrix> matrices_;
  HostBuffer memory_;
  Input main_input_ = Input::kInt8;
};

}  // namespace ridge::backends::cpu
