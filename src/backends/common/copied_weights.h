#pragma once

#include <vector>

#include "graph/graph.h"

namespace ridge::backends {

// A Program that may run from the weights' own bytes derives from this too, to tell which it can do without.
class CopyingProgram {
 public:
  // It never reads the bytes of these again.
  virtual std::vector<graph::Weight> copied_weights() const = 0;

 protected:
  ~CopyingProgram() = default;
};

}  // namespace ridge::backends
